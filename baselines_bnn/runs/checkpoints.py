"""Checkpoints that are whole on every rank or not there at all."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from baselines_bnn.storage.archives import blame_file, check_stamp, load_tree, save_tree, stamp
from baselines_bnn.storage.files import read_json_object, replace_atomically, write_json
from baselines_bnn.system import mpi

if TYPE_CHECKING:
    from baselines_bnn.training.loop import Training

__all__: list[str] = []  # the files' format is public (docs/formats.md); these functions are not

_NOT_INHERITED = ("episode", "streams", "global_streams")  # a new rank must not repeat another's experience


def read_manifest(folder: Path) -> dict[str, Any] | None:
    path = folder / "latest.json"
    if not path.exists():
        return None
    manifest = read_json_object(path)
    check_stamp(path, manifest, "checkpoint")
    with blame_file(path):
        return {key: kind(manifest[key]) for key, kind in (("serial", int), ("ranks", int), ("log_lines", dict))}


def save(folder: Path, training: "Training", log_lines: dict[str, int], keep: Sequence[Path] = ()) -> None:
    """Each rank writes a file into a new subfolder; only then does latest.json name it, and the old one go.

    log_lines: this rank's log files, and how many lines of each belong to the checkpoint. keep: files to copy in.
    """
    comm = training.comm
    previous = mpi.on_first_rank(comm, lambda: read_manifest(folder)) or {"serial": 0, "log_lines": {}}
    serial = previous["serial"] + 1
    (folder / str(serial)).mkdir(parents=True, exist_ok=True)
    parts = {"own": training.own, "shared": training.shared}
    state = {group: {name: part.get_state() for name, part in members.items()} for group, members in parts.items()}
    save_tree(folder / str(serial) / f"rank{comm.rank}.npz", "checkpoint", state)
    all_lines = previous["log_lines"] | dict(mpi.gather_lists(comm, list(log_lines.items())))

    def commit() -> None:
        for path in keep:
            with replace_atomically(folder / str(serial) / path.name, "wb") as file:
                file.write(path.read_bytes())
        manifest = {**stamp("checkpoint"), "serial": serial, "ranks": comm.size, "log_lines": all_lines}
        write_json(folder / "latest.json", manifest)
        for other in folder.iterdir():
            if other.name.isdigit() and other.name != str(serial):
                shutil.rmtree(other)

    mpi.on_first_rank(comm, commit)


def restore(folder: Path, training: "Training", manifest: dict[str, Any]) -> None:
    """A rank that the checkpoint lacks starts from an older rank's file, with its own streams and a new episode."""
    rank = training.comm.rank
    path = folder / str(manifest["serial"]) / f"rank{rank % manifest['ranks']}.npz"
    state = load_tree(path, "checkpoint")
    with blame_file(path):
        for name, part in training.shared.items():
            part.set_state(state["shared"][name])
        for name, part in training.own.items():
            if rank < manifest["ranks"] or name not in _NOT_INHERITED:
                part.set_state(state["own"][name])
