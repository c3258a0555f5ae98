"""baselines' PPO script: a plain critic and its MuJoCo settings. run_scripts/run_ppo.py has the paper's."""

from typing import Any

from baselines_bnn import logger
from baselines_bnn.common.cmd_util import make_mujoco_env, mujoco_arg_parser
from baselines_bnn.console.messages import notice
from baselines_bnn.ppo1 import defaults
from baselines_bnn.system.launcher import launcher_rank


def train(env_id: str, num_timesteps: float, seed: int | None) -> Any:
    with make_mujoco_env(env_id, seed) as env:
        from baselines_bnn.ppo1 import mlp_policy, pposgd_simple

        return pposgd_simple.learn(env, mlp_policy.MlpPolicy, max_timesteps=num_timesteps, **defaults.mujoco())


def main() -> None:
    parser = mujoco_arg_parser()
    args = parser.parse_args()
    for name in sorted(vars(args).keys() - {"env", "num_timesteps", "seed", "log_path", "save_path"}):
        if getattr(args, name) != parser.get_default(name):
            notice(f"--{name} has no effect in this script; it needs python -m baselines_bnn.run --alg ppo1.")
    logger.configure(args.log_path)
    model = train(args.env, args.num_timesteps, args.seed)
    if args.save_path and not launcher_rank():
        model.save(args.save_path)


if __name__ == "__main__":
    from baselines_bnn.cli.failures import run_script

    run_script(main)
