"""Stepping environments: flat, checked observations, episode totals, and an episode in progress that can be saved."""

from typing import Any

import numpy as np

from baselines_bnn.base.errors import TrainingError, UsageError
from baselines_bnn.envs import protocols
from baselines_bnn.envs.spaces import ObservationCodec

MAX_REPLAYED_STEPS = 10_000
_LARGEST = 1e35  # beyond this, float32 soon overflows
_LARGEST_SQUARE = _LARGEST**2


class EnvRunner:
    """One environment of either protocol. The caller resets it when `step` says that the episode has ended."""

    copies = 1

    def __init__(self, env: Any, bootstrap_time_limits: bool = True) -> None:
        self.env = _FirstCopy(env) if hasattr(env, "num_envs") else env
        self._codec = ObservationCodec(env.observation_space)
        self._bootstrap = bootstrap_time_limits
        self._finished: list[tuple[int, float]] = []
        self.replayed = True

    def reset(self, seed: int | None = None) -> None:
        generator = self._generator()
        self._start = {"seed": seed, "generator": generator.state if generator and seed is None else None}
        self._actions: list[Any] = []
        self.length, self._return = 0, 0.0
        self.ob = self._checked(protocols.observation_of(self.env, protocols.reset(self.env, seed)), None)

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool]:
        """The next observation, the reward, whether nothing follows, and whether the episode has ended."""
        if self.length < MAX_REPLAYED_STEPS:
            self._actions.append(action)
        result = self.env.step(action)
        ob, reward, terminated, truncated, info = result if len(result) == 5 else protocols.five_values(result)
        self.length += 1
        self.ob = self._checked(ob, action)
        reward = float(reward) if isinstance(reward, float) else float(np.asarray(reward).item())
        if not abs(reward) < _LARGEST:
            raise _not_finite("a reward", reward, f"at step {self.length} of an episode", action)
        self._return += reward
        if not (terminated or truncated):
            return self.ob, reward, False, False
        self._finished.append((self.length, _raw_return(info, self._return)))
        return self.ob, reward, bool(terminated) or not self._bootstrap, True

    def take_finished(self) -> list[tuple[int, float]]:
        """Length and return of each episode that ended since the last call."""
        finished, self._finished = self._finished, []
        return finished

    def get_state(self) -> dict[str, Any]:
        generator = self._generator()
        episode = {"actions": np.array(self._actions), "length": self.length, "return": self._return, "ob": self.ob}
        return {"start": self._start, "generator": generator.state if generator else None, **episode}

    def set_state(self, state: dict[str, Any]) -> None:
        """Get back into the saved episode by repeating its reset and its actions, or else start a new one."""
        self.replayed = state["length"] <= MAX_REPLAYED_STEPS and self._replay(state)
        self._set_generator(state["generator"])
        if not self.replayed:
            self._finished = []
            self.reset()

    def _replay(self, state: dict[str, Any]) -> bool:
        self._set_generator(state["start"]["generator"])
        self.reset(state["start"]["seed"])
        if any(self.step(action)[3] for action in state["actions"]):
            return False
        return np.array_equal(self.ob, state["ob"]) and self._return == state["return"]

    def _generator(self) -> Any:
        return getattr(getattr(getattr(self.env, "unwrapped", self.env), "np_random", None), "bit_generator", None)

    def _set_generator(self, state: dict[str, Any] | None) -> None:
        if state and self._generator():
            self._generator().state = state

    def _checked(self, observation: Any, action: Any) -> np.ndarray:
        flat = self._codec.flatten_one(observation)
        if not flat.dot(flat) < _LARGEST_SQUARE:
            raise _not_finite("an observation", flat, f"at step {self.length} of an episode", action)
        return flat


class VecRunner:
    """Several copies in a VecEnv, which resets them itself. Its values are EnvRunner's with one row per copy."""

    replayed = False

    def __init__(self, env: Any, bootstrap_time_limits: bool = True) -> None:
        self.env, self.copies = env, env.num_envs
        self._codec = ObservationCodec(env.observation_space)
        self._bootstrap = bootstrap_time_limits
        self._finished: list[tuple[int, float]] = []

    def reset(self, seed: int | None = None) -> None:
        if seed is not None and hasattr(self.env, "seed"):
            self.env.seed(seed)
        self.ob = self._codec.flatten(self.env.reset())
        self._lengths, self._returns = np.zeros(self.copies, int), np.zeros(self.copies)

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
        obs, rewards, dones, infos = self.env.step(actions)
        self.ob = self._codec.flatten(obs)
        following, terminal = self.ob.copy(), np.array(dones, bool)
        self._lengths += 1
        self._returns += rewards
        for copy in np.flatnonzero(dones):
            info = infos[copy]
            if "terminal_observation" in info:
                following[copy] = self._codec.flatten_one(info["terminal_observation"])
                terminal[copy] = not (self._bootstrap and info.get("TimeLimit.truncated"))
            self._finished.append((int(self._lengths[copy]), _raw_return(info, self._returns[copy])))
            self._lengths[copy] = self._returns[copy] = 0
        for what, values in (("an observation", (self.ob, following)), ("a reward", rewards)):
            if not np.all(np.abs(values) < _LARGEST):
                raise _not_finite(what, values, "in one of its copies", actions)
        return following, rewards, terminal, False

    def take_finished(self) -> list[tuple[int, float]]:
        finished, self._finished = self._finished, []
        return finished


class _FirstCopy:
    """The first copy of a VecEnv as an environment of the old protocol."""

    def __init__(self, venv: Any) -> None:
        self._venv, self.observation_space = venv, venv.observation_space
        self._after_ending: list[Any] = []  # the VecEnv has already reset itself

    def seed(self, seed: int) -> None:
        if hasattr(self._venv, "seed"):
            self._venv.seed(seed)

    def reset(self) -> Any:
        return self._after_ending.pop() if self._after_ending else _first(self._venv.reset())

    def step(self, action: Any) -> tuple[Any, float, bool, dict[str, Any]]:
        obs, rewards, dones, infos = self._venv.step(np.array([action] * self._venv.num_envs))
        ob, info = _first(obs), infos[0]
        if dones[0]:
            self._after_ending = [ob]
            if "terminal_observation" not in info:  # nothing to bootstrap from
                info = {**info, "TimeLimit.truncated": False}
            ob = info.get("terminal_observation", ob)
        return ob, rewards[0], dones[0], info

    def render(self) -> Any:
        return self._venv.render()


def make_runner(env: Any, bootstrap_time_limits: bool, several_copies: bool) -> EnvRunner | VecRunner:
    if hasattr(env, "single_observation_space"):
        raise UsageError("Gymnasium's vector environments are not supported: pass one environment, or a DummyVecEnv.")
    if getattr(env, "num_envs", 1) == 1:
        return EnvRunner(env, bootstrap_time_limits)
    if not several_copies:
        raise UsageError(f"PPO and TRPO step one environment per rank, not {env.num_envs}: use more MPI ranks instead.")
    return VecRunner(env, bootstrap_time_limits)


def _first(batch: Any) -> Any:
    if isinstance(batch, dict):
        return {key: _first(part) for key, part in batch.items()}
    return tuple(map(_first, batch)) if isinstance(batch, tuple) else batch[0]


def _raw_return(info: dict[str, Any], summed: float) -> float:
    """A Monitor's total if there is one, since wrappers outside it may have scaled the rewards."""
    episode = info.get("episode")
    return float(episode["r"] if isinstance(episode, dict) and "r" in episode else summed)


def _not_finite(what: str, values: Any, where: str, action: Any) -> TrainingError:
    if action is not None and not np.isfinite(action).all():
        return TrainingError("Training diverged: the policy's action is no longer finite. Try a smaller step size.")
    culprit = next((value for value in np.ravel(values) if not abs(value) < _LARGEST), np.max(np.abs(values)))
    return TrainingError(f"The environment returned {what} of {culprit} {where}.")
