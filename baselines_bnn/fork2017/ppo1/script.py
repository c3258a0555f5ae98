"""What the fork's PPO and TRPO scripts have in common."""

import argparse
from functools import partial
from typing import Any

from baselines_bnn.cli.flags import whole_number
from baselines_bnn.common.misc_util import set_global_seeds
from baselines_bnn.console.messages import notice
from baselines_bnn.fields import SEED, check
from baselines_bnn.fork2017 import logger
from baselines_bnn.fork2017.scripts import monitored, save
from baselines_bnn.storage.user_code import Builder


def train_on_policy(
    learn: Builder,
    env_id: str,
    num_timesteps: float,
    seed: int,
    dropout_on_V: bool,
    dropout_tau_v: float,
    lengthscale_V: float,
    V_keep_prob: float,
    mc_samples: int,
    override_reg: float | None,
    optim_stepsize: float,
    vf_hid_size: int,
    activation_vf: str | Builder,
    sample_dropout: bool,
) -> Any:
    """`learn(env, policy_func, stepsize, ...)` holds the algorithm's fixed settings."""
    check("seed", seed, SEED)
    with monitored(env_id, "monitor.json", seed) as env:
        from baselines_bnn.fork2017.ppo1.mlp_policy import MlpPolicy

        set_global_seeds(seed)
        policy_func = partial(
            MlpPolicy, hid_size_V=vf_hid_size, hid_size_actor=64, num_hid_layers=2, V_keep_prob=V_keep_prob,
            mc_samples=mc_samples, layer_norm=False, activation_critic=activation_vf, activation_actor="relu",
            dropout_on_V=dropout_on_V, sample_dropout=sample_dropout,
        )  # fmt: skip
        return learn(
            env, policy_func, optim_stepsize, max_timesteps=num_timesteps, dropout_on_V=dropout_on_V,
            dropout_tau_V=dropout_tau_v, lengthscale_V=lengthscale_V, override_reg=override_reg,
        )  # fmt: skip


def main_on_policy(train: Builder) -> None:
    parser = argparse.ArgumentParser(formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--env", default="Hopper-v1", help="the task")
    parser.add_argument("--log_dir", default="./logs/", help="folder for the logs and the model")
    parser.add_argument("--seed", type=int, default=0, help="each rank derives its own")
    parser.add_argument("--num_timesteps", type=whole_number, default=2_000_000, help="over all ranks")
    parser.add_argument("--mc_samples", type=int, default=50, help="K, the number of dropout passes")
    parser.add_argument("--dropout_on_v", action="store_true", help="use the α-BNN critic")
    parser.add_argument("--dropout_tau_V", type=float, default=0.05, help="precision τ")
    parser.add_argument("--keep_prob_V", type=float, default=0.95, help="keep probability, and the L2 coefficient")
    parser.add_argument("--lengthscale_V", type=float, help="no effect")
    parser.add_argument("--optim_stepsize", type=float, default=3e-4, help="PPO's step size, or TRPO's for the critic")
    parser.add_argument("--value_func_size", type=int, default=64, help="width of the critic's layers")
    parser.add_argument("--activation_vf", default="tanh", choices=("tanh", "relu", "leaky_relu"), help="the critic's")
    parser.add_argument("--override_reg", type=float, help="any value turns L2 on without dropout")
    parser.add_argument("--sample_dropout", action="store_true", help="one sampled pass in place of the mean")
    args = parser.parse_args()
    if args.lengthscale_V is not None:
        notice("--lengthscale_V has no effect, as in 2017.")
    if args.override_reg is not None:
        notice(
            "--override_reg turns L2 on, but its number has no effect, as in 2017: the coefficient is --keep_prob_V."
        )
    if args.sample_dropout and not args.dropout_on_v:
        notice("--sample_dropout has no effect without --dropout_on_v.")
    logger.configure(args.log_dir)
    agent = train(
        args.env, args.num_timesteps, args.seed, args.dropout_on_v, args.dropout_tau_V, args.lengthscale_V or 1e-3,
        args.keep_prob_V, args.mc_samples, args.override_reg, args.optim_stepsize, args.value_func_size,
        args.activation_vf, args.sample_dropout,
    )  # fmt: skip
    save(agent)
