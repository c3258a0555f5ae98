"""PPO's and TRPO's `learn` as they were called until mid-2018."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from baselines_bnn.common.policies import PolicyWithValue
from baselines_bnn.envs.copies import spaces_of
from baselines_bnn.envs.types import Env, Space
from baselines_bnn.errors import NotPortedError, UsageError
from baselines_bnn.fields import Flags
from baselines_bnn.storage.user_code import Builder
from baselines_bnn.training.loop import start

_Learn = TypeVar("_Learn", bound=Callable[..., Any])


def make_policy(policy_fn: Builder, ob_space: Space, ac_space: Space) -> PolicyWithValue:
    pi = policy_fn("pi", ob_space, ac_space)
    if not isinstance(pi, PolicyWithValue):
        raise NotPortedError("policy_fn must return an MlpPolicy; give it a network of your own with network=.")
    return pi


def ppo(learn: _Learn) -> _Learn:
    @functools.wraps(learn)
    def either(*args: Any, **keywords: object) -> object:
        return learn(
            *args, **_renamed(keywords, timesteps_per_batch="timesteps_per_actorbatch", policy_func="policy_fn")
        )

    return cast(_Learn, either)


def trpo(learn: _Learn) -> _Learn:
    def older(env: Env, policy_fn: Builder, **keywords: Any) -> Any:
        if not any(keywords.get(limit) for limit in ("total_timesteps", "max_episodes", "max_iters")):
            raise UsageError("Give one of max_timesteps, max_episodes and max_iters.")
        start(keywords.get("comm"), keywords.get("seed"))
        pi = make_policy(policy_fn, *spaces_of(env))
        return learn(network=pi, env=env, **{"total_timesteps": 0} | keywords)

    @functools.wraps(learn)
    def either(*args: Any, **keywords: object) -> object:
        if not (args or keywords.keys() & {"policy_fn", "policy_func"}):
            return learn(**keywords)
        return older(
            *args, **_renamed(keywords, max_timesteps="total_timesteps", entcoeff="ent_coef", policy_func="policy_fn")
        )

    return cast(_Learn, either)


def _renamed(keywords: Flags, **new_names: str) -> Flags:
    """A callback finds the old names among its locals too."""
    old = {name: value for name, value in keywords.items() if name in new_names}
    for name in old:
        if new_names[name] in keywords:
            raise UsageError(f"{name} is the older name of {new_names[name]}: give one of them.")
    renamed = {new_names.get(name, name): value for name, value in keywords.items()}
    if old and (callback := keywords.get("callback")):
        renamed["callback"] = lambda local_names, global_names: callback(local_names | old, global_names)
    return renamed
