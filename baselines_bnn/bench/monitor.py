"""The wrapper that logs each episode's raw return, and the reader of its files."""

import csv
import json
import os
import re
import time
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from baselines_bnn.envs.protocols import MONITOR_KEY, EitherWrapper
from baselines_bnn.envs.types import Env, Info, StepResult
from baselines_bnn.errors import SavedFileError
from baselines_bnn.storage.files import PathLike
from baselines_bnn.storage.log_readers import Log, read_monitor
from baselines_bnn.system.launcher import launcher_rank

if TYPE_CHECKING:
    import pandas as pd


class ResultsWriter:
    """A monitor file. With `append`, it continues the one that is there, and keeps its header."""

    def __init__(
        self,
        filename: PathLike,
        header: Any = "",
        extra_keys: Sequence[str] = (),
        *,
        append: bool = False,
        ending: str = "monitor.csv",
    ) -> None:
        path = monitor_path(filename, ending)
        self.header, self.keys = read_monitor(path).header if append else header, ["r", "l", "t", *extra_keys]
        self.f = open(path, "a" if append else "w", encoding="utf-8", errors="backslashreplace", newline="")  # noqa: SIM115
        if not append:
            # The space before the first line end, and the CRLF of the later lines, are baselines'.
            self.f.write(f"# {json.dumps(header)} \n" if isinstance(header, dict) else header)
            self.write_row(dict(zip(self.keys, self.keys, strict=True)))

    def write_row(self, epinfo: Info) -> None:
        csv.writer(self.f).writerow([epinfo.get(key, "") for key in self.keys])
        self.f.flush()

    def close(self) -> None:
        self.f.close()


def monitor_path(filename: PathLike, ending: str) -> Path:
    path = Path(filename)
    if not os.fspath(filename).endswith(ending):
        path = path / ending if path.is_dir() else Path(f"{os.fspath(filename)}.{ending}")
    # Under MPI, a name without the rank in it is taken to be the same on all ranks.
    shared = launcher_rank() and launcher_rank() not in map(int, re.findall(r"\d+", path.name))
    return path.with_name(f"{launcher_rank()}.{path.name}") if shared else path


def rounded(total: float) -> float:
    """To baselines' six decimals, but never to fewer than six significant digits."""
    return round(total, 6) if abs(total) >= 0.1 else float(f"{total:.6g}")


class Monitor(EitherWrapper):
    """Writes return, length and time at the end of each episode, and puts them in info["episode"].

    It keeps the protocol of the environment that it wraps, Gymnasium's or old gym's. `filename=None` writes no file.
    """

    EXT = "monitor.csv"

    def __init__(
        self,
        env: Env,
        filename: PathLike | None,
        allow_early_resets: bool = False,
        reset_keywords: Sequence[str] = (),
        info_keywords: Sequence[str] = (),
    ) -> None:
        super().__init__(env)
        self.tstart = time.time()
        self.allow_early_resets = allow_early_resets
        self.reset_keywords, self.info_keywords = tuple(reset_keywords), tuple(info_keywords)
        self.needs_reset, self.total_steps = True, 0
        self.episode_rewards: list[float] = []
        self.episode_lengths: list[int] = []
        self.episode_times: list[float] = []
        self._key, self._length = "episode", 0
        self._cut: tuple[int, Info | None] | None = None
        self.results_writer = None if filename is None else self._make_writer(filename)

    def reset(self, **kwargs: Any) -> Any:
        if not self.needs_reset and self._length:
            announced = self._cut and self._cut[0] == self.total_steps
            if not (announced or self.allow_early_resets):
                raise RuntimeError("The environment was reset before its episode ended: pass allow_early_resets=True.")
            if self._cut and announced and self._cut[1] is not None:  # a wrapper outside ended it, such as a time limit
                self._end_episode(self._cut[1])
        if missing := [key for key in self.reset_keywords if key not in kwargs]:
            raise ValueError(f"reset needs the keyword {missing[0]}.")
        self._reset_values = {key: kwargs[key] for key in self.reset_keywords}
        self._return, self._length, self.needs_reset = 0.0, 0, False
        return super().reset(**kwargs)

    def expect_reset(self, info: Info | None) -> None:
        self._cut = self.total_steps, info

    def yield_key(self, key: str) -> None:
        self._key = MONITOR_KEY if key == "episode" else self._key

    def step(self, action: object) -> StepResult:
        if self.needs_reset:
            raise RuntimeError("The environment needs a reset before this step.")
        result = self.env.step(action)
        self._return += result[1] if isinstance(result[1], float) else _number(result[1])
        self._length += 1
        self.total_steps += 1
        if result[2] or (len(result) == 5 and result[3]):
            return *result[:-1], {**(result[-1] or {}), self._key: self._end_episode(result[-1] or {})}
        return result

    def close(self) -> None:
        if self.results_writer:
            self.results_writer.close()
        super().close()

    def get_total_steps(self) -> int:
        return self.total_steps

    def get_episode_rewards(self) -> list[float]:
        return self.episode_rewards

    def get_episode_lengths(self) -> list[int]:
        return self.episode_lengths

    def get_episode_times(self) -> list[float]:
        return self.episode_times

    def _end_episode(self, info: Info) -> Info:
        self.needs_reset = True
        self.episode_rewards.append(float(self._return))
        self.episode_lengths.append(self._length)
        self.episode_times.append(time.time() - self.tstart)
        episode = {"r": rounded(float(self._return)), "l": self._length, "t": round(self.episode_times[-1], 6)}
        episode |= self._reset_values | {key: info[key] for key in self.info_keywords}
        if self.results_writer:
            self.results_writer.write_row(self._row(episode))
        return episode

    def _make_writer(self, filename: PathLike) -> Any:
        header = {"t_start": self.tstart, "env_id": self.spec and self.spec.id}
        return ResultsWriter(filename, header, self.reset_keywords + self.info_keywords, ending=self.EXT)

    def _row(self, episode: Info) -> Info:
        return episode


def _number(reward: Any) -> float:
    return float(reward.item() if hasattr(reward, "item") else reward)


class LoadMonitorResultsError(SavedFileError):
    """There is no monitor file in the folder."""


def get_monitor_files(dir: PathLike) -> list[str]:
    """The monitor files in a folder, in either format. Those of old Gym's monitor count if there are no others."""
    paths = [path for ending in ("csv", "json") for path in Path(dir).glob(f"*monitor.{ending}")]
    paths = paths or list(Path(dir).glob("openaigym.episodes.*.csv"))
    return sorted(str(path) for path in paths if not path.name.startswith("._"))  # macOS adds such files to copies


def training_logs(dir: PathLike) -> dict[str, Log]:
    """Each training monitor of a folder. The 2017 fork kept its evaluation episodes beside them."""
    files = [path for path in get_monitor_files(dir) if not Path(path).name.startswith("gym_eval.")]
    return {path: read_monitor(path) for path in files}


def load_results(dir: PathLike) -> "pd.DataFrame":
    """All training episodes of a folder by wall time, with `t` counted from the earliest start. See also `.headers`."""
    import pandas as pd

    logs = {path: log for path, log in training_logs(dir).items() if log.header}
    if not logs:
        raise LoadMonitorResultsError(f"There is no *monitor.csv or *monitor.json in {dir}.")
    start = min(log.header["t_start"] for log in logs.values())
    frames = [log.frame(path).astype({"r": float, "l": int, "t": float}) for path, log in logs.items()]
    for frame, log in zip(frames, logs.values(), strict=True):
        frame["t"] += log.header["t_start"] - start
    episodes = pd.concat(frames).sort_values("t", kind="stable").reset_index()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pandas suspects a list attribute of being meant as a column
        episodes.headers = [log.header for log in logs.values()]
    return episodes
