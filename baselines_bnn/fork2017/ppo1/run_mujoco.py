"""The fork's PPO script, with its flags and its settings."""

from functools import partial
from typing import Any

from baselines_bnn.cli.failures import run_script
from baselines_bnn.envs.types import Env
from baselines_bnn.fork2017.ppo1.script import main_on_policy, train_on_policy


def _learn(env: Env, policy_func: Any, stepsize: float, **keywords: Any) -> Any:
    from baselines_bnn.fork2017.ppo1.pposgd_simple import learn

    return learn(
        env, policy_func, timesteps_per_batch=2048, clip_param=0.2, entcoeff=0.0, optim_epochs=10,
        optim_stepsize=stepsize, optim_batchsize=64, gamma=0.995, lam=0.97, schedule="linear", **keywords,
    )  # fmt: skip


train = partial(train_on_policy, _learn)
main = partial(main_on_policy, train)

if __name__ == "__main__":
    run_script(main)
