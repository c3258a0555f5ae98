"""Imports of baselines' modules that have no counterpart here fail with what to use instead."""

import sys
from typing import Any

_ADVICE = {
    "ppo2 a2c acer acktr deepq gail her": "the algorithms here are ppo1, trpo_mpi and ddpg",
    "ppo1.cnn_policy": "pass MlpPolicy a Keras builder as network=",
    "trpo_mpi.mlp_policy_trpo": "use ppo1.mlp_policy.MlpPolicy",
    "common.atari_wrappers common.retro_wrappers": "use gymnasium.wrappers",
    "common.vec_env.subproc_vec_env common.vec_env.shmem_vec_env": "use DummyVecEnv, and mpirun for more cores",
    "ddpg.ddpg ddpg.util": "use ddpg.training.train, or baselines_bnn.ddpg.ddpg_learner.DDPG",
}


class _Finder:
    """Asked last, so only about modules that do not exist."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> None:
        if name.startswith("baselines_bnn."):
            module = name.removeprefix("baselines_bnn.").removeprefix("fork2017.")
            for modules, advice in _ADVICE.items():
                if module in modules.split():
                    raise ImportError(f"{name} is not ported: {advice}.", name=name)


def install() -> None:
    sys.meta_path.append(_Finder())
