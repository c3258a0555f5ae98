"""The fork's PPO: the clip range follows the schedule, and a time limit is an ending."""

from collections.abc import Callable
from typing import Any

from baselines_bnn.envs.types import Env
from baselines_bnn.fork2017.ppo1.arguments import translate
from baselines_bnn.ppo1 import pposgd_simple as current
from baselines_bnn.ppo1.pposgd_simple import add_vtarg_and_adv, flatten_lists, traj_segment_generator
from baselines_bnn.storage.user_code import Builder

__all__ = ["add_vtarg_and_adv", "flatten_lists", "learn", "traj_segment_generator"]


def learn(
    env: Env,
    policy_func: Builder,
    *,
    timesteps_per_batch: int,
    clip_param: float,
    entcoeff: float,
    optim_epochs: int,
    optim_stepsize: float,
    optim_batchsize: int | None,
    gamma: float,
    lam: float,
    max_timesteps: float = 0,
    max_episodes: int = 0,
    max_iters: int = 0,
    max_seconds: float = 0,
    callback: Callable[..., object] | None = None,
    adam_epsilon: float = 1e-5,
    dropout_on_V: bool,
    dropout_tau_V: float = 0.05,
    lengthscale_V: float = 0.0015,
    schedule: str = "constant",
    override_reg: float | None = None,
) -> Any:
    pi, shared = translate(dict(locals()))
    return current.learn(
        policy_fn=lambda *_: pi,
        timesteps_per_actorbatch=timesteps_per_batch,
        clip_param=clip_param,
        anneal_clip=True,
        entcoeff=entcoeff,
        optim_epochs=optim_epochs,
        optim_stepsize=optim_stepsize,
        optim_batchsize=optim_batchsize,
        max_timesteps=max_timesteps,
        max_seconds=max_seconds,
        adam_epsilon=adam_epsilon,
        schedule=schedule,
        **shared,
    )
