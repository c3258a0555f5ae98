"""baselines' helpers for scripts. The environments that they make speak old gym's protocol, as those scripts expect."""

import argparse
import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import gymnasium

from baselines_bnn import logger
from baselines_bnn.bench.monitor import Monitor
from baselines_bnn.common.misc_util import set_global_seeds
from baselines_bnn.common.vec_env import DummyVecEnv
from baselines_bnn.common.wrappers import ClipActionsWrapper, RewardScaler
from baselines_bnn.console.messages import notice
from baselines_bnn.envs.protocols import EitherWrapper, NewProtocol, OldProtocol
from baselines_bnn.envs.tasks import make_task
from baselines_bnn.envs.types import Env
from baselines_bnn.errors import NotPortedError, UsageError
from baselines_bnn.system.launcher import launcher_rank

_RANK_STRIDE = 10_000  # between the ranks' environment seeds


def make_env(
    env_id: str,
    env_type: str | None,
    mpi_rank: int = 0,
    subrank: int = 0,
    seed: int | None = None,
    reward_scale: float = 1.0,
    gamestate: str | None = None,
    flatten_dict_observations: bool = True,
    wrapper_kwargs: dict[str, Any] | None = None,
    env_kwargs: dict[str, Any] | None = None,
    logger_dir: str | None = None,
    initializer: Callable[..., object] | None = None,
) -> EitherWrapper:
    if env_type in ("atari", "retro") or gamestate:
        raise NotPortedError("Atari and Retro wrappers are not ported: wrap the game yourself, and pass it to learn.")
    if wrapper_kwargs and not (mpi_rank or subrank):
        notice("wrapper_kwargs has no effect outside Atari and Retro, as in baselines.")
    if initializer:
        initializer(mpi_rank=mpi_rank, subrank=subrank)
    env = make_task(env_id, **env_kwargs or {})
    if flatten_dict_observations and isinstance(env.observation_space, gymnasium.spaces.Dict):
        env = gymnasium.wrappers.FlattenObservation(NewProtocol(env))
    monitor = _monitored(env, logger_dir, f"{mpi_rank}.{subrank}", None if seed is None else seed + subrank)
    is_box = isinstance(monitor.action_space, gymnasium.spaces.Box)
    return _scaled(ClipActionsWrapper(monitor) if is_box else monitor, reward_scale)


def make_vec_env(
    env_id: str,
    env_type: str | None,
    num_env: int,
    seed: int | None,
    wrapper_kwargs: dict[str, Any] | None = None,
    env_kwargs: dict[str, Any] | None = None,
    start_index: int = 0,
    reward_scale: float = 1.0,
    flatten_dict_observations: bool = True,
    gamestate: str | None = None,
    initializer: Callable[..., object] | None = None,
    force_dummy: bool = False,
) -> DummyVecEnv:
    """`num_env` monitored copies in this process, seeded with seed + 10000 · rank + copy."""
    rank = launcher_rank()
    make = partial(
        make_env, env_id, env_type, rank, seed=None if seed is None else seed + _RANK_STRIDE * rank,
        reward_scale=reward_scale, gamestate=gamestate, flatten_dict_observations=flatten_dict_observations,
        wrapper_kwargs=wrapper_kwargs, env_kwargs=env_kwargs, logger_dir=logger.get_dir(), initializer=initializer,
    )  # fmt: skip
    env = DummyVecEnv([partial(make, subrank=start_index + copy) for copy in range(num_env)])
    set_global_seeds(seed)
    return env


def make_mujoco_env(env_id: str, seed: int | None, reward_scale: float = 1.0) -> EitherWrapper:
    """One monitored environment. It and the global generators get seeds of this rank's own."""
    rank, env = launcher_rank(), make_task(env_id)
    set_global_seeds(seed)
    own_seed = None if seed is None else seed + _RANK_STRIDE * rank
    return _scaled(_monitored(env, logger.get_dir(), str(rank), own_seed), reward_scale)


def _monitored(env: Env, folder: str | None, name: str, seed: int | None) -> Monitor:
    """A monitor in old Gym's protocol. An environment that has that protocol already gets no other wrapper."""
    old = OldProtocol(env) if isinstance(env, gymnasium.Env) else env
    monitor = Monitor(old, folder and os.path.join(folder, f"{name}.{Monitor.EXT}"), allow_early_resets=True)
    monitor.seed(seed)
    return monitor


def _scaled(env: EitherWrapper, reward_scale: float) -> EitherWrapper:
    return env if reward_scale == 1 else RewardScaler(env, reward_scale)


def arg_parser() -> argparse.ArgumentParser:
    return argparse.ArgumentParser(formatter_class=argparse.ArgumentDefaultsHelpFormatter)


def common_arg_parser() -> argparse.ArgumentParser:
    parser = arg_parser()
    for flag, kind, default, text in (
        ("env", str, "Reacher-v2", "the task; module:Id imports the module first"),
        ("env_type", str, None, "which defaults to use; by default the task's family, such as mujoco"),
        ("seed", int, None, "for the environments and for learn"),
        ("alg", str, "ppo2", "trpo_mpi, ddpg or ppo1; baselines' default is not ported"),
        ("num_timesteps", float, 1e6, "environment steps over all ranks"),
        ("network", str, None, "a registered network's name"),
        ("gamestate", str, None, "not ported"),
        ("num_env", int, None, "copies of the environment per rank"),
        ("reward_scale", float, 1.0, "factor on rewards; the logs keep raw returns"),
        ("save_path", str, None, "file for the trained model"),
        ("save_video_interval", int, 0, "record a video every this many steps; 0 never"),
        ("save_video_length", int, 200, "steps per video"),
        ("log_path", str, None, "folder for the logs"),
    ):
        older = ["--num-timesteps"] if flag == "num_timesteps" else []
        parser.add_argument(f"--{flag}", *older, type=kind, default=default, help=text)
    parser.add_argument("--play", action="store_true", help="afterwards, show the agent until interrupted")
    return parser


mujoco_arg_parser = atari_arg_parser = common_arg_parser


def robotics_arg_parser() -> argparse.ArgumentParser:
    parser = arg_parser()
    parser.add_argument("--env", default="FetchReach-v0", help="the task")
    parser.add_argument("--seed", type=int, default=None, help="for the environment")
    parser.add_argument("--num-timesteps", type=int, default=1_000_000, help="environment steps over all ranks")
    return parser


def parse_unknown_args(args: Sequence[str]) -> dict[str, str]:
    """--key=value and --key value as a dict of strings."""
    parsed, remaining = {}, list(args)
    while remaining:
        flag, equals, value = remaining.pop(0).partition("=")
        if not flag.startswith("--"):
            raise UsageError(f"Expected a --flag, not {flag!r}.")
        if not equals and (not remaining or remaining[0].startswith("--")):
            raise UsageError(f"{flag} needs a value, as in {flag}=True.")
        parsed[flag[2:]] = value if equals else remaining.pop(0)
    return parsed
