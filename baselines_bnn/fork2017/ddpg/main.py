"""The fork's DDPG script, with its flags and its settings."""

import argparse
import math
from contextlib import ExitStack
from typing import Any

from baselines_bnn.cli.failures import run_script
from baselines_bnn.cli.flags import whole_number
from baselines_bnn.common.misc_util import boolean_flag, set_global_seeds
from baselines_bnn.console.messages import notice
from baselines_bnn.ddpg import noise
from baselines_bnn.ddpg.defaults import Settings
from baselines_bnn.ddpg.memory import Memory
from baselines_bnn.envs import video
from baselines_bnn.fields import Flags, check_arguments
from baselines_bnn.fork2017 import logger, scripts
from baselines_bnn.system import mpi
from baselines_bnn.system.launcher import launcher_rank

_IDLE = {"nb_eval_steps": 100, "critic_l2_reg": 1e-2}  # flags without effect, and their defaults


def run(
    env_id: str,
    seed: int,
    noise_type: str,
    layer_norm: bool,
    evaluation: bool,
    dropout_on_v: bool | None,
    dropout_tau_V: float,
    mc_samples: int,
    override_reg: float | None,
    log_dir: str,
    num_timesteps: int | None = None,
    **kwargs: Any,
) -> Any:
    check_arguments(Settings, {"seed": seed, "num_timesteps": num_timesteps, **kwargs})
    if num_timesteps:
        epoch = kwargs["nb_epoch_cycles"] * kwargs["nb_rollout_steps"] * mpi.world().size
        kwargs["nb_epochs"] = math.ceil(num_timesteps / epoch)
    if kwargs["render"] or kwargs["render_eval"]:
        video.prepare_rendering(window=True)
    logger.configure(log_dir)
    with ExitStack() as cleanup:
        env = cleanup.enter_context(scripts.monitored(env_id, str(launcher_rank()), seed, kwargs["render"]))
        eval_env = None
        if evaluation and launcher_rank() == 0:
            eval_env = cleanup.enter_context(scripts.monitored(env_id, "gym_eval", seed, kwargs["render_eval"]))
        from baselines_bnn.fork2017.ddpg import models, training

        set_global_seeds(seed)
        nb_actions = math.prod(env.action_space.shape)
        param_noise, action_noise = noise.parse_noise_type(noise_type, nb_actions)
        agent = training.train(
            env=env,
            eval_env=eval_env,
            param_noise=param_noise,
            action_noise=action_noise,
            actor=models.Actor(nb_actions, layer_norm=layer_norm),
            critic=models.Critic(layer_norm=layer_norm, mc_samples=mc_samples, dropout_on_v=dropout_on_v),
            memory=Memory(1_000_000, env.action_space.shape, env.observation_space.shape),
            dropout_on_v=dropout_on_v,
            dropout_tau_V=dropout_tau_V,
            override_reg=override_reg,
            **kwargs,
        )
    scripts.save(agent)
    return agent


def parse_args() -> Flags:
    parser = argparse.ArgumentParser(formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    for flag, kind, default, text in (
        ("env-id", str, "HalfCheetah-v1", "the task"),
        ("noise-type", str, "adaptive-param_0.2", "none, adaptive-param_S, normal_S or ou_S"),
        ("log_dir", str, "./logs/", "folder for the logs and the model"),
        ("seed", int, 0, "each rank derives its own"),
        ("num_timesteps", whole_number, None, "steps over all ranks; replaces --nb-epochs"),
        ("batch-size", int, 64, "minibatch size"),
        ("nb-epochs", int, 500, "rows of the log"),
        ("nb-epoch-cycles", int, 20, "cycles per epoch"),
        ("nb-train-steps", int, 50, "gradient steps per cycle"),
        ("nb-rollout-steps", int, 100, "environment steps per cycle"),
        ("nb-eval-steps", int, None, "no effect"),
        ("mc_samples", int, 10, "K, the number of dropout passes"),
        ("actor-lr", float, 1e-4, "the actor's step size"),
        ("critic-lr", float, 1e-3, "the critic's step size"),
        ("gamma", float, 0.99, "discount"),
        ("reward-scale", float, 1.0, "factor on the rewards that the critic learns"),
        ("clip-norm", float, None, "limit on each variable's gradient"),
        ("critic-l2-reg", float, None, "no effect; see --override_reg"),
        ("dropout_tau_V", float, 0.85, "precision τ"),
        ("override_reg", float, None, "the L2 coefficient; with dropout, any value turns on a fading one"),
    ):
        parser.add_argument(f"--{flag}", type=kind, default=default, help=text)
    for flag in ("normalize-observations", "evaluation"):
        boolean_flag(parser, flag, default=True)
    for flag in ("render", "render-eval", "layer-norm", "normalize-returns", "popart"):
        boolean_flag(parser, flag)
    parser.add_argument("--dropout_on_v", action="store_true", default=None, help="use the α-BNN critic")
    args = vars(parser.parse_args())
    for name, default in _IDLE.items():
        if args[name] is None:
            args[name] = default
        else:
            notice(f"--{name.replace('_', '-')} has no effect, as in 2017.")
    return args


if __name__ == "__main__":
    run_script(lambda: run(**parse_args()))
