"""Writing files so that a crash leaves the old version or the new one, and keeping two programs out of one folder."""

import fcntl
import json
import os
import shutil
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from baselines_bnn.errors import SavedFileError, UsageError

PathLike = str | os.PathLike[str]


@contextmanager
def replace_atomically(path: PathLike, mode: str) -> Iterator[IO[Any]]:
    """A file that takes the place of `path` once it is whole and on disk. If `path` is a link, the link is replaced."""
    path = Path(path)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    text = {} if "b" in mode else {"encoding": "utf-8", "newline": ""}
    try:
        with open(partial, mode, **text) as file:  # type: ignore[call-overload]
            if path.is_file():  # a private file stays private
                shutil.copymode(path, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
        flush_to_disk(path.parent)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def flush_to_disk(path: PathLike) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_json(path: PathLike, content: object, indent: int | None = 1) -> None:
    with replace_atomically(path, "w") as file:
        file.write(json.dumps(content, indent=indent, separators=None if indent else (",", ":")) + "\n")


def read_json_object(path: PathLike) -> dict[str, Any]:
    try:
        content = json.loads(Path(path).read_bytes())
    except ValueError as error:
        raise SavedFileError(f"{path} is not valid JSON: {error}.") from error
    if not isinstance(content, dict):
        raise SavedFileError(f"{path} does not hold a JSON object.")
    return content


def read_toml(path: PathLike) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise UsageError(f"{path} is not valid TOML in UTF-8: {error}.") from error


def lock_folder(folder: Path) -> IO[str]:
    """Claim `folder` until the returned file is closed. The system releases the claim if the process dies."""
    lock = os.fdopen(os.open(folder / ".lock", os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o666), "a")
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        raise UsageError(f"Another run is using {folder}.") from None
    return lock
