"""A run reduced to what a report needs: its settings, final figures and 100-point curves."""

import os
import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from baselines_bnn.base.errors import SavedFileError, UsageError
from baselines_bnn.base.files import read_json_object, write_json
from baselines_bnn.base.log_readers import Log, progress_file, read_progress, require_numbers
from baselines_bnn.base.storage import blame_file, check_stamp, stamp
from baselines_bnn.bench.monitor import get_monitor_files, training_logs
from baselines_bnn.experiments.variants import run_name
from baselines_bnn.runs import folder as run_folder
from baselines_bnn.runs.algorithms import ALGORITHMS

SUFFIX = ".record.json"
FINAL_EPISODES = 100
_FINAL_EVALUATION_EPISODES = 10
_POINTS = 100
_LEAST_EPISODES_PER_POINT = 10
_CURVES = (
    "value_std", "value_offset", "value_coverage50", "value_coverage90", "value_loglik",
    "eval/return", "eval/Q", "eval/discounted_return", "eval/Q_bias",
)  # fmt: skip
_ALGORITHM_BY_KEY = {"loss_pol_surr": "ppo", "meankl": "trpo", "total/epochs": "ddpg"}


@dataclass
class Record:
    algorithm: str
    env: str
    settings: dict[str, Any] | None  # None for the logs of baselines and the 2017 fork
    ranks: int
    commit: str | None
    finished: bool
    timesteps: int
    final: dict[str, Any]  # return and episodes; eval_return if the run was evaluated
    curves: dict[str, list[float | None]]  # point i covers the i-th hundredth of `timesteps`
    notes: list[str] = field(default_factory=list)
    source: str = ""  # where it was found; not saved

    def curve(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Steps and values, without the points that have no data."""
        values = np.array(self.curves.get(name, []), float)
        steps = np.arange(1, len(values) + 1) * self.timesteps / max(len(values), 1)
        return steps[np.isfinite(values)], values[np.isfinite(values)]

    def save(self, folder: Path) -> Path:
        assert self.settings and self.finished
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / (run_name(self.algorithm, self.settings, self.ranks) + SUFFIX)
        write_json(path, stamp("record") | {k: v for k, v in asdict(self).items() if k != "source"}, indent=None)
        return path


def find_records(root: Path) -> Iterator[Record]:
    """Every run folder and compact record at or below `root`."""
    if root.is_file():
        yield read_record(root)
        return
    if not root.is_dir():
        raise UsageError(f"There is no folder {root}.")
    for name, subfolders, files in os.walk(root):
        folder = Path(name)
        subfolders[:] = sorted(sub for sub in subfolders if not sub.startswith("."))
        if get_monitor_files(folder) or progress_file(folder):
            yield reduce_run(folder)
        yield from (read_record(folder / file) for file in sorted(files) if file.endswith(SUFFIX) and file[0] != ".")


def read_record(path: Path) -> Record:
    content = read_json_object(path)
    check_stamp(path, content, "record")
    with blame_file(path):
        record = Record(**{k: v for k, v in content.items() if k not in stamp("record")}, source=str(path))
        _check_settings(record.algorithm, record.settings)
        for name in record.curves:
            record.curve(name)
        if record.final["episodes"] and not np.isfinite(record.final["return"]):
            raise ValueError("its final return is not finite")
    return record


def reduce_run(folder: Path) -> Record:
    path = folder / "metadata.json"
    ours = path.exists() and str(read_json_object(path).get("format")).startswith("baselines_bnn.")
    metadata = run_folder.read_metadata(folder) if ours else None
    monitors = training_logs(folder)
    path = progress_file(folder) or folder / "progress.csv"
    progress = read_progress(path) if path.exists() else Log([], [])
    step_key = "total/steps" if "total/steps" in progress.columns else "TimestepsSoFar"
    present = [key for key in _CURVES if key in progress.columns] if metadata else []
    require_numbers(path, progress, [step_key] if metadata else [], allow_gaps=False)
    require_numbers(path, progress, present, allow_gaps=True)
    logs = {**monitors, str(path): progress}
    notes = [
        f"the last line of {Path(name).name} may be cut off, and is left out"
        for name, log in logs.items()
        if log.cut_off
    ]

    if metadata:
        with blame_file(folder / "metadata.json"):
            _check_settings(metadata["algorithm"], metadata["settings"])
            in_step = len({start["ranks"] for start in metadata["starts"]}) == 1
            known = {key: metadata[key] for key in ("algorithm", "settings", "ranks", "commit", "finished")}
        known["env"] = metadata["settings"]["env"]
        returns, lengths = _episodes(list(monitors.values()), in_step)
        timesteps = int(progress.rows[-1][step_key]) if progress.rows else 0
        if known["finished"] and not progress.cut_off:
            _check_whole(
                folder, metadata, progress, timesteps, len(returns) + sum(log.cut_off for log in monitors.values())
            )
        elif known["finished"]:  # the lost row was the last of a run whose length is known
            timesteps = max(timesteps, metadata["settings"]["num_timesteps"])
    else:
        algorithm = next((name for key, name in _ALGORITHM_BY_KEY.items() if key in progress.columns), "unknown")
        env = next((log.header["env_id"] for log in monitors.values() if log.header.get("env_id")), "unknown")
        known = {"algorithm": algorithm, "env": str(env), "settings": None, "commit": None, "finished": True}
        known["ranks"] = len({re.split(r"\D", Path(name).name)[0] or "0" for name in monitors})
        returns, lengths = _episodes(list(monitors.values()), in_step=False)
        timesteps = int(lengths.sum())

    final: dict[str, Any] = {
        "episodes": len(returns),
        "return": float(returns[-FINAL_EPISODES:].mean()) if len(returns) else None,
    }
    if 0 < len(returns) < FINAL_EPISODES and known["finished"]:
        notes.append(f"its final return covers only {len(returns)} episodes")
    edges = np.linspace(0, timesteps, _POINTS + 1)
    curves = {"return": _return_curve(returns, np.cumsum(lengths), edges)}
    for key in present:
        steps, values = (np.array([row[name] for row in progress.rows], float) for name in (step_key, key))
        curves[key] = _binned(steps, values, edges)
    if "eval/return" in present:
        final["eval_return"] = _final_evaluation(progress)
    return Record(**known, timesteps=timesteps, final=final, curves=curves, notes=notes, source=str(folder))


def _check_settings(algorithm: str, settings: Any) -> None:
    names = ("env", "seed", "critic", "num_timesteps")
    ALGORITHMS[algorithm](**{name: settings[name] for name in names})


def _check_whole(folder: Path, metadata: dict[str, Any], progress: Log, timesteps: int, episodes: int) -> None:
    """A finished run's logs must agree with each other; a copy may have lost a rank's file, or rows."""
    if timesteps < metadata["settings"]["num_timesteps"]:
        raise SavedFileError(f"{folder} is marked finished, but its progress log ends at {timesteps:,} steps.")
    counted = progress.rows[-1].get("EpisodesSoFar", progress.rows[-1].get("total/episodes"))
    if counted != episodes:
        raise SavedFileError(
            f"{folder}: the progress log counts {counted} episodes, and the monitor files hold {episodes}."
        )


def _episodes(monitors: list[Log], in_step: bool) -> tuple[np.ndarray, np.ndarray]:
    """All ranks' returns and lengths, in the order of their endings.

    Ranks that keep in step are ordered by their step counts, which unlike their clocks repeat from run to run.
    """
    tables = [np.zeros((0, 3))]
    for log in monitors:
        table = np.array([[row["t"] + log.header["t_start"], row["r"], row["l"]] for row in log.rows]).reshape(-1, 3)
        if in_step:
            table[:, 0] = table[:, 2].cumsum()
        tables.append(table)
    merged = np.concatenate(tables)
    merged = merged[np.argsort(merged[:, 0], kind="stable")]
    return merged[:, 1], merged[:, 2]


def _return_curve(returns: np.ndarray, ends: np.ndarray, edges: np.ndarray) -> list[float | None]:
    counts = np.searchsorted(ends, edges, side="right")
    starts = np.maximum(np.minimum(counts[:-1], counts[1:] - _LEAST_EPISODES_PER_POINT), 0)
    return [_short_mean(returns[start:stop]) for start, stop in zip(starts, counts[1:], strict=True)]


def _binned(steps: np.ndarray, values: np.ndarray, edges: np.ndarray) -> list[float | None]:
    bins = np.searchsorted(edges, steps) - 1
    return [_short_mean(values[(bins == index) & np.isfinite(values)]) for index in range(_POINTS)]


def _short_mean(values: np.ndarray) -> float | None:
    return float(f"{values.mean():.5g}") if len(values) else None


def _final_evaluation(progress: Log) -> float | None:
    """The mean noise-free return of the last evaluations that together hold ten episodes."""
    total = episodes = 0.0
    for row in reversed(progress.rows):
        if episodes < _FINAL_EVALUATION_EPISODES and np.isfinite(row["eval/return"]):
            total, episodes = total + row["eval/return"] * row["eval/episodes"], episodes + row["eval/episodes"]
    return total / episodes if episodes else None
