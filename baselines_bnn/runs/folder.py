"""A run's folder: who may use it, and its metadata."""

import importlib.metadata
import platform
import re
import shutil
import subprocess
from datetime import datetime
from pathlib import Path
from typing import Any

from baselines_bnn.envs.names import OBJECT
from baselines_bnn.errors import UsageError
from baselines_bnn.runs.checkpoints import read_manifest
from baselines_bnn.runs.logs import check_logs
from baselines_bnn.storage.archives import blame_file, check_stamp, stamp
from baselines_bnn.storage.files import read_json_object, write_json
from baselines_bnn.training.settings import RunSettings
from baselines_bnn.version import VERSION

_RUN_FILES = (
    "metadata.json", "log.txt", "progress.csv", "progress.json", "*monitor.csv", "*monitor.json",
    "model.npz", "best.npz", "checkpoint", "tb",
)  # fmt: skip
_PACKAGES = ("tensorflow", "tensorflow-probability", "gymnasium", "mujoco", "numpy", "mpi4py", "cloudpickle")


def new_folder(settings: RunSettings) -> Path:
    task = settings.env.partition(OBJECT)[0].rpartition(":")[2]
    named = re.sub(r"[^\w.-]", "_", f"{settings.algorithm}-{task}-{settings.critic}")[:150]
    stem = f"{named}-seed{settings.seed}-{datetime.now():%Y%m%d-%H%M%S}"
    folder, attempt = Path("logs", stem), 1
    while True:
        try:
            folder.mkdir(parents=True)
            return folder
        except FileExistsError:
            attempt += 1
            folder = Path("logs", f"{stem}-{attempt}")


def run_files(folder: Path) -> list[Path]:
    return [path for pattern in _RUN_FILES for path in folder.glob(pattern)]


def clear(folder: Path) -> None:
    """Remove a run, and nothing else that the user keeps in its folder."""
    for path in sorted(run_files(folder), key=lambda path: path.name == "metadata.json"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def read_metadata(folder: Path) -> dict[str, Any]:
    path = folder / "metadata.json"
    metadata = read_json_object(path)
    check_stamp(path, metadata, "run")
    with blame_file(path):
        return metadata | {"algorithm": str(metadata["algorithm"]), "settings": dict(metadata["settings"])}


def write_metadata(folder: Path, settings: RunSettings, ranks: int, resumed_at: int | None) -> None:
    """`starts` gets an entry for this start; the fields beside it describe the latest."""
    earlier: dict[str, Any] = {} if resumed_at is None else read_metadata(folder)
    start = {"time": datetime.now().astimezone().isoformat(timespec="seconds"), "timesteps": resumed_at or 0}
    start |= {"ranks": ranks, "num_timesteps": settings.num_timesteps, "commit": _commit()}
    versions = {"baselines_bnn": VERSION, "python": platform.python_version()}
    metadata = {
        **earlier,
        **stamp("run"),
        "algorithm": settings.algorithm,
        "settings": settings.as_json(),
        "ranks": ranks,
        "finished": False,
        "commit": start["commit"],
        "versions": versions | {name: importlib.metadata.version(name) for name in _PACKAGES},
        "starts": [*earlier.get("starts", ()), start],
    }
    write_json(folder / "metadata.json", metadata)


def mark_finished(folder: Path) -> None:
    update_metadata(folder, finished=True)


def update_metadata(folder: Path, **entries: Any) -> None:
    write_json(folder / "metadata.json", read_metadata(folder) | entries)


def inspect_for_resume(folder: Path, settings: RunSettings, ranks: int) -> tuple[dict[str, Any] | None, list[str]]:
    """The checkpoint to continue from, or None to start, and what to tell the user. It changes nothing."""
    if not run_files(folder):
        return None, []
    if not (folder / "metadata.json").exists():
        raise UsageError(f"{folder} holds logs without a metadata.json, so they cannot be resumed.")
    metadata = read_metadata(folder)
    if metadata["algorithm"] != settings.algorithm:
        raise UsageError(f"{folder} holds a {metadata['algorithm']} run, not a {settings.algorithm} run.")
    old, new = type(settings).from_json(metadata["settings"]).as_json(), settings.as_json()
    extended = new["num_timesteps"] > old["num_timesteps"]
    changed = [
        name for name in old if repr(old[name]) != repr(new[name]) and not (name == "num_timesteps" and extended)
    ]
    if changed:
        changes = ", ".join(f"{name} was {old[name]} and is now {new.get(name)}" for name in changed)
        raise UsageError(f"Cannot resume {folder} with other settings: {changes}.")
    manifest = read_manifest(folder / "checkpoint")
    if manifest is None:  # a run saves one before its first step
        if any(path.exists() and path.stat().st_size for path in (folder / "progress.csv", folder / "model.npz")):
            raise UsageError(f"{folder} has results but no checkpoint; --overwrite starts it again.")
        return None, []
    check_logs(folder, manifest["log_lines"])
    notices = []
    if extended:
        falls = new.get("schedule", "linear") == "linear" and new["schedule_end"] < 1
        moved = "; the linear schedule stretches, so the step size rises again" if falls else ""
        notices.append(f"Extending the run from {old['num_timesteps']:,} to {new['num_timesteps']:,} steps{moved}.")
    if manifest["ranks"] != ranks:
        notices.append(f"The checkpoint is of {manifest['ranks']} rank(s) and this run has {ranks}: it is not exact.")
    return manifest, notices


def _commit() -> str | None:
    """The checkout's commit, if the package runs from one."""
    root = Path(__file__).parents[2]
    if not ((root / ".git").exists() and shutil.which("git")):
        return None
    command = ["git", "-C", str(root), "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip() or None
