"""Stepping one environment: flat, checked observations, episode totals, and a running episode that can be saved."""

import time
from typing import Any, NamedTuple

import numpy as np

from baselines_bnn.envs.protocols import MONITOR_KEY, five_values
from baselines_bnn.envs.spaces import ObservationCodec
from baselines_bnn.envs.vector import FirstCopy, as_vec_env
from baselines_bnn.envs.wrapping import Wrapping
from baselines_bnn.errors import TrainingError

MAX_REPLAYED_STEPS = 10_000
LARGEST = 1e35  # beyond this, float32 soon overflows
_LARGEST_SQUARE = LARGEST**2


class Finished(NamedTuple):
    """An episode that has ended."""

    length: int
    total: float
    info: dict[str, Any]  # of its last step
    time: float

    @staticmethod
    def now(length: int, summed: float, info: dict[str, Any] | None) -> "Finished":
        """Its total is a Monitor's if there is one, since wrappers outside it may have scaled the rewards."""
        info = dict(info or {})
        episode: Any = info.get(MONITOR_KEY, info.get("episode"))
        whole = isinstance(episode, dict) and "r" in episode
        return Finished(int(length), np.asarray(episode["r"] if whole else summed, float).item(), info, time.time())


class EnvRunner:
    """One environment of either protocol. The caller resets it when `step` says that the episode has ended."""

    copies = 1

    def __init__(self, env: Any, bootstrap_time_limits: bool = True) -> None:
        self.env = FirstCopy(as_vec_env(env)) if hasattr(env, "num_envs") else env
        self.observation_space, self.action_space = self.env.observation_space, self.env.action_space
        self.wrapping = Wrapping(self.env)
        self.wrappings = [self.wrapping]
        self._codec = ObservationCodec(self.observation_space)
        self._bootstrap = bootstrap_time_limits
        self._finished: list[Finished] = []
        self._last_info: dict[str, Any] | None = None
        self.replayed = True

    def reset(self, seed: int | None = None) -> None:
        self._start = self.wrapping.get_state() | {"seed": seed}
        self._actions: list[Any] = []
        self.length, self._return, last_info, self._last_info = 0, 0.0, self._last_info, None
        self.ob = self._checked(self.wrapping.restart(seed, last_info), None)

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool]:
        """The next observation, the reward, whether nothing follows, and whether the episode has ended."""
        if self.length < MAX_REPLAYED_STEPS:
            self._actions.append(action.copy() if isinstance(action, np.ndarray) else action)  # a task may change it
        result = self.env.step(action)
        ob, reward, terminated, truncated, self.info = result if len(result) == 5 else five_values(result)
        self.length += 1
        self.ob = self._checked(ob, action)
        reward = float(reward) if isinstance(reward, float) else float(np.asarray(reward).item())
        if not abs(reward) < LARGEST:
            raise not_finite("a reward", reward, f"at step {self.length} of an episode", action)
        self._return += reward
        if not (terminated or truncated):
            return self.ob, reward, False, False
        self._finished.append(Finished.now(self.length, self._return, self.info))
        self._last_info = self._finished[-1].info
        return self.ob, reward, bool(terminated) or not self._bootstrap, True

    def take_finished(self) -> list[Finished]:
        """The episodes that ended since the last call."""
        finished, self._finished = self._finished, []
        return finished

    def get_state(self) -> dict[str, Any]:
        episode = {"actions": np.array(self._actions), "length": self.length, "return": self._return, "ob": self.ob}
        return {"start": self._start, **self.wrapping.get_state(), **episode}

    def set_state(self, state: dict[str, Any]) -> None:
        """Get back into the saved episode by repeating its reset and its actions, or else start a new one."""
        self.replayed = state["length"] <= MAX_REPLAYED_STEPS and self._replay(state)
        self.wrapping.set_state(state)
        if not self.replayed:
            self._finished, self._last_info = [], None
            self.reset()

    def _replay(self, state: dict[str, Any]) -> bool:
        self.wrapping.set_state(state["start"])
        self.reset(state["start"]["seed"])
        if any(self.step(action)[3] for action in state["actions"]):
            return False
        return np.array_equal(self.ob, state["ob"]) and self._return == state["return"]

    def _checked(self, observation: Any, action: Any) -> np.ndarray:
        flat = self._codec.flatten_one(observation)
        if not flat.dot(flat) < _LARGEST_SQUARE:
            raise not_finite("an observation", flat, f"at step {self.length} of an episode", action)
        return flat


def not_finite(what: str, values: Any, where: str, action: Any) -> TrainingError:
    if action is not None and not np.isfinite(action).all():
        return TrainingError("Training diverged: the policy's action is no longer finite. Try a smaller step size.")
    culprit = next((value for value in np.ravel(values) if not abs(value) < LARGEST), np.max(np.abs(values)))
    return TrainingError(f"The environment returned {what} of {culprit} {where}.")
