"""Gymnasium's environment protocol and old gym's (`seed`, a bare observation from `reset`, four values from `step`)."""

import inspect
from typing import Any, SupportsIndex

import gymnasium
import numpy as np

from baselines_bnn.envs.types import Info

MONITOR_KEY = "monitor_episode"  # where a Monitor puts its totals in `info` if another wrapper claims "episode"


class EndingInfo(Info):
    """The info that our VecEnvs give at an ending. It looks like the task's own, and carries the last observation."""

    def __init__(self, info: Info, observation: object) -> None:
        super().__init__(info)
        self.observation = observation


def last_observation(info: Info | None) -> Any:
    """Of the episode that a VecEnv has just ended, or None. Other libraries' VecEnvs put it into the info."""
    return info.observation if isinstance(info, EndingInfo) else (info or {}).get("terminal_observation")


class _OldArray(np.ndarray):
    """Before NumPy 2.4, float() and int() took any array of one element, and old scripts rely on that."""

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __array_wrap__(self, array: np.ndarray, context: object = None, return_scalar: bool = False) -> Any:
        return array[()] if array.ndim == 0 else as_in_old_numpy(array)

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return np.asarray(self).__reduce_ex__(protocol)  # so that a script's pickles open without this package


def as_in_old_numpy(array: np.ndarray) -> np.ndarray:
    """For what old code is given: if the array or each of its rows has one element, float() takes it."""
    return array.view(_OldArray) if array.ndim and array.size == len(array) else array


def reset(env: Any, seed: int | None = None, **kwargs: Any) -> Any:
    """Reset in either protocol, and give what the environment gave. Whatever can take `seed=` gets it."""
    if seed is None:
        return env.reset(**kwargs)
    has_method = callable(getattr(env, "seed", None))
    if _takes_seed(env, has_method):
        result = env.reset(seed=seed, **kwargs)
        # A bare observation shows an old environment, whose **kwargs may have swallowed the seed.
        if not has_method or isinstance(env, EitherWrapper) or observation_of(env, result) is not result:
            return result
    if has_method:
        env.seed(seed)
    elif isinstance(env, gymnasium.Wrapper):  # it passes no seed on
        reset(env.env, seed)
    return env.reset(**kwargs)


def _takes_seed(env: Any, has_method: bool) -> bool:
    parameters = inspect.signature(env.reset).parameters
    if "seed" not in parameters and not any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
        return False
    if isinstance(env, gymnasium.Wrapper):
        return isinstance(env, EitherWrapper) or _takes_seed(env.env, has_method)
    if isinstance(env, gymnasium.Env) or "seed" in parameters:
        return True
    inner = getattr(env, "unwrapped", env)
    return not has_method and (inner is env or _takes_seed(inner, False))


def observation_of(env: Any, result: Any) -> Any:
    """The observation in the result of either `reset`."""
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        return result
    parts: Any = getattr(env.observation_space, "spaces", ())
    ends_in_dict = isinstance(parts, tuple) and len(parts) == 2 and hasattr(parts[1], "spaces")
    return result if ends_in_dict and set(result[1]) == set(parts[1].spaces) else result[0]


def five_values(result: tuple[Any, ...]) -> tuple[Any, ...]:
    """The result of either `step` as (observation, reward, terminated, truncated, info)."""
    if len(result) == 5:
        return result
    observation, reward, done, info = result
    info = {} if info is None else info  # baselines' loops never looked at it
    truncated = bool(done and info.get("TimeLimit.truncated"))
    return observation, reward, done and not truncated, truncated, info


def four_values(result: tuple[Any, ...]) -> tuple[Any, Any, bool, dict[str, Any]]:
    """The result of either `step` as (observation, reward, done, info)."""
    observation, reward, terminated, truncated, info = five_values(result)
    if truncated:
        info = {**info, "TimeLimit.truncated": not terminated}
    return observation, reward, bool(terminated or truncated), info


def cut_short(result: tuple[Any, ...]) -> tuple[Any, ...]:
    """The result of either `step`, in its own protocol, at a time limit."""
    observation, reward, terminated, _, info = five_values(result)
    cut = observation, reward, terminated, True, info
    return cut if len(result) == 5 else four_values(cut)


def render(env: Any, mode: str) -> Any:
    """An environment of old gym is told its mode at each call, and one of Gymnasium when it is made."""
    takes_mode = "mode" in inspect.signature(getattr(env, "unwrapped", env).render).parameters
    return env.render(mode=mode) if takes_mode else env.render()


class EitherWrapper(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Wraps an environment of either protocol, keeps that protocol, and gives it `seed`."""

    def __init__(self, env: Any) -> None:
        super().__init__(gymnasium.Env())  # Gymnasium refuses what is not its own Env
        self.env = env
        self._next_seed: int | None = None

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "env":
            raise AttributeError(name)
        return getattr(self.env, name)

    @property
    def spec(self) -> Any:  # type: ignore[override]
        return getattr(self.env, "spec", None)

    @property
    def unwrapped(self) -> Any:
        return getattr(self.env, "unwrapped", self.env)

    def seed(self, seed: int | None = None) -> list[int | None]:
        """Seed the next reset."""
        self._next_seed = None if seed is None else int(seed)
        return [seed]

    def reset(self, *, seed: int | None = None, **kwargs: Any) -> Any:
        seed, self._next_seed = self._next_seed if seed is None else seed, None
        if kwargs.get("options") is None:  # Gymnasium's wrappers always pass it, and old environments do not take it
            kwargs.pop("options", None)
        return reset(self.env, seed, **kwargs)

    def expect_reset(self, info: dict[str, Any] | None) -> None:
        """From outside: the episode has ended with this `info`, or with None, is given up."""

    def yield_key(self, key: str) -> None:
        """From outside: another wrapper will put `key` into `info`, and would fail if it were there."""

    def render(self, *args: Any, **kwargs: Any) -> Any:
        return self.env.render(*args, **kwargs)

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()


class OldProtocol(EitherWrapper):
    """Any environment in old Gym's protocol."""

    def reset(self, **kwargs: Any) -> Any:
        return observation_of(self.env, super().reset(**kwargs))

    def step(self, action: Any) -> Any:
        return four_values(self.env.step(action))


class NewProtocol(EitherWrapper):
    """Any environment in Gymnasium's protocol."""

    def reset(self, **kwargs: Any) -> Any:
        result = super().reset(**kwargs)
        return (result, {}) if observation_of(self.env, result) is result else result

    def step(self, action: Any) -> Any:
        return five_values(self.env.step(action))


def bridge(env: Any) -> Any:
    """Gymnasium's own wrappers unpack five values, so give them those wherever old gym's protocol may lie inside."""
    inner = vars(env).get("env") if isinstance(env, gymnasium.Wrapper) else None
    if inner is not None:
        step = type(env).step
        passes_through = step in (gymnasium.Wrapper.step, gymnasium.ActionWrapper.step)
        if step.__module__.startswith("gymnasium.") and not passes_through and _may_be_old(inner):
            env.env = NewProtocol(inner)
        bridge(inner)
    return env


def _may_be_old(env: Any) -> bool:
    if isinstance(env, gymnasium.Wrapper):
        return isinstance(env, OldProtocol) or (not isinstance(env, NewProtocol) and _may_be_old(env.env))
    return not (isinstance(env, gymnasium.Env) and "seed" in inspect.signature(env.reset).parameters)
