"""The cores and the memory that this process may use, and refusing settings that cannot fit."""

import os
from collections.abc import Mapping
from pathlib import Path

from baselines_bnn.errors import UsageError
from baselines_bnn.system.launcher import ranks_on_this_host

_MEMBERSHIP, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def require_memory(needs: Mapping[str, float]) -> None:
    """needs: bytes on each rank, by cause. The ranks on a host share its memory."""
    ranks, available = ranks_on_this_host(), memory_limit()
    needed = ranks * sum(needs.values())
    if needed > available:
        raise UsageError(
            f"These settings need about {needed / 1e9:,.1f} GB for {ranks} rank{'s' * (ranks > 1)}, most of it for "
            f"{max(needs, key=needs.__getitem__)}, and this host allows {available / 1e9:,.1f} GB."
        )


def memory_limit() -> int:
    """Physical memory, or less where a control group (a container, a Slurm job) says so."""
    limits = [*_control_values("", "memory.max"), *_control_values("memory", "memory.limit_in_bytes")]
    return min([os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *(values[0] for values in limits)])


def own_cores() -> set[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def usable_cores(allowed: set[int] | None = None) -> int:
    """The number of cores that this process may run on, or fewer where a control group's quota of time says so."""
    cores = len(allowed or own_cores())
    old_style = _control_values("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return min([cores, *(max(quota // period, 1) for quota, period in [*_control_values("", "cpu.max"), *old_style])])


def _control_values(controller: str, *names: str) -> list[list[int]]:
    """The numbers in these files, for our group and each above it that sets them. Version 2 has the controller ""."""
    found = []
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            for folder in (Path(path), *Path(path).parents):
                files = [_GROUPS / controller / folder.relative_to("/") / name for name in names]
                words = [word for file in files if file.exists() for word in file.read_text().split()]
                found += [list(map(int, words))] if words and all(word.isdigit() for word in words) else []
    return found
