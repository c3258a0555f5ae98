"""The fork's TRPO: it takes a policy factory, and a time limit is an ending."""

from collections.abc import Callable
from typing import Any

from baselines_bnn.envs.types import Env
from baselines_bnn.errors import UsageError
from baselines_bnn.fork2017.ppo1.arguments import translate
from baselines_bnn.storage.user_code import Builder
from baselines_bnn.trpo_mpi import trpo_mpi as current
from baselines_bnn.trpo_mpi.trpo_mpi import add_vtarg_and_adv, flatten_lists, traj_segment_generator

__all__ = ["add_vtarg_and_adv", "flatten_lists", "learn", "traj_segment_generator"]


def learn(
    env: Env,
    policy_func: Builder,
    *,
    timesteps_per_batch: int,
    max_kl: float,
    cg_iters: int,
    gamma: float,
    lam: float,
    entcoeff: float = 0.0,
    cg_damping: float = 1e-2,
    vf_stepsize: float = 3e-4,
    vf_iters: int = 3,
    max_timesteps: float = 0,
    max_episodes: int = 0,
    max_iters: int = 0,
    callback: Callable[..., object] | None = None,
    dropout_on_V: bool,
    dropout_tau_V: float = 0.05,
    lengthscale_V: float = 0.0015,
    override_reg: float | None = None,
) -> Any:
    if not (max_timesteps or max_episodes or max_iters):
        raise UsageError("Give one of max_timesteps, max_episodes and max_iters.")
    pi, shared = translate(dict(locals()))
    return current.learn(
        network=pi,
        total_timesteps=max_timesteps,
        timesteps_per_batch=timesteps_per_batch,
        max_kl=max_kl,
        cg_iters=cg_iters,
        ent_coef=entcoeff,
        cg_damping=cg_damping,
        vf_stepsize=vf_stepsize,
        vf_iters=vf_iters,
        **shared,
    )
