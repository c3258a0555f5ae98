"""Hindsight experience replay, after Andrychowicz et al. (2017), for tasks with Gymnasium-Robotics' goal interface."""

from contextlib import suppress

import numpy as np
from gymnasium import spaces

from baselines_bnn.agents.actors import Actions
from baselines_bnn.console.messages import notice
from baselines_bnn.ddpg.n_step import NStep
from baselines_bnn.envs.copies import spaces_of
from baselines_bnn.envs.layers import method_of
from baselines_bnn.envs.runner import Runner, Step
from baselines_bnn.envs.spaces import ObservationCodec, as_gymnasium_space
from baselines_bnn.envs.types import Env, Info
from baselines_bnn.nn.numpy_network import Arrays

_RETELLINGS = 4  # of each episode, beside the true one


def has_goals(env: Env) -> bool:
    space = as_gymnasium_space(spaces_of(env)[0])
    parts = space.spaces if isinstance(space, spaces.Dict) else {}
    boxes = all(isinstance(parts.get(key), spaces.Box) for key in ("achieved_goal", "desired_goal"))
    return boxes and method_of(env, "compute_reward") is not None


class Hindsight:
    """Retells each finished episode as if its goal had been one that it went on to reach.

    It keeps no state: the runner holds the episodes in progress, and replays them on resuming.
    """

    def __init__(self, runner: Runner, actions: Actions, n_step: int, rng: np.random.Generator) -> None:
        self._runner, self._actions, self._n_step, self._rng = runner, actions, n_step, rng
        self._reward, self._ends = (method_of(runner.env, f"compute_{name}") for name in ("reward", "terminated"))
        codec = ObservationCodec(runner.observation_space)
        self._achieved, self._desired = codec.part("achieved_goal"), codec.part("desired_goal")
        self._goal_space, self._told = codec.space["desired_goal"], False
        runner.keep_trails()

    def transitions(self, gamma: float) -> list[Arrays]:
        """For the replay buffer, from the episodes that have ended since the last call."""
        trails, self._runner.trails = self._runner.trails or [], []
        return [rows for trail in trails for rows in self._retellings(trail, gamma)]

    def _retellings(self, trail: list[Step], gamma: float) -> list[Arrays]:
        obs0, actions, rewards, obs1, terminals = (np.array(column) for column in list(zip(*trail, strict=True))[:5])
        infos, count = [step.info for step in trail], len(trail)
        expected, at_goal = self._judge(obs1, infos)
        if not np.allclose(expected, rewards, rtol=1e-3, atol=1e-4 * np.abs(rewards).max()):
            if not self._told:
                notice("Episodes whose rewards are not those of the task's compute_reward get no goals in hindsight.")
            self._told = True
            return []
        actions, failed, retold = self._actions.from_task(actions, count), terminals & ~at_goal, []
        # The n steps that a target sums share one goal, which is reached in the last of them or later.
        block = np.arange(count) // self._n_step
        earliest = np.minimum((np.arange(block[-1] + 1) + 1) * self._n_step, count) - 1
        for _ in range(_RETELLINGS):
            before, after = obs0.copy(), obs1.copy()
            goals = obs1[self._rng.integers(earliest, count)[block], self._achieved]
            before[:, self._desired] = after[:, self._desired] = goals
            earned, reached = self._judge(after, infos)
            ended = failed | reached
            rows = {"obs0": before, "actions": actions, "rewards": earned[:, None], "obs1": after}
            retold.append(NStep(self._n_step).join(rows | {"terminals1": ended[:, None]}, block, ended, gamma, True))
        return retold

    def _judge(self, obs: np.ndarray, infos: list[Info]) -> tuple[np.ndarray, np.ndarray]:
        """The reward for reaching each observation, and whether that ends the episode.

        The task is asked step by step, since many take no batch, and some would silently give it one answer.
        """
        assert self._reward
        shape, dtype = (-1, *self._goal_space.shape), self._goal_space.dtype
        achieved, desired = (obs[:, part].reshape(shape).astype(dtype) for part in (self._achieved, self._desired))
        rewards = np.array(list(map(self._reward, achieved, desired, infos)), float).ravel()
        ends = [False] * len(obs)
        with suppress(NotImplementedError):  # GoalEnv's own method raises it
            ends = list(map(self._ends, achieved, desired, infos)) if self._ends else ends
        return rewards, np.array(ends, bool).ravel()
