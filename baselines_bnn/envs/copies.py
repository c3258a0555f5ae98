"""The edge at which environments are adapted: one task, several, or a vector, each as copies that a runner steps."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from baselines_bnn.envs.layers import Workers, chains
from baselines_bnn.envs.protocols import five_values, last_observation
from baselines_bnn.envs.task_rewards import TaskRewards
from baselines_bnn.envs.types import Env, Info, Space, StepResult
from baselines_bnn.envs.wrapping import Wrapping, mujoco_resets, unstable_simulation

RESTARTED: Info = {}  # the info of a step that a copy spent on its reset; it is told by its identity


class TaskCopies:
    """Separate environments that are stepped in turn. Each has an episode that a checkpoint can replay."""

    def __init__(self, envs: Sequence[Env]) -> None:
        self.envs, self.num_envs = list(envs), len(envs)
        self.observation_space, self.action_space = envs[0].observation_space, envs[0].action_space
        self.wrappings = [Wrapping(env) for env in envs]
        self._rewards = [TaskRewards(env) for env in envs]
        self.monitors_are_right = self._rewards[0].monitors_are_right

    @property
    def old_protocol(self) -> bool:
        return self.wrappings[0].old_protocol

    def reset(self, seed: int | None = None) -> list[object]:
        return [one.restart(None if seed is None else seed + copy) for copy, one in enumerate(self.wrappings)]

    def step(self, copy: int, action: object) -> StepResult:
        """Gymnasium's five values, followed by the task's own reward."""
        result, rewards = five_values(self.envs[copy].step(action)), self._rewards[copy]
        self.wrappings[copy].require_stable()
        return *result, rewards.after_step([result])[0] if rewards.rescaled else result[1]

    def next_episode(self, copy: int, last_info: Info) -> object:
        return self.wrappings[copy].restart(None, last_info)


class Vector:
    """A VecEnv, or one of Gymnasium's vectors in any autoreset mode. Its copies step together and reset themselves."""

    def __init__(self, env: Any) -> None:
        self.env, self.num_envs = env, env.num_envs
        self.observation_space, self.action_space = spaces_of(env)
        self._workers, self._rewards = Workers.of(env), TaskRewards(env)
        self._simulates = bool(self._workers and self._workers.have("data"))
        self.wrappings = [Wrapping(env, copy) for copy in range(env.num_envs if self._workers else len(chains(env)))]
        self.monitors_are_right = self._rewards.monitors_are_right
        self._mode, self.every_info = None, False  # taking `info` apart is slow, so usually only an episode's last is
        if hasattr(env, "single_observation_space"):
            # The attribute comes first: `metadata` can be a dict of the task's class, which all its vectors write to.
            mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
            self._mode = AutoresetMode(mode or AutoresetMode.NEXT_STEP)

    @property
    def old_protocol(self) -> bool:
        return not self._mode and getattr(self.env, "old_protocol", True)

    def reset(self, seed: int | None = None) -> list[object]:
        if not self._mode and seed is not None and hasattr(self.env, "seed"):
            self.env.seed(seed)
        self._obs = self.env.reset(seed=seed)[0] if self._mode else self.env.reset()
        self._restarting = np.zeros(self.num_envs, bool)
        return [row_of(self._obs, copy) for copy in range(self.num_envs)]

    def step(self, actions: np.ndarray) -> StepResult:
        """As `TaskCopies.step`, for all copies. At an ending, the observation is the last one of the episode."""
        self._rewards.before_step()
        results = self._gymnasium_step(actions) if self._mode else self._baselines_step(actions)
        rewards = self._rewards.after_step(results) if self._rewards.rescaled else [result[1] for result in results]
        return tuple((*result, reward) for result, reward in zip(results, rewards, strict=True))

    def next_episode(self, copy: int, last_info: Info) -> object:
        return row_of(self._obs, copy)

    def _baselines_step(self, actions: np.ndarray) -> list[StepResult]:
        self._obs, rewards, dones, infos = self.env.step(actions)
        results = []
        for copy, (reward, done, info) in enumerate(zip(rewards, dones, infos, strict=True)):
            if done and (last := last_observation(info)) is not None:
                results.append(five_values((last, reward, done, info)))
            else:  # without the last observation, there is nothing to bootstrap from
                results.append((row_of(self._obs, copy), reward, done, False, info or {}))
        return results

    def _gymnasium_step(self, actions: np.ndarray) -> list[StepResult]:
        self._obs, rewards, terminated, truncated, infos = self.env.step(actions)
        dones, results = np.logical_or(terminated, truncated), []
        self._require_stable(dones.any())
        for copy, done in enumerate(dones):
            ob, info = row_of(self._obs, copy), RESTARTED if self._restarting[copy] else {}
            if done or (self.every_info and info is not RESTARTED):
                ob, info = deepcopy(ob), infos[copy] if isinstance(infos, list) else _info_of(infos, copy)
            if done and self._mode is AutoresetMode.SAME_STEP:  # a wrapper of the vector adds its totals on top
                totals = {"episode": info["episode"]} if "episode" in info else {}
                ob, info = info["final_obs"], totals | info.get("final_info", {})
            results.append((ob, rewards[copy], terminated[copy], truncated[copy], info))
        if self._mode is AutoresetMode.NEXT_STEP:
            self._restarting = dones
        elif self._mode is AutoresetMode.DISABLED and dones.any():
            self._obs = self.env.reset(options={"reset_mask": dones.copy()})[0]
        return results

    def _require_stable(self, at_an_ending: bool) -> None:
        """MuJoCo's counts last until the next reset, so the workers are asked only when an episode has ended."""
        for wrapping in self.wrappings:
            wrapping.require_stable()
        if at_an_ending and self._workers and self._simulates:
            counts = (mujoco_resets(data) for data in self._workers.get("data"))
            if any(np.any(count) for count in counts if count is not None):
                raise unstable_simulation()


def adapt(env: Env) -> TaskCopies | Vector:
    if isinstance(env, TaskCopies):
        return env
    return Vector(env) if hasattr(env, "num_envs") else TaskCopies([env])


def spaces_of(env: Env) -> tuple[Space, Space]:
    """The observation and action space of one copy."""
    prefix = "single_" if hasattr(env, "single_observation_space") else ""
    return getattr(env, f"{prefix}observation_space"), getattr(env, f"{prefix}action_space")


def row_of(batch: Any, row: int) -> object:
    if isinstance(batch, dict):
        return {key: row_of(part, row) for key, part in batch.items()}
    return tuple(row_of(part, row) for part in batch) if isinstance(batch, tuple) else batch[row]


def _info_of(batched: Info, copy: int) -> Info:
    """In a vector's info each entry has a row per copy, and the entry _KEY says which copies gave one."""
    return {
        key: _info_of(values, copy) if isinstance(values, dict) else values[copy]
        for key, values in batched.items()
        if not (str(key).startswith("_") and key[1:] in batched)
        and (f"_{key}" not in batched or batched[f"_{key}"][copy])
    }
