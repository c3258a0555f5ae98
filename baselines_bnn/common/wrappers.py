"""baselines' wrappers. They keep the protocol of what they wrap."""

from typing import Any, cast

import numpy as np

from baselines_bnn.envs.protocols import EitherWrapper, cut_short
from baselines_bnn.envs.types import Env, StepResult


class TimeLimit(EitherWrapper):
    def __init__(self, env: Any, max_episode_steps: int | None = None) -> None:
        super().__init__(env)
        self._max_episode_steps, self._elapsed_steps = max_episode_steps, 0

    def reset(self, **kwargs: Any) -> Any:
        self._elapsed_steps = 0
        return super().reset(**kwargs)

    def step(self, action: Any) -> Any:
        self._elapsed_steps += 1
        result = self.env.step(action)
        return cut_short(result) if self._elapsed_steps >= (self._max_episode_steps or np.inf) else result


class ClipActionsWrapper(EitherWrapper):
    def step(self, action: Any) -> Any:
        space: Any = self.action_space
        return self.env.step(np.clip(np.nan_to_num(action), space.low, space.high))


class RewardScaler(EitherWrapper):
    def __init__(self, env: Env, scale: float) -> None:
        super().__init__(env)
        self.scale = scale

    def step(self, action: object) -> StepResult:
        observation, reward, *rest = self.env.step(action)
        return observation, cast(float, reward) * self.scale, *rest
