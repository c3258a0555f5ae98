"""Stepping several copies of a task, with one call of the actor for all of them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from baselines_bnn.envs.runners import LARGEST, EnvRunner, Finished, not_finite
from baselines_bnn.envs.spaces import ObservationCodec
from baselines_bnn.envs.vector import GymnasiumVecEnv, TaskCopies, as_vec_env
from baselines_bnn.envs.wrapping import Wrapping


class Steps(NamedTuple):
    """The leading axes are [steps, copies]."""

    obs: np.ndarray
    actions: np.ndarray
    following: np.ndarray  # at an ending, the episode's true last observation
    rewards: np.ndarray
    terminal: np.ndarray  # nothing follows
    ended: np.ndarray
    taken: np.ndarray  # False where a copy stood still, or only restarted


class ManyRunner:
    """It resets the copies itself."""

    env: Any
    ob: np.ndarray  # [copies, n]
    wrappings: list[Wrapping]
    replayed = True

    def __init__(self, env: Any) -> None:
        self.env, self.copies = env, env.num_envs
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self._finished: list[Finished] = []

    def collect(
        self,
        count: int,
        act: Callable[[np.ndarray], tuple[np.ndarray, Any]],
        after_step: Callable[[np.ndarray], object] | None = None,
    ) -> Steps:
        """Exactly `count` steps over all copies. `act` gives flat actions and the task's; `after_step` gets `ended`."""
        rows = []
        while count:
            ob = self.ob
            action, for_env = act(ob)
            following, rewards, terminal, ended, taken = self._step(for_env, count)
            rows.append((ob, action, following, rewards, terminal, ended, taken))
            count -= sum(taken)
            if after_step:
                after_step(ended)
        return Steps(*map(np.array, zip(*rows, strict=True)))

    def take_finished(self) -> list[Finished]:
        finished, self._finished = self._finished, []
        return finished

    def _step(self, actions: Any, most: int) -> tuple[Any, ...]:
        raise NotImplementedError


class CopiesRunner(ManyRunner):
    """Copies that we made. If the steps do not divide among them, the first copies take one more."""

    def __init__(self, env: TaskCopies, bootstrap_time_limits: bool) -> None:
        super().__init__(env)
        self._runners = [EnvRunner(one, bootstrap_time_limits) for one in env.envs]
        self.wrappings = [runner.wrapping for runner in self._runners]

    def reset(self, seed: int | None = None) -> None:
        for index, runner in enumerate(self._runners):
            runner.reset(None if seed is None else seed + index)
        self._look()

    def _step(self, actions: Any, most: int) -> tuple[Any, ...]:
        results = []
        for runner, action in zip(self._runners[:most], actions, strict=False):
            results.append((*runner.step(action), True))
            if results[-1][3]:
                self._finished += runner.take_finished()
                runner.reset()
        results += [(runner.ob, 0.0, False, False, False) for runner in self._runners[most:]]
        self._look()
        return tuple(zip(*results, strict=True))

    def _look(self) -> None:
        self.ob = np.array([runner.ob for runner in self._runners])

    def get_state(self) -> dict[str, Any]:
        return {"copies": [runner.get_state() for runner in self._runners]}

    def set_state(self, state: dict[str, Any]) -> None:
        for runner, own in zip(self._runners, state["copies"], strict=True):
            runner.set_state(own)
        self.replayed = all(runner.replayed for runner in self._runners)
        self._look()


class VecRunner(ManyRunner):
    """A user's vector environment. All its copies step together, so steps beyond the count are left out."""

    def __init__(self, env: Any, bootstrap_time_limits: bool) -> None:
        super().__init__(env)
        self.wrappings = [Wrapping(env)]
        self._codec, self._bootstrap = ObservationCodec(env.observation_space), bootstrap_time_limits
        self._seed, self._steps = 0, 0

    def reset(self, seed: int | None = None) -> None:
        if seed is not None and hasattr(self.env, "seed"):
            self.env.seed(seed)
            self._seed = seed
        self.ob = self._codec.flatten(self.env.reset())
        self._lengths, self._returns = np.zeros(self.copies, int), np.zeros(self.copies)

    def _step(self, actions: Any, most: int) -> tuple[Any, ...]:
        obs, rewards, dones, infos = self.env.step(actions)
        self.ob, rewards, ended = self._codec.flatten(obs), np.array(rewards), np.array(dones, bool)
        following, terminal, taken = self.ob.copy(), ended.copy(), np.ones(self.copies, bool)
        if isinstance(self.env, GymnasiumVecEnv):
            taken = np.array(["restarted" not in info or ending for info, ending in zip(infos, ended, strict=True)])
        self._steps += self.copies
        self._lengths += taken
        self._returns += rewards * taken
        for copy in np.flatnonzero(ended):
            info = infos[copy] or {}
            if "terminal_observation" in info:
                following[copy] = self._codec.flatten_one(info["terminal_observation"])
                terminal[copy] = not (self._bootstrap and info.get("TimeLimit.truncated"))
            self._finished.append(Finished.now(self._lengths[copy], self._returns[copy], info))
            self._lengths[copy] = self._returns[copy] = 0
        for what, values in (("an observation", (self.ob, following)), ("a reward", rewards)):
            if not np.all(np.abs(values) < LARGEST):
                raise not_finite(what, values, "in one of its copies", actions)
        return following, rewards, terminal, ended, taken & (taken.cumsum() <= most)

    def get_state(self) -> dict[str, Any]:
        return {"steps": self._steps, **self.wrappings[0].get_state()}

    def set_state(self, state: dict[str, Any]) -> None:
        """Its episodes cannot be replayed, so new ones start, from seeds that were not used before."""
        self.replayed, self._steps = not state["steps"], state["steps"]
        self.wrappings[0].set_state(state)
        self.reset(self._seed + self._steps)


Runner = EnvRunner | CopiesRunner | VecRunner


def make_runner(env: Any, bootstrap_time_limits: bool) -> Runner:
    env = as_vec_env(env)
    if isinstance(env, TaskCopies):
        return CopiesRunner(env, bootstrap_time_limits)
    if isinstance(env, GymnasiumVecEnv) or getattr(env, "num_envs", 1) > 1:
        return VecRunner(env, bootstrap_time_limits)
    return EnvRunner(env, bootstrap_time_limits)
