"""Keywords for `trpo_mpi.learn`: the paper's, and baselines'."""

from dataclasses import dataclass
from typing import Any, ClassVar

from baselines_bnn.common.models import mlp
from baselines_bnn.training.settings import RunSettings, setting

__all__ = ["mujoco", "paper"]


@dataclass(frozen=True, kw_only=True)
class Settings(RunSettings):
    algorithm: ClassVar[str] = "trpo"
    _paper: ClassVar[dict[str, dict[str, Any]]] = {
        "hopper": {"keep_prob": 0.995, "alpha": 1.0},
        "halfcheetah": {"keep_prob": 0.95},
        "walker2d": {"keep_prob": 0.99},
        "": {"keep_prob": 0.99},
    }

    lam: float = setting(0.98, "λ of generalised advantage estimation")
    timesteps_per_batch: int = setting(1024, "steps per rank and update")
    max_kl: float = setting(0.01, "size of the trust region")
    cg_iters: int = setting(10, "conjugate-gradient steps")
    cg_damping: float = setting(0.1, "added to the Fisher matrix's diagonal")
    ent_coef: float = setting(0.0, "weight of the entropy bonus")
    vf_iters: int = setting(5, "passes of the critic over each batch")
    vf_stepsize: float = setting(3e-4, "the critic's Adam step size")
    vf_batch_size: int = setting(64, "the critic's minibatch size")
    normalize_observations: bool = setting(True, "standardise observations by running statistics")

    @property
    def steps_per_iteration(self) -> int:
        return self.timesteps_per_batch

    def learn_keywords(self) -> dict[str, Any]:
        critic = {"value_network": self.network(True)} if self.layer_norm else {}
        return {"network": self.network(False), **critic, **super().learn_keywords()}

    def learn(self, env: Any, **keywords: Any) -> Any:
        from baselines_bnn.trpo_mpi.trpo_mpi import learn

        return learn(env=env, total_timesteps=self.num_timesteps, seed=self.seed, **self.learn_keywords(), **keywords)

    def _minibatches(self) -> tuple[int, int]:
        return self.vf_batch_size, self.vf_iters * (self.timesteps_per_batch // self.vf_batch_size)


def paper(task: str, **changes: Any) -> dict[str, Any]:
    """What run_trpo.py runs on `task`. `changes` are that script's flags, such as critic="l2"."""
    return Settings(env=task, **changes).resolved().learn_keywords()


def mujoco() -> dict[str, Any]:
    """baselines' settings for MuJoCo tasks."""
    return {
        "network": mlp(num_hidden=32, num_layers=2),
        "timesteps_per_batch": 1024,
        "max_kl": 0.01,
        "cg_iters": 10,
        "cg_damping": 0.1,
        "gamma": 0.99,
        "lam": 0.98,
        "vf_iters": 5,
        "vf_stepsize": 1e-3,
        "normalize_observations": True,
    }
