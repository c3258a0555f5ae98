"""Keywords for `pposgd_simple.learn`: the paper's, and baselines'."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

from baselines_bnn.training.settings import RunSettings, setting

__all__ = ["mujoco", "paper"]


@dataclass(frozen=True, kw_only=True)
class Settings(RunSettings):
    algorithm: ClassVar[str] = "ppo"
    _paper: ClassVar[dict[str, dict[str, Any]]] = {
        "hopper": {"keep_prob": 0.95, "mc_samples": 25},
        "halfcheetah": {"keep_prob": 0.75},
        "walker2d": {"keep_prob": 0.95, "mc_samples": 25},
        "": {"keep_prob": 0.95},
    }

    gamma: float = setting(0.995, "discount")
    lam: float = setting(0.97, "λ of generalised advantage estimation")
    timesteps_per_actorbatch: int = setting(2048, "steps per rank and update", "timesteps_per_batch")
    clip_param: float = setting(0.2, "ε of the clipped surrogate")
    anneal_clip: bool = setting(True, "let ε follow the schedule")
    entcoeff: float = setting(0.0, "weight of the entropy bonus")
    optim_epochs: int = setting(10, "passes over each batch")
    optim_stepsize: float = setting(3e-4, "Adam's step size")
    optim_batchsize: int = setting(64, "minibatch size; 0 is the whole batch")
    adam_epsilon: float = setting(1e-5, "Adam's ε")
    schedule: str = setting("linear", "of the step size")

    @property
    def steps_per_iteration(self) -> int:
        return self.timesteps_per_actorbatch

    def learn_keywords(self) -> dict[str, Any]:
        keywords = super().learn_keywords()
        policy = {name: keywords.pop(name) for name in ("alpha_bnn", "initializer")}
        networks = {"network": self.network(False), "value_network": self.network(self.layer_norm)}
        return {"policy_fn": partial(_mlp_policy, **policy, **networks), **keywords}

    def learn(self, env: Any, **keywords: Any) -> Any:
        from baselines_bnn.ppo1.pposgd_simple import learn

        return learn(env, max_timesteps=self.num_timesteps, seed=self.seed, **self.learn_keywords(), **keywords)

    def _minibatches(self) -> tuple[int, int]:
        size = self.optim_batchsize or self.timesteps_per_actorbatch
        return size, self.optim_epochs * (self.timesteps_per_actorbatch // size)


def _mlp_policy(name: str, ob_space: Any, ac_space: Any, **keywords: Any) -> Any:
    from baselines_bnn.ppo1.mlp_policy import MlpPolicy

    return MlpPolicy(name, ob_space, ac_space, **keywords)


def paper(task: str, **changes: Any) -> dict[str, Any]:
    """What run_ppo.py runs on `task`, `policy_fn` included. `changes` are that script's flags, such as critic="l2"."""
    return Settings(env=task, **changes).resolved().learn_keywords()


def mujoco() -> dict[str, Any]:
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
