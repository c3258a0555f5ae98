"""bench.Monitor for a VecEnv."""

import time
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from baselines_bnn.bench.monitor import ResultsWriter, rounded
from baselines_bnn.common.vec_env.vec_env import VecEnvWrapper
from baselines_bnn.envs.protocols import EndingInfo, last_observation
from baselines_bnn.envs.types import StepResult
from baselines_bnn.storage.files import PathLike


class VecMonitor(VecEnvWrapper):
    def __init__(
        self, venv: Any, filename: PathLike | None = None, keep_buf: int = 0, info_keywords: Sequence[str] = ()
    ) -> None:
        super().__init__(venv)
        self.tstart, self.epcount, self.info_keywords = time.time(), 0, tuple(info_keywords)
        self.results_writer = ResultsWriter(filename, {"t_start": self.tstart}, info_keywords) if filename else None
        self.epret_buf: deque[float] = deque(maxlen=keep_buf)
        self.eplen_buf: deque[int] = deque(maxlen=keep_buf)

    def reset(self) -> Any:
        self.eprets, self.eplens = np.zeros(self.num_envs), np.zeros(self.num_envs, int)
        return self.venv.reset()

    def step_wait(self) -> StepResult:
        obs, rewards, dones, infos = self.venv.step_wait()
        self.eprets += rewards
        self.eplens += 1
        infos = list(infos)
        for i in np.flatnonzero(dones):
            episode = {"r": rounded(float(self.eprets[i])), "l": int(self.eplens[i])}
            episode |= {"t": round(time.time() - self.tstart, 6)} | {key: infos[i][key] for key in self.info_keywords}
            infos[i] = EndingInfo({**infos[i], "episode": episode}, last_observation(infos[i]))
            self.epret_buf.append(episode["r"])
            self.eplen_buf.append(int(self.eplens[i]))
            self.epcount += 1
            self.eprets[i] = self.eplens[i] = 0
            if self.results_writer:
                self.results_writer.write_row(episode)
        return obs, rewards, dones, infos

    def close(self) -> None:
        if self.results_writer:
            self.results_writer.close()
        super().close()
