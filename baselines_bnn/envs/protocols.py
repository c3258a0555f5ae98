"""Gymnasium's environment protocol and old gym's (`seed`, a bare observation from `reset`, four values from `step`)."""

import inspect
from typing import Any

import gymnasium
import numpy as np


def reset(env: Any, seed: int | None = None, **kwargs: Any) -> Any:
    """Reset in either protocol, and give what the environment gave."""
    if seed is not None:
        if callable(getattr(env, "seed", None)):
            env.seed(seed)
        elif {"seed", "kwargs"} & set(inspect.signature(getattr(env, "unwrapped", env).reset).parameters):
            kwargs["seed"] = seed
    return env.reset(**kwargs)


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
    truncated = bool(done and info.get("TimeLimit.truncated"))
    return observation, reward, done and not truncated, truncated, info


def four_values(result: tuple[Any, ...]) -> tuple[Any, Any, bool, dict[str, Any]]:
    """The result of either `step` as (observation, reward, done, info)."""
    observation, reward, terminated, truncated, info = five_values(result)
    if truncated:
        info = {**info, "TimeLimit.truncated": not terminated}
    return observation, reward, bool(terminated or truncated), info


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

    def render(self, *args: Any, **kwargs: Any) -> Any:
        return self.env.render(*args, **kwargs)

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()


class OldProtocol(EitherWrapper):
    """Any environment in old gym's protocol, with actions clipped to the bounds and rewards scaled."""

    def __init__(self, env: Any, reward_scale: float = 1.0) -> None:
        super().__init__(env)
        self._reward_scale = reward_scale

    def reset(self, **kwargs: Any) -> Any:
        return observation_of(self.env, super().reset(**kwargs))

    def step(self, action: Any) -> Any:
        if isinstance(self.action_space, gymnasium.spaces.Box):
            action = np.clip(action, self.action_space.low, self.action_space.high)
        observation, reward, done, info = four_values(self.env.step(action))
        return observation, reward * self._reward_scale, done, info
