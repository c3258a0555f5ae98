"""A VecEnv whose observations are the last few, joined along their last axis."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box

from baselines_bnn.common.vec_env.vec_env import VecEnvWrapper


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

    def step_wait(self) -> tuple[Any, Any, Any, list[dict[str, Any]]]:
        obs, rewards, dones, infos = self.venv.step_wait()
        earlier, infos = self.stackedobs.copy(), list(infos)
        for i in np.flatnonzero(dones):
            if "terminal_observation" in infos[i]:
                infos[i] = {**infos[i], "terminal_observation": _pushed(earlier[i], infos[i]["terminal_observation"])}
            earlier[i] = 0
        self.stackedobs = _pushed(earlier, obs)
        return self.stackedobs, rewards, dones, infos


def _pushed(stacked: np.ndarray, newest: np.ndarray) -> np.ndarray:
    return np.concatenate([stacked[..., np.shape(newest)[-1] :], newest], axis=-1).astype(stacked.dtype)
