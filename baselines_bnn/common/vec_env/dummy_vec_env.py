"""Copies of an environment that are stepped in turn, in this process."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from baselines_bnn.common.vec_env.vec_env import VecEnv
from baselines_bnn.envs import protocols
from baselines_bnn.envs.types import Env, StepResult
from baselines_bnn.envs.wrapping import Wrapping


class DummyVecEnv(VecEnv):
    """The copies may be of either protocol. A copy whose episode ends is reset at once."""

    def __init__(self, env_fns: Sequence[Callable[[], Env]]) -> None:
        self.envs = [make() for make in env_fns]
        super().__init__(len(self.envs), self.envs[0].observation_space, self.envs[0].action_space)
        self.spec = getattr(self.envs[0], "spec", None)
        self._seed: int | None = None

    def seed(self, seed: int | None = None) -> None:
        """At the next reset, copy i gets seed + i."""
        self._seed = seed

    def reset(self) -> Any:
        self._wrappings = [Wrapping(env) for env in self.envs]  # here, since scripts wrap or replace entries of `envs`
        seed, self._seed = self._seed, None
        obs = stack([one.restart(None if seed is None else seed + i) for i, one in enumerate(self._wrappings)])
        self.old_protocol = self._wrappings[0].old_protocol
        return obs

    def step_async(self, actions: Any) -> None:
        unbatched = self.num_envs == 1 and np.shape(actions) == self.action_space.shape
        self._actions = [actions] if unbatched else actions

    def step_wait(self) -> StepResult:
        results = []
        for env, wrapping, action in zip(self.envs, self._wrappings, self._actions, strict=True):
            action = (
                protocols.as_in_old_numpy(action)
                if wrapping.old_protocol and isinstance(action, np.ndarray)
                else action
            )
            ob, reward, done, info = protocols.four_values(env.step(action))
            wrapping.require_stable()
            if done:
                info = protocols.EndingInfo(info, deepcopy(ob))
                ob = wrapping.restart(None, info)
            results.append((ob, reward, done, info))
        obs, rewards, dones, infos = zip(*results, strict=True)
        columns = np.array(rewards, np.float32).reshape(self.num_envs), np.array(dones)
        return stack(obs), *map(protocols.as_in_old_numpy, columns), list(infos)

    def render(self, mode: str = "human") -> Any:
        return protocols.render(self.envs[0], mode)

    def close(self) -> None:
        for env in self.envs:
            if hasattr(env, "close"):
                env.close()


def stack(obs: Sequence[Any]) -> Any:
    if isinstance(obs[0], dict):
        return {key: stack([ob[key] for ob in obs]) for key in obs[0]}
    return tuple(map(stack, zip(*obs, strict=True))) if isinstance(obs[0], tuple) else np.array(obs)
