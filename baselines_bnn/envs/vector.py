"""Vector environments behind the two protocols that the runners step."""

from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode


class TaskCopies:
    """Separate environments that `learn` steps side by side, each with an episode that a checkpoint can replay."""

    def __init__(self, envs: list[Any]) -> None:
        self.envs, self.num_envs = envs, len(envs)
        self.observation_space, self.action_space = envs[0].observation_space, envs[0].action_space


class GymnasiumVecEnv:
    """Gymnasium's vector environment, in any autoreset mode, as one of baselines.

    In the next-step mode a copy spends the step after an ending on its reset. info["restarted"] marks that step.
    """

    def __init__(self, env: Any) -> None:
        self.env, self.num_envs = env, env.num_envs
        self.observation_space, self.action_space = env.single_observation_space, env.single_action_space
        # The attribute comes first: `metadata` can be a dict of the task's class, which all its vectors write to.
        mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
        self._mode = AutoresetMode(mode or AutoresetMode.NEXT_STEP)
        self._seed: int | None = None

    def seed(self, seed: int) -> None:
        self._seed = seed

    def reset(self) -> Any:
        seed, self._seed, self._restarting = self._seed, None, np.zeros(self.num_envs, bool)
        return self.env.reset(seed=seed)[0]

    def step(self, actions: Any) -> tuple[Any, Any, np.ndarray, list[dict[str, Any]]]:
        obs, rewards, terminated, truncated, batched = self.env.step(actions)
        rewards, dones = np.array(rewards), np.logical_or(terminated, truncated)
        infos: list[dict[str, Any]] = [{"restarted": True} if restarted else {} for restarted in self._restarting]
        for copy in np.flatnonzero(dones):
            info, last = _info_of(batched, copy), row_of(obs, copy)
            if self._mode is AutoresetMode.SAME_STEP:
                info, last = info.get("final_info", {}), info["final_obs"]
            infos[copy] = info | {"terminal_observation": deepcopy(last), "TimeLimit.truncated": not terminated[copy]}
        if self._mode is AutoresetMode.NEXT_STEP:
            self._restarting = dones
        elif self._mode is AutoresetMode.DISABLED and dones.any():
            obs = self.env.reset(options={"reset_mask": dones.copy()})[0]
        return obs, rewards, dones, infos

    def render(self) -> Any:
        return self.env.render()


class FirstCopy:
    """The first copy of a VecEnv as an environment of the old protocol."""

    def __init__(self, venv: Any) -> None:
        self.venv, self.observation_space, self.action_space = venv, venv.observation_space, venv.action_space
        self._after_ending: list[Any] = []  # the VecEnv has already reset itself

    def seed(self, seed: int) -> None:
        if hasattr(self.venv, "seed"):
            self.venv.seed(seed)
            self._after_ending = []

    def reset(self) -> Any:
        return self._after_ending.pop() if self._after_ending else row_of(self.venv.reset(), 0)

    def step(self, action: Any) -> tuple[Any, float, bool, dict[str, Any]]:
        obs, rewards, dones, infos = self.venv.step(np.array([action] * self.venv.num_envs))
        ob, info = row_of(obs, 0), infos[0] or {}
        if dones[0]:
            self._after_ending = [] if isinstance(self.venv, GymnasiumVecEnv) else [ob]
            if "terminal_observation" not in info:  # nothing to bootstrap from
                info = {**info, "TimeLimit.truncated": False}
            ob = info.get("terminal_observation", ob)
        return ob, rewards[0], dones[0], info

    def render(self) -> Any:
        return self.venv.render()


def as_vec_env(env: Any) -> Any:
    """Whatever is not one of Gymnasium's vector environments stays as it is."""
    return GymnasiumVecEnv(env) if hasattr(env, "single_observation_space") else env


def row_of(batch: Any, row: Any) -> Any:
    if isinstance(batch, dict):
        return {key: row_of(part, row) for key, part in batch.items()}
    return tuple(row_of(part, row) for part in batch) if isinstance(batch, tuple) else batch[row]


def _info_of(batched: dict[str, Any], copy: Any) -> dict[str, Any]:
    """Each entry has a row per copy, and the entry _KEY says which copies gave one."""
    return {
        key: _info_of(values, copy) if isinstance(values, dict) else values[copy]
        for key, values in batched.items()
        if not (str(key).startswith("_") and key[1:] in batched)
        and (f"_{key}" not in batched or batched[f"_{key}"][copy])
    }
