"""The fork's TRPO script, with its flags and its settings."""

from functools import partial
from typing import Any

from baselines_bnn.cli.failures import run_script
from baselines_bnn.envs.types import Env
from baselines_bnn.fork2017.ppo1.script import main_on_policy, train_on_policy


def _learn(env: Env, policy_func: Any, stepsize: float, **keywords: Any) -> Any:
    from baselines_bnn.fork2017.trpo_mpi.trpo_mpi import learn

    return learn(
        env, policy_func, timesteps_per_batch=1024, max_kl=0.01, cg_iters=10, cg_damping=0.1, gamma=0.99, lam=0.98,
        vf_iters=5, vf_stepsize=stepsize, **keywords,
    )  # fmt: skip


train = partial(train_on_policy, _learn)
main = partial(main_on_policy, train)

if __name__ == "__main__":
    run_script(main)
