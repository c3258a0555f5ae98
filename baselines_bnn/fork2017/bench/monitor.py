"""The fork's monitor.json, and its dict of results."""

import json
from pathlib import Path
from typing import Any

import gymnasium

from baselines_bnn.bench import monitor as current
from baselines_bnn.bench.monitor import LoadMonitorResultsError, get_monitor_files
from baselines_bnn.envs.types import Env
from baselines_bnn.fields import Flags

__all__ = ["LoadMonitorResultsError", "Monitor", "get_monitor_files", "load_results"]


class _JsonWriter:
    def __init__(self, path: Path, header: Flags) -> None:
        self._file = open(path, "w", encoding="utf-8")  # noqa: SIM115
        self.close = self._file.close
        self.write_row(header)

    def write_row(self, row: Flags) -> None:
        print(json.dumps(row), file=self._file, flush=True)


class Monitor(current.Monitor):
    EXT = "monitor.json"

    def __init__(self, env: Env, filename: str | None, allow_early_resets: bool = False) -> None:
        super().__init__(env, filename, allow_early_resets)
        self.current_metadata: Flags = {}

    def _make_writer(self, filename: Any) -> Any:
        env_id = self.spec.id if self.spec else "Unknown"
        header = {"t_start": self.tstart, "gym_version": gymnasium.__version__, "env_id": env_id}
        return _JsonWriter(current.monitor_path(filename, self.EXT), header)

    def _row(self, episode: Flags) -> Flags:
        return episode | {"r": self.episode_rewards[-1]} | self.current_metadata


def load_results(dir: str, raw_episodes: bool = False) -> Any:
    """The training episodes of a folder, in either format, in the order in which they ended."""
    episodes = current.load_results(dir)
    start, header = min(header["t_start"] for header in episodes.headers), episodes.headers[0]
    times, lengths, returns = (episodes.t + start).tolist(), episodes.l.tolist(), episodes.r.tolist()
    if raw_episodes:
        return [{"r": r, "l": n, "abstime": t} for r, n, t in zip(returns, lengths, times, strict=True)]
    return {
        "env_info": {"env_id": header.get("env_id"), "gym_version": header.get("gym_version")},
        "episode_end_times": times,
        "episode_lengths": lengths,
        "episode_rewards": returns,
        "initial_reset_time": start,
    }
