"""A run's metadata.json: its settings, its starts, and the versions that it ran on."""

import platform
import shutil
import subprocess
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from baselines_bnn.storage.archives import State, blame_file, check_stamp, stamp
from baselines_bnn.storage.files import read_json_object
from baselines_bnn.training.settings import RunSettings
from baselines_bnn.version import VERSION, installed_version

_PACKAGES = ("tensorflow", "tensorflow-probability", "gymnasium", "mujoco", "numpy", "mpi4py", "cloudpickle")


def read_metadata(folder: Path) -> State:
    path = folder / "metadata.json"
    metadata = read_json_object(path)
    check_stamp(path, metadata, "run")
    with blame_file(path):
        return metadata | {"algorithm": str(metadata["algorithm"]), "settings": dict(metadata["settings"])}


def with_new_start(earlier: State, settings: RunSettings, given: Iterable[str], ranks: int, timesteps: int) -> State:
    """`starts` gets an entry for this start; the fields beside it describe the latest."""
    start = {"time": datetime.now().astimezone().isoformat(timespec="seconds"), "timesteps": timesteps}
    start |= {"ranks": ranks, "num_timesteps": settings.num_timesteps, "commit": _commit()}
    versions = {"baselines_bnn": VERSION, "python": platform.python_version()}
    values = settings.as_json()
    return {
        **earlier,
        **stamp("run"),
        "algorithm": settings.algorithm,
        "given": earlier.get("given", {}) | {name: values[name] for name in given},
        "settings": values,
        "ranks": ranks,
        "finished": False,
        "stopped": None,
        "commit": start["commit"],
        "versions": versions | {name: installed_version(name) for name in _PACKAGES},
        "starts": [*earlier.get("starts", ()), start],
    }


def _commit() -> str | None:
    """The checkout's commit, if the package runs from one."""
    root = Path(__file__).parents[2]
    if not ((root / ".git").exists() and shutil.which("git")):
        return None
    command = ["git", "-C", str(root), "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip() or None
