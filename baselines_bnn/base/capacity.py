"""Refusing settings that cannot fit in memory before anything is allocated."""

import os
from collections.abc import Mapping
from pathlib import Path

from baselines_bnn.base.errors import UsageError
from baselines_bnn.base.launcher import ranks_on_this_host


def require_memory(needs: Mapping[str, float]) -> None:
    """needs: bytes on each rank, by cause. The ranks on a host share its memory."""
    ranks, available = ranks_on_this_host(), _memory_limit()
    needed = ranks * sum(needs.values())
    if needed > available:
        raise UsageError(
            f"These settings need about {needed / 1e9:,.1f} GB for {ranks} rank{'s' * (ranks > 1)}, most of it for "
            f"{max(needs, key=needs.__getitem__)}, and this host allows {available / 1e9:,.1f} GB."
        )


def _memory_limit() -> int:
    """Physical memory, or less where a control group (a container, a Slurm job) says so."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    membership = Path("/proc/self/cgroup")
    for line in membership.read_text().splitlines() if membership.exists() else ():
        if line.startswith("0::"):
            group = Path("/sys/fs/cgroup", line[4:])
            files = [folder / "memory.max" for folder in (group, *group.parents)]
            limits += [int(text) for file in files if file.exists() and (text := file.read_text().strip()).isdigit()]
    return min(limits)
