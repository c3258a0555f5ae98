"""The container of models and checkpoints: an .npz of arrays with a JSON header. Opening one runs no code."""

import json
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from baselines_bnn.errors import BaselinesError, SavedFileError
from baselines_bnn.storage.files import PathLike, replace_atomically

State = dict[str, Any]  # what is saved: nested dicts and lists of arrays and JSON values

FORMAT_VERSION = 3  # each version only adds entries, and each reader has a default for them
BUILT_IN_AGENTS = Path(__file__).parents[1] / "trained"


def stamp(kind: str) -> State:
    """The two fields with which every saved file says what it is."""
    return {"format": f"baselines_bnn.{kind}", "version": FORMAT_VERSION}


def check_stamp(path: PathLike, header: State, kind: str) -> None:
    if header.get("format") != stamp(kind)["format"]:
        found = f": it is a {header['format']}" if "format" in header else ""
        raise SavedFileError(f"{path} is not a baselines_bnn {kind}{found}.")
    if header.get("version") not in range(1, FORMAT_VERSION + 1):
        raise SavedFileError(
            f"{path} has format version {header.get('version')}, and this release reads up to {FORMAT_VERSION}: "
            "upgrade baselines_bnn."
        )


def model_path(path: PathLike) -> Path:
    """A model's file, given itself, its run's folder, or builtin:NAME for one that comes with the package."""
    path = Path(path).expanduser()
    if str(path).startswith("builtin:") and not path.exists():
        files = {f"builtin:{file.stem}": file for file in sorted(BUILT_IN_AGENTS.glob("*.npz"))}
        if str(path) not in files:
            raise SavedFileError(f"There is no model {path}; the built-in ones are {', '.join(files)}.")
        return files[str(path)]
    return path / "model.npz" if path.is_dir() else path


def save_tree(path: PathLike, kind: str, tree: State) -> None:
    """Save nested dicts and lists of arrays and JSON values."""
    arrays: State = {}

    def split(node: object, name: str) -> object:
        if isinstance(node, np.ndarray):
            arrays[name] = node
            return {"$array": name}
        if isinstance(node, dict):
            return {key: split(value, f"{name}/{key}".lstrip("/")) for key, value in node.items()}
        if isinstance(node, list | tuple):
            return [split(value, f"{name}/{index}") for index, value in enumerate(node)]
        return node.item() if isinstance(node, np.generic) else node

    header = json.dumps({**stamp(kind), "content": split(tree, "")})
    with replace_atomically(path, "wb") as file:
        np.savez(file, header=np.frombuffer(header.encode(), np.uint8), **arrays)


def load_tree(path: PathLike, kind: str) -> State:
    if not Path(path).is_file():
        raise SavedFileError(f"There is no {kind} at {path}.")
    with open(path, "rb") as file, blame_file(path):
        if file.read(2) != b"PK":
            raise SavedFileError(f"{path} is not a baselines_bnn {kind}: it is no .npz file.")
        file.seek(0)
        archive = np.load(file, allow_pickle=False)
        header = archive["header"].tobytes() if "header" in archive else b"{}"
        check_stamp(path, json.loads(header), kind)
        return json.loads(header, object_hook=lambda o: archive[o["$array"]] if "$array" in o else o)["content"]


@contextmanager
def blame_file(path: PathLike) -> Iterator[None]:
    """Report what goes wrong in using a file's content as damage to that file."""
    try:
        yield
    except BaselinesError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError, NotImplementedError) as error:
        raise SavedFileError(f"{path} is damaged ({type(error).__name__}: {error}).") from error


def is_archive(path: PathLike) -> bool:
    """False for a file or folder that may be of TensorFlow 1, which only TensorFlow can tell."""
    file = model_path(path)
    if not file.is_file():
        return not (os.path.exists(f"{path}.index") or Path(path, "checkpoint").is_file())
    with open(file, "rb") as opened:
        return opened.read(1) not in (b"\x80", b"\x78") and not re.search(r"\.(index|meta|data-\d+-of-\d+)$", file.name)
