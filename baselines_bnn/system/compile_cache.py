"""Keeping what XLA has compiled for later runs, through one flag of TensorFlow's."""

import hashlib
import os
import platform
import tempfile
from contextlib import suppress
from pathlib import Path

from baselines_bnn.version import installed_version

_FLAG = "--tf_xla_persistent_cache_directory"
_MOST_BYTES = 200e6


def enable() -> None:
    """Call this before TensorFlow's first computation. BASELINES_BNN_CACHE names another folder, or if empty, none."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    root, flags = os.environ.get("BASELINES_BNN_CACHE", f"{home}/baselines_bnn"), os.environ.get("TF_XLA_FLAGS", "")
    if not root or _FLAG in flags:
        return
    with suppress(OSError):  # TensorFlow stops a run if it cannot write to its cache, so then there is none
        folder = Path(root, _machine()).absolute()
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        entries = list(folder.glob("*.pb"))
        if sum(entry.stat().st_size for entry in entries) > _MOST_BYTES:
            for entry in entries:
                entry.unlink(missing_ok=True)
        with tempfile.TemporaryFile(dir=folder) as probe:
            os.posix_fallocate(probe.fileno(), 0, int(_MOST_BYTES / 10))  # meets a full disk, a quota or a size limit
        if " " not in str(folder):  # TensorFlow splits its flags at spaces
            os.environ["TF_XLA_FLAGS"] = f"{flags} {_FLAG}={folder}".strip()


def _machine() -> str:
    """All that decides whether compiled code runs here: a home folder may be shared by different processors."""
    first = Path("/proc/cpuinfo").read_text().partition("\n\n")[0].splitlines()
    processor = [line for line in first if line.startswith(("model", "flags", "Features", "CPU part"))]
    versions = [platform.machine(), installed_version("tensorflow"), os.environ.get("XLA_FLAGS", "")]
    return hashlib.sha1(repr((processor, versions)).encode()).hexdigest()[:16]
