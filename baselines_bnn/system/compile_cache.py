"""Keeping what XLA has compiled, for later runs and for the other ranks of this one.

TensorFlow fails if it cannot write to its cache or finds a damaged entry. So each process gives it a private folder,
with links to those entries of the shared one whose checksum holds, and copies new entries there if it can.
"""

import atexit
import fcntl
import hashlib
import importlib.metadata
import os
import platform
import shutil
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from baselines_bnn.storage.files import replace_atomically
from baselines_bnn.system.capacity import usable_cores
from baselines_bnn.system.launcher import ranks_on_this_host

_FLAG = "--tf_xla_persistent_cache_directory"
_MOST_BYTES = 100e6  # in the shared folder; the oldest entries go first
_PATIENCE = 30  # seconds of waiting for another process's turn
_open: list["Cache"] = []


class Cache:
    def __init__(self, shared: Path, private: Path) -> None:
        self._shared, self._private, self._known = shared, private, set[str]()

    @contextmanager
    def compiling(self, take_turns: bool) -> Iterator[None]:
        with ExitStack() as turn:
            with suppress(OSError):
                self._shared.mkdir(parents=True, exist_ok=True, mode=0o700)
                if take_turns:
                    _wait_for(turn.enter_context(open(self._shared / ".lock", "a")).fileno())
            with suppress(OSError):
                self._fetch()
            yield
            with suppress(OSError):
                self._publish()

    def _fetch(self) -> None:
        for entry in self._shared.glob("[!.]*"):
            name, _, checksum = entry.name.rpartition(".")
            if name not in self._known:
                if checksum == _checksum(entry.read_bytes()):
                    self._known.add(name)
                    (self._private / name).symlink_to(entry)
                else:
                    entry.unlink()

    def _publish(self) -> None:
        new = [entry for entry in self._private.glob("*.pb") if entry.name not in self._known]
        for entry in new:
            self._known.add(entry.name)
            content = entry.read_bytes()
            with replace_atomically(self._shared / f"{entry.name}.{_checksum(content)}", "wb") as file:
                file.write(content)
        total = 0
        for entry in sorted(self._shared.glob("[!.]*") if new else (), key=lambda entry: -entry.stat().st_mtime):
            if (total := total + entry.stat().st_size) > _MOST_BYTES:
                entry.unlink()


def enable() -> None:
    """Before TensorFlow's first computation. BASELINES_BNN_CACHE names another folder, or if empty, none."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    root, flags = os.environ.get("BASELINES_BNN_CACHE", f"{home}/baselines_bnn"), os.environ.get("TF_XLA_FLAGS", "")
    with suppress(OSError):
        if root and _FLAG not in flags and shutil.disk_usage(tempfile.gettempdir()).free > 2 * _MOST_BYTES:
            shared, private = Path(root, _machine()).absolute(), tempfile.mkdtemp(prefix="baselines_bnn-xla-")
            atexit.register(shutil.rmtree, private, ignore_errors=True)
            if " " not in private:  # TensorFlow splits its flags at spaces
                os.environ["TF_XLA_FLAGS"] = f"{flags} {_FLAG}={private}".strip()
                _open.append(Cache(shared, Path(private)))


@contextmanager
def compiling(take_turns: bool) -> Iterator[None]:
    """Around a function's first call. Ranks that share cores take turns, so that only the first of them compiles."""
    with ExitStack() as stack:
        for cache in _open:
            stack.enter_context(cache.compiling(take_turns and ranks_on_this_host() > usable_cores()))
        yield


def _machine() -> str:
    """All that decides whether compiled code runs here: a home folder may be shared by different processors."""
    first = Path("/proc/cpuinfo").read_text().partition("\n\n")[0].splitlines()
    processor = [line for line in first if line.startswith(("model", "flags", "Features", "CPU part"))]
    versions = [platform.machine(), importlib.metadata.version("tensorflow"), os.environ.get("XLA_FLAGS", "")]
    return hashlib.sha1(repr(processor + versions).encode()).hexdigest()[:16]


def _checksum(content: bytes) -> str:
    return f"{zlib.crc32(content):08x}"


def _wait_for(lock: int) -> None:
    """Take the turn if it is free. Otherwise wait for its end, and go on beside the others that have waited."""
    deadline, mode = time.monotonic() + _PATIENCE, fcntl.LOCK_EX
    while time.monotonic() < deadline:
        try:
            fcntl.flock(lock, mode | fcntl.LOCK_NB)
            return fcntl.flock(lock, fcntl.LOCK_UN) if mode == fcntl.LOCK_SH else None
        except BlockingIOError:
            mode = fcntl.LOCK_SH
            time.sleep(0.02)
