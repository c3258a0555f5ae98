"""Checkpoints that are whole on every rank or not there at all."""

import itertools
import os
from pathlib import Path
from typing import TYPE_CHECKING

from baselines_bnn.runs.folder import RunFolder
from baselines_bnn.storage.archives import State, blame_file, check_stamp, load_tree, save_tree, stamp
from baselines_bnn.storage.files import read_json_object, replace_atomically, write_json
from baselines_bnn.system import mpi

if TYPE_CHECKING:
    from baselines_bnn.training.loop import Training


_NOT_INHERITED = ("episode", "n_step", "streams", "global_streams")  # a new rank must not repeat another's experience
_NOT_IN_FORMAT_2: State = {"n_step": {}, "averaging": {}}


def read_manifest(folder: Path) -> State | None:
    path = folder / "latest.json"
    if not path.exists():
        return None
    manifest = read_json_object(path)
    check_stamp(path, manifest, "checkpoint")
    with blame_file(path):
        return {key: kind(manifest[key]) for key, kind in (("serial", int), ("ranks", int), ("log_lines", dict))}


def save(
    path: Path, folder: RunFolder | None, training: "Training", log_lines: dict[str, int], with_best: bool
) -> None:
    """Each rank writes a file into a new subfolder; only then does latest.json name it, and the old one go.

    Only rank 0 has a `folder`. `log_lines` says how many lines of each of this rank's logs belong to the checkpoint.
    """
    comm = training.comm

    def claim() -> tuple[int, dict[str, int]]:
        assert folder
        previous = read_manifest(path / "checkpoint") or {"serial": 0, "log_lines": {}}
        serial = next(
            n for n in itertools.count(previous["serial"] + 1) if not os.path.lexists(path / f"checkpoint/{n}")
        )
        folder.claim(
            *(f"checkpoint/{serial}/{name}.npz" for name in ("best", *(f"rank{rank}" for rank in range(comm.size))))
        )
        (path / f"checkpoint/{serial}").mkdir(parents=True)
        return serial, previous["log_lines"]

    serial, earlier_lines = mpi.on_first_rank(comm, claim)
    parts = {"own": training.own, "shared": training.shared}
    state = {group: {name: part.get_state() for name, part in members.items()} for group, members in parts.items()}
    save_tree(path / f"checkpoint/{serial}/rank{comm.rank}.npz", "checkpoint", state)
    all_lines = earlier_lines | dict(mpi.gather_lists(comm, list(log_lines.items())))

    def commit() -> None:
        assert folder
        if with_best and "best.npz" in folder.files and (path / "best.npz").exists():
            with replace_atomically(path / f"checkpoint/{serial}/best.npz", "wb") as file:
                file.write((path / "best.npz").read_bytes())
        manifest = {**stamp("checkpoint"), "serial": serial, "ranks": comm.size, "log_lines": all_lines}
        write_json(path / "checkpoint/latest.json", manifest)
        folder.remove(
            set(folder.named("checkpoint/")) - {"checkpoint/latest.json", *folder.named(f"checkpoint/{serial}/")}
        )

    mpi.on_first_rank(comm, commit)


def restore(folder: Path, training: "Training", manifest: State) -> None:
    """A rank that the checkpoint lacks starts from an older rank's file, with its own streams and a new episode."""
    rank = training.comm.rank
    path = folder / str(manifest["serial"]) / f"rank{rank % manifest['ranks']}.npz"
    state = load_tree(path, "checkpoint")
    with blame_file(path):
        for name, part in training.shared.items():
            part.set_state((_NOT_IN_FORMAT_2 | state["shared"])[name])
        for name, part in training.own.items():
            if rank < manifest["ranks"] or name not in _NOT_INHERITED:
                part.set_state((_NOT_IN_FORMAT_2 | state["own"])[name])
