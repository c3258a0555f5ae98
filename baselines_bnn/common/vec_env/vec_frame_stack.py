"""A VecEnv whose observations are the last few, joined along their last axis."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box

from baselines_bnn.common.vec_env.vec_env import VecEnvWrapper
from baselines_bnn.envs.protocols import EndingInfo, last_observation
from baselines_bnn.envs.types import StepResult


class VecFrameStack(VecEnvWrapper):
    """The newest comes last. Before an episode's start there are zeros."""

    def __init__(self, venv: Any, nstack: int) -> None:
        one = venv.observation_space
        low, high = (np.concatenate([bound] * nstack, axis=-1) for bound in (one.low, one.high))
        super().__init__(venv, Box(low, high, dtype=one.dtype))
        self.nstack, self.stackedobs = nstack, np.zeros((venv.num_envs, *low.shape), one.dtype)

    def reset(self) -> Any:
        self.stackedobs = _pushed(np.zeros_like(self.stackedobs), self.venv.reset())
        return self.stackedobs

    def step_wait(self) -> StepResult:
        obs, rewards, dones, infos = self.venv.step_wait()
        earlier, infos = self.stackedobs.copy(), list(infos)
        for i in np.flatnonzero(dones):
            if (last := last_observation(infos[i])) is not None:
                infos[i] = EndingInfo(infos[i], _pushed(earlier[i], last))
            earlier[i] = 0
        self.stackedobs = _pushed(earlier, obs)
        return self.stackedobs, rewards, dones, infos


def _pushed(stacked: np.ndarray, newest: np.ndarray) -> np.ndarray:
    return np.concatenate([stacked[..., np.shape(newest)[-1] :], newest], axis=-1).astype(stacked.dtype)
