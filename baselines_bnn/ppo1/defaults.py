"""Keywords for `pposgd_simple.learn`: the paper's, and baselines'."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

from baselines_bnn.fields import COUNT, FINITE, NOT_NEGATIVE, POSITIVE, UNIT, WHOLE, Flags, Switch, inherited, setting
from baselines_bnn.storage.user_code import Builder
from baselines_bnn.training.settings import LEARNING_RATE, OnPolicySettings, require_within

__all__ = ["mujoco", "paper"]


_SCHEDULE = Switch("--schedule linear", lambda s: s.schedule == "linear")
_SECOND_EPOCH = Switch("--optim_epochs above 1", lambda s: s.optim_epochs > 1)
_OF_THE_POLICY = ("alpha_bnn", "critic", "initializer", "initial_logstd", "exact_normalizer", "unit_free")


@dataclass(frozen=True, kw_only=True)
class Settings(OnPolicySettings):
    algorithm: ClassVar[str] = "ppo"
    module: ClassVar[str] = "baselines_bnn.ppo1.pposgd_simple"
    steps_keyword: ClassVar[str] = "max_timesteps"
    log_key: ClassVar[str] = "loss_pol_surr"
    paper_options: ClassVar[dict[str, Flags]] = {
        "hopper": {"keep_prob": 0.95, "mc_samples": 25},
        "halfcheetah": {"keep_prob": 0.75},
        "walker2d": {"keep_prob": 0.95, "mc_samples": 25},
        "": {"keep_prob": 0.95},
    }
    tuned: ClassVar[Flags] = {
        "unit_free": True, "normalize_returns": True, "num_hidden": 128, "activation": "tanh", "layer_norm": True,
        "gamma": 0.995, "lam": 0.9, "initial_logstd": -1.0, "timesteps_per_actorbatch": 2048,
        "optim_batchsize": 256, "optim_stepsize": 3e-4, "anneal_clip": False, "recompute_advantages": True,
        "local_sgd": True,
    }  # fmt: skip
    tuned_few_actions: ClassVar[Flags] = {
        "gamma": 0.99, "lam": 0.95, "initial_logstd": -0.4, "sticky_steps": 20_000, "optim_stepsize": 1e-3,
    }  # fmt: skip
    tuned_images: ClassVar[Flags] = {
        "cnn_size": "small", "initializer": "orthogonal", "gamma": 0.99, "lam": 0.95, "initial_logstd": -0.4,
        "timesteps_per_actorbatch": 1024, "optim_batchsize": 64, "optim_epochs": 3, "optim_stepsize": 3e-4,
        "recompute_advantages": False, "eval_episodes": 1,
    }  # fmt: skip
    sizes: ClassVar[tuple[str, str]] = ("timesteps_per_actorbatch", "optim_batchsize")

    gamma: float = inherited(OnPolicySettings, "gamma", 0.995)
    lam: float = inherited(OnPolicySettings, "lam", 0.97)
    timesteps_per_actorbatch: int = setting(2048, "steps per rank and update", COUNT, aliases=["timesteps_per_batch"])
    clip_param: float = setting(0.2, "the clip range ε", POSITIVE)
    anneal_clip: bool = setting(True, "let the clip range follow the schedule", None, _SCHEDULE)
    entcoeff: float = setting(0.0, "weight of the entropy bonus", FINITE)
    optim_epochs: int = setting(10, "passes over each batch", COUNT)
    optim_stepsize: float = setting(3e-4, "the learning rate", NOT_NEGATIVE, aliases=LEARNING_RATE)
    optim_batchsize: int = setting(64, "minibatch size; 0 is the whole batch", WHOLE)
    adam_epsilon: float = setting(1e-5, "Adam's ε", POSITIVE)
    schedule: str = setting("linear", "how the learning rate changes", ("constant", "linear"))
    schedule_end: float = setting(0.0, "the share of the learning rate at which the schedule ends", UNIT, _SCHEDULE)
    max_grad_norm: float | None = setting(None, "limit on the norm of the actor's gradient, and the critic's", POSITIVE)
    recompute_advantages: bool = setting(False, "compute the advantages again before each epoch", None, _SECOND_EPOCH)

    @staticmethod
    def check_together(values: object) -> None:
        for name in ("optim_batchsize", "num_env"):
            require_within(values, name, "timesteps_per_actorbatch")

    @property
    def steps_per_iteration(self) -> int:
        return self.timesteps_per_actorbatch

    def learn_keywords(self, builder: Builder | None = None) -> Flags:
        keywords = super().learn_keywords(builder)
        policy = {name: keywords.pop(name) for name in _OF_THE_POLICY if name in keywords}
        actor, critic = self.layers(False, self.actor_widths), self.layers(self.layer_norm, self.critic_widths)
        return {"policy_fn": partial(_mlp_policy, **policy, network=actor, value_network=critic), **keywords}

    def _minibatches(self) -> tuple[int, int]:
        size = self.optim_batchsize or self.timesteps_per_actorbatch
        return size, self.optim_epochs * (self.timesteps_per_actorbatch // size)


def _mlp_policy(name: str, *spaces: Any, **keywords: Any) -> object:
    from baselines_bnn.ppo1.mlp_policy import MlpPolicy

    return MlpPolicy(name, *spaces, **keywords)


def paper(task: str, **changes: object) -> Flags:
    """What run_ppo.py --preset paper runs on `task`, with `policy_fn`. `changes` are that script's flags."""
    return Settings.paper(task, changes)


def mujoco() -> Flags:
    """The settings of baselines' ppo1/run_mujoco.py, for a `policy_fn` of your own."""
    return {
        "timesteps_per_actorbatch": 2048,
        "clip_param": 0.2,
        "entcoeff": 0.0,
        "optim_epochs": 10,
        "optim_stepsize": 3e-4,
        "optim_batchsize": 64,
        "gamma": 0.99,
        "lam": 0.95,
        "schedule": "linear",
    }
