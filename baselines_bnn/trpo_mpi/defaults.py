"""Keywords for `trpo_mpi.learn`: the paper's, and baselines'."""

from dataclasses import dataclass
from typing import ClassVar

from baselines_bnn.common.models import cnn_small, mlp
from baselines_bnn.fields import COUNT, FINITE, NOT_NEGATIVE, POSITIVE, UNIT, WHOLE, Flags, Switch, setting
from baselines_bnn.storage.user_code import Builder
from baselines_bnn.training.settings import LEARNING_RATE, OnPolicySettings, require_within

__all__ = ["atari", "mujoco", "paper"]

_SECOND_PASS = Switch("--vf_iters above 1", lambda s: s.vf_iters > 1)


@dataclass(frozen=True, kw_only=True)
class Settings(OnPolicySettings):
    algorithm: ClassVar[str] = "trpo"
    module: ClassVar[str] = "baselines_bnn.trpo_mpi.trpo_mpi"
    log_key: ClassVar[str] = "meankl"
    paper_options: ClassVar[dict[str, Flags]] = {
        "hopper": {"keep_prob": 0.995, "alpha": 1.0},
        "halfcheetah": {"keep_prob": 0.95},
        "walker2d": {"keep_prob": 0.99},
        "": {"keep_prob": 0.99},
    }
    tuned: ClassVar[Flags] = {
        "unit_free": True, "normalize_returns": True, "num_hidden": 128, "activation": "tanh", "layer_norm": True,
        "gamma": 0.995, "lam": 0.9, "initial_logstd": -1.0, "timesteps_per_batch": 8192,
        "max_kl": 0.06, "schedule_end": 0.0, "hold_when_solved": True, "vf_batch_size": 512, "vf_stepsize": 1e-3,
        "recompute_advantages": True, "local_sgd": True,
    }  # fmt: skip
    tuned_few_actions: ClassVar[Flags] = {
        "gamma": 0.99, "lam": 0.95, "initial_logstd": -0.4, "sticky_steps": 20_000, "timesteps_per_batch": 4096,
        "max_kl": 0.015, "vf_batch_size": 128,
    }  # fmt: skip
    tuned_images: ClassVar[Flags] = {
        "cnn_size": "small", "initializer": "orthogonal", "gamma": 0.99, "lam": 0.95, "initial_logstd": -0.4,
        "timesteps_per_batch": 1024, "max_kl": 0.02, "vf_iters": 3, "vf_batch_size": 128, "vf_stepsize": 3e-4,
        "recompute_advantages": False, "eval_episodes": 1,
    }  # fmt: skip
    sizes: ClassVar[tuple[str, str]] = ("timesteps_per_batch", "vf_batch_size")

    timesteps_per_batch: int = setting(1024, "steps per rank and update", COUNT)
    max_kl: float = setting(0.01, "size of the trust region", POSITIVE)
    cg_iters: int = setting(10, "conjugate-gradient steps", COUNT)
    cg_damping: float = setting(0.1, "added to the Fisher matrix's diagonal", NOT_NEGATIVE)
    fisher_stride: int = setting(5, "estimate the Fisher matrix on every N-th step", COUNT)
    schedule_end: float = setting(1.0, "max_kl falls linearly to this share of its start", UNIT)
    hold_when_solved: bool = setting(False, "keep the policy after a batch with equal, good rewards and no failure")
    ent_coef: float = setting(0.0, "weight of the entropy bonus", FINITE)
    vf_iters: int = setting(5, "passes of the critic over each batch", WHOLE)
    vf_stepsize: float = setting(3e-4, "the critic's learning rate", NOT_NEGATIVE, aliases=LEARNING_RATE)
    vf_batch_size: int = setting(64, "the critic's minibatch size", COUNT)
    recompute_advantages: bool = setting(False, "compute the targets again before each pass", None, _SECOND_PASS)
    normalize_observations: bool = setting(True, "standardise observations by running statistics")

    @staticmethod
    def check_together(values: object) -> None:
        for name in ("vf_batch_size", "num_env"):
            require_within(values, name, "timesteps_per_batch")

    @property
    def steps_per_iteration(self) -> int:
        return self.timesteps_per_batch

    def learn_keywords(self, builder: Builder | None = None) -> Flags:
        actor, critic = self.layers(False, self.actor_widths), self.layers(self.layer_norm, self.critic_widths)
        return {
            "network": actor,
            **({} if critic == actor else {"value_network": critic}),
            **super().learn_keywords(builder),
        }

    def _minibatches(self) -> tuple[int, int]:
        return self.vf_batch_size, self.vf_iters * (self.timesteps_per_batch // self.vf_batch_size)


def paper(task: str, **changes: object) -> Flags:
    """What run_trpo.py --preset paper runs on `task`. `changes` are that script's flags, such as critic="l2"."""
    return Settings.paper(task, changes)


def mujoco() -> Flags:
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


def atari() -> Flags:
    """baselines' settings for Atari games."""
    sizes = {"timesteps_per_batch": 512, "max_kl": 0.001, "cg_iters": 10, "cg_damping": 1e-3, "vf_iters": 3}
    return {"network": cnn_small(), "gamma": 0.98, "lam": 1.0, "vf_stepsize": 1e-4, **sizes}
