"""Old Gym's `register` and `make`, on Gymnasium's registry."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import gymnasium
from gymnasium.envs.registration import load_env_creator

from baselines_bnn.console.messages import notice
from baselines_bnn.envs.protocols import EitherWrapper
from baselines_bnn.envs.tasks import make_task, resolve_task
from baselines_bnn.errors import NotPortedError, UsageError
from baselines_bnn.fields import Flags
from baselines_bnn.legacy.gym_core import FromGymnasium
from baselines_bnn.legacy.gym_wrappers import TimeLimit

LIMIT_TAG = "wrapper_config.TimeLimit.max_episode_steps"


class _Creator:
    """An old task's entry point. Gymnasium itself, which calls it, accepts only its own Env."""

    def __init__(self, entry_point: Any) -> None:
        self.entry_point = entry_point
        self.__module__ = entry_point.partition(":")[0] if isinstance(entry_point, str) else entry_point.__module__

    def old(self, **keywords: object) -> Any:
        entry_point = self.entry_point
        return (load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point)(**keywords)

    def __call__(self, **keywords: object) -> Any:
        return EitherWrapper(self.old(**keywords))

    def __reduce__(self) -> Any:
        in_main = self.__module__ == "__main__" and isinstance(self.entry_point, str)  # which a worker lacks
        return _Creator, (load_env_creator(self.entry_point) if in_main else self.entry_point,)


def register(
    id: str,
    entry_point: Any = None,
    reward_threshold: float | None = None,
    kwargs: Flags | None = None,
    tags: Flags | None = None,
    max_episode_steps: int | None = None,
    timestep_limit: int | None = None,
    max_episode_seconds: float | None = None,
    nondeterministic: bool = False,
    trials: int = 100,
    local_only: bool = False,
) -> None:
    if max_episode_seconds:
        raise NotPortedError("max_episode_seconds is not ported: give max_episode_steps.")
    limit = max_episode_steps or timestep_limit or (tags or {}).get(LIMIT_TAG)
    gymnasium.register(id, _Creator(entry_point), reward_threshold, nondeterministic, limit, kwargs=kwargs or {})


class _Unregistered(UsageError, gymnasium.error.UnregisteredEnv):
    """Scripts catch it as gym.error.Error."""


def _resolve(id: str) -> tuple[str, str | None]:
    try:
        return resolve_task(id)
    except UsageError as error:
        raise _Unregistered(str(error)) from error


def spec(id: str) -> Any:
    return gymnasium.spec(_resolve(id)[0].rpartition(":")[2])


def make(id: str, **keywords: Any) -> Any:
    found, substitute = _resolve(id)
    notice(*filter(None, [substitute]))
    described = spec(found)
    limit = keywords.pop("max_episode_steps", described.max_episode_steps)
    if isinstance(described.entry_point, _Creator):
        keywords = deepcopy(described.kwargs) | keywords
        env = described.entry_point.old(**keywords)
        getattr(env, "unwrapped", env).spec = replace(described, kwargs=keywords)
    else:
        env = FromGymnasium(make_task(found, max_episode_steps=-1, **keywords))
        env.spec = replace(env.spec, max_episode_steps=limit)
    return TimeLimit(env, limit) if limit else env
