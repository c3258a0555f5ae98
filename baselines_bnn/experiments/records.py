"""A run reduced to what a report needs: its settings, final figures and 100-point curves."""

import os
import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import cast

import numpy as np

from baselines_bnn.bench.monitor import get_monitor_files, training_logs
from baselines_bnn.envs.names import SUCCESS, task_label
from baselines_bnn.errors import SavedFileError, UsageError
from baselines_bnn.experiments.variants import run_name
from baselines_bnn.fields import Flags
from baselines_bnn.runs.algorithms import ALGORITHMS
from baselines_bnn.runs.metadata import read_metadata
from baselines_bnn.storage.archives import State, blame_file, check_stamp, stamp
from baselines_bnn.storage.files import read_json_object, write_json
from baselines_bnn.storage.log_readers import (
    Log,
    progress_file,
    read_monitor,
    read_progress,
    require_numbers,
    step_column,
    time_column,
)

SUFFIX = ".record.json"
FINAL_EPISODES = 100
_FINAL_SHARE = 0.1  # of a run's steps
_FEW_EPISODES = 10
_FINAL_EVALUATION_EPISODES = 10
_POINTS = 100
_LEAST_EPISODES_PER_POINT = 10
_CURVES = (
    "value_std", "value_offset", "value_coverage50", "value_coverage90", "value_loglik",
    "eval/return", "eval/Q", "eval/discounted_return", "eval/Q_bias",
)  # fmt: skip


@dataclass
class Record:
    algorithm: str
    env: str
    settings: Flags | None  # None for the logs of baselines and the 2017 fork
    ranks: int
    commit: str | None
    finished: bool
    timesteps: int
    final: State  # return and episodes; see docs/formats.md for the rest
    curves: dict[str, list[float | None]]  # point i covers the i-th hundredth of `timesteps`
    notes: list[str] = field(default_factory=list)
    source: str = ""  # where it was found; not saved
    seconds: float | None = None  # on the clock, over all starts; None for old logs and records of version 1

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
    seen = set()
    for name, subfolders, files in os.walk(root, followlinks=True):
        folder = Path(name)
        if folder.resolve() in seen:  # a link back to a folder above, or a second link to one run
            subfolders.clear()
            continue
        seen.add(folder.resolve())
        subfolders[:] = sorted(sub for sub in subfolders if not sub.startswith("."))
        if get_monitor_files(folder) or progress_file(folder):
            yield reduce_run(folder)
        yield from (read_record(folder / file) for file in sorted(files) if file.endswith(SUFFIX) and file[0] != ".")


def read_record(path: Path) -> Record:
    content = read_json_object(path)
    check_stamp(path, content, "record")
    with blame_file(path):
        record = Record(**{k: v for k, v in content.items() if k not in stamp("record")}, source=_printable(path))
        record.env, record.settings = _current(record.algorithm, cast(Flags, record.settings))
        if not isinstance(record.finished, bool):
            raise ValueError(f"finished is {record.finished!r}, not true or false")
        for name in record.curves:
            record.curve(name)
        record.seconds = None if record.seconds is None else float(record.seconds)
        if record.final["episodes"] and not np.isfinite(record.final["return"]):
            raise ValueError("its final return is not finite")
    return record


def reduce_run(folder: Path) -> Record:
    path = folder / "metadata.json"
    ours = path.exists() and str(read_json_object(path).get("format")).startswith("baselines_bnn.")
    metadata = read_metadata(folder) if ours else None
    monitors = training_logs(folder) if metadata is None else _own_monitors(folder, metadata)
    path = (None if metadata else progress_file(folder)) or folder / "progress.csv"
    progress = read_progress(path) if path.exists() else Log([], [])
    step_key, info_keys = step_column(progress), (metadata and metadata["settings"].get("log_info")) or []
    wanted = [
        *_CURVES,
        *(f"{prefix}info/{key}" for key in dict.fromkeys([*info_keys, SUCCESS]) for prefix in ("", "eval/")),
    ]
    present = [key for key in wanted if key in progress.columns] if metadata else []
    require_numbers(path, progress, [step_key] if metadata else [], allow_gaps=False)
    require_numbers(path, progress, present, allow_gaps=True)
    if metadata:
        progress.sort_by(step_key)
    logs = {**monitors, str(path): progress}
    notes = [
        f"the last line of {Path(name).name} may be cut off, and is left out"
        for name, log in logs.items()
        if log.cut_off
    ]

    if metadata:
        with blame_file(folder / "metadata.json"):
            known = {key: metadata[key] for key in ("algorithm", "ranks", "commit", "finished")}
            known["env"], known["settings"] = _current(metadata["algorithm"], metadata["settings"])
            rank_counts = list(dict.fromkeys(start["ranks"] for start in metadata["starts"]))
        if len(rank_counts) > 1:
            notes.append(f"it ran on {' and then '.join(map(str, rank_counts))} ranks, and is listed under the last")
        for name, log in monitors.items():
            require_numbers(name, log, info_keys, allow_gaps=True)
        returns, lengths, *infos = _episodes(list(monitors.values()), len(rank_counts) == 1, info_keys)
        timesteps = int(progress.rows[-1][step_key]) if progress.rows else 0
        if known["finished"] and not progress.cut_off:
            _check_whole(
                folder, metadata, progress, timesteps, len(returns) + sum(log.cut_off for log in monitors.values())
            )
        elif known["finished"] and not metadata.get(
            "stopped"
        ):  # the lost row was the last of a run whose length is known
            timesteps = max(timesteps, metadata["settings"]["num_timesteps"])
    else:
        algorithm = next((name for name, cls in ALGORITHMS.items() if cls.log_key in progress.columns), "unknown")
        env = next((log.header["env_id"] for log in monitors.values() if log.header.get("env_id")), "unknown")
        known = {"algorithm": algorithm, "env": str(env), "settings": None, "commit": None, "finished": True}
        known["ranks"] = len({re.split(r"\D", Path(name).name)[0] or "0" for name in monitors})
        returns, lengths, *infos = _episodes(list(monitors.values()), False, [])
        timesteps = int(lengths.sum())

    # The runs of earlier releases keep the measure of their records.
    last = min(len(lengths), FINAL_EPISODES) if metadata and metadata["version"] < 3 else _final_episodes(lengths)
    final: State = {"episodes": len(returns), "return": float(returns[-last:].mean()) if last else None}
    if 0 < last < _FEW_EPISODES and known["finished"]:
        notes.append(f"its final return covers only {last} episode(s)")
    edges = np.linspace(0, timesteps, _POINTS + 1)
    curves = {"return": _return_curve(returns, np.cumsum(lengths), edges)}
    for key in present:
        steps, values = (np.array([row[name] for row in progress.rows], float) for name in (step_key, key))
        curves[key] = _binned(steps, values, edges)
    if (key := f"info/{SUCCESS}") in present and np.isfinite(progress.rows[-1][key]):
        final[key] = progress.rows[-1][key]  # unless the monitors have it too
    for key, values in zip(info_keys, infos, strict=True):
        recent = values[-last:][np.isfinite(values[-last:])]
        final[f"info/{key}"] = float(recent.mean()) if len(recent) else None
    if metadata and progress.rows and "eval/return" in present:
        final |= _final_evaluation(progress, metadata["version"])
    seconds = progress.rows[-1].get(time_column(progress)) if metadata and progress.rows else None
    known["seconds"] = round(seconds, 1) if isinstance(seconds, int | float) and np.isfinite(seconds) else None
    return Record(**known, timesteps=timesteps, final=final, curves=curves, notes=notes, source=_printable(folder))


def _own_monitors(folder: Path, metadata: State) -> dict[str, Log]:
    """The user may keep other monitors' files in a run's folder."""
    with blame_file(folder / "metadata.json"):
        paths = [folder / f"{rank}.monitor.csv" for rank in range(max(start["ranks"] for start in metadata["starts"]))]
    return {str(path): read_monitor(path) for path in paths if path.exists()}


def _final_episodes(lengths: np.ndarray) -> int:
    """How many episodes describe the end of a run: those that end in its last tenth, but at most a hundred."""
    ends = np.cumsum(lengths)
    return min(int(np.sum(ends > (1 - _FINAL_SHARE) * lengths.sum())), FINAL_EPISODES)


def _current(algorithm: str, saved: Flags) -> tuple[str, State]:
    """The task's label, and the settings as this release has them."""
    cls = ALGORITHMS[algorithm]
    settings = cls.recorded(saved | {name: saved[name] for name in ("env", "seed", "critic", "num_timesteps")})
    return task_label(settings.env, settings.env_kwargs, settings.env_wrapper), settings.as_json()


def _printable(path: Path) -> str:
    return str(path).encode(errors="backslashreplace").decode()


def _check_whole(folder: Path, metadata: State, progress: Log, timesteps: int, episodes: int) -> None:
    """A finished run's logs must agree with each other; a copy may have lost a rank's file, or rows."""
    if timesteps < (1 if metadata.get("stopped") else metadata["settings"]["num_timesteps"]):
        raise SavedFileError(f"{folder} is marked finished, but its progress log ends at {timesteps:,} steps.")
    counted = progress.rows[-1].get("EpisodesSoFar", progress.rows[-1].get("total/episodes"))
    if counted != episodes:
        raise SavedFileError(
            f"{folder}: the progress log counts {counted} episodes, and the monitor files hold {episodes}."
        )


def _episodes(monitors: list[Log], in_step: bool, info_keys: list[str]) -> np.ndarray:
    """All ranks' returns, lengths and entries of `info`, as rows, in the order of their endings.

    Ranks that keep in step are ordered by their step counts, which unlike their clocks repeat from run to run.
    """
    columns = ["t", "r", "l", *info_keys]
    tables = [np.zeros((0, len(columns)))]
    for log in monitors:
        table = np.array([[row[name] for name in columns] for row in log.rows], float).reshape(-1, len(columns))
        table[:, 0] += log.header.get("t_start", 0)
        if in_step:
            table[:, 0] = table[:, 2].cumsum()
        tables.append(table)
    merged = np.concatenate(tables)
    merged = merged[np.argsort(merged[:, 0], kind="stable")]
    return merged[:, 1:].T


def _return_curve(returns: np.ndarray, ends: np.ndarray, edges: np.ndarray) -> list[float | None]:
    counts = np.searchsorted(ends, edges, side="right")
    starts = np.maximum(np.minimum(counts[:-1], counts[1:] - _LEAST_EPISODES_PER_POINT), 0)
    return [_short_mean(returns[start:stop]) for start, stop in zip(starts, counts[1:], strict=True)]


def _binned(steps: np.ndarray, values: np.ndarray, edges: np.ndarray) -> list[float | None]:
    bins = np.searchsorted(edges, steps) - 1
    return [_short_mean(values[(bins == index) & np.isfinite(values)]) for index in range(_POINTS)]


def _short_mean(values: np.ndarray) -> float | None:
    return float(f"{values.mean():.5g}") if len(values) else None


def _final_evaluation(progress: Log, version: int) -> State:
    """That of the last policy. Version 1 made none, and has the last evaluations that together hold ten episodes."""
    if version > 1:
        last = {
            key: value for key, value in progress.rows[-1].items() if key.startswith("eval/") and np.isfinite(value)
        }
        infos = {key: value for key, value in last.items() if key.startswith("eval/info/")}
        return {"eval_return": last.get("eval/return"), "eval_episodes": last.get("eval/episodes"), **infos}
    total = episodes = 0.0
    for row in reversed(progress.rows):
        if episodes < _FINAL_EVALUATION_EPISODES and np.isfinite(row["eval/return"]):
            total, episodes = total + row["eval/return"] * row["eval/episodes"], episodes + row["eval/episodes"]
    return {"eval_return": total / episodes if episodes else None}
