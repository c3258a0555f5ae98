"""Keywords for `ddpg.learn`: the paper's, and baselines'."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from baselines_bnn.bnn.option import AlphaBNN
from baselines_bnn.ddpg import noise
from baselines_bnn.training.settings import ALPHA_FLAGS, RunSettings, setting

__all__ = ["mujoco", "paper"]


@dataclass(frozen=True, kw_only=True)
class Settings(RunSettings):
    algorithm: ClassVar[str] = "ddpg"
    iteration_name: ClassVar[str] = "epoch"
    _paper: ClassVar[dict[str, dict[str, Any]]] = {"": {"keep_prob": 0.99}}
    alpha_only: ClassVar[tuple[str, ...]] = (*ALPHA_FLAGS, "target_q", "target_pessimism")

    num_timesteps: int = setting(1_000_000, "environment steps over all ranks")
    initializer: str = setting("glorot", "of the hidden weights")
    eval_episodes: int = setting(1, "noise-free episodes per evaluation, rounded up to a multiple of the ranks")
    nb_epoch_cycles: int = setting(20, "cycles per epoch; each epoch is one row of the log")
    nb_rollout_steps: int = setting(100, "environment steps per rank and cycle")
    nb_train_steps: int = setting(50, "gradient steps per cycle")
    nb_eval_steps: int = setting(10, "evaluation steps per cycle, on average")
    batch_size: int = setting(64, "minibatch size")
    memory_limit: int = setting(1_000_000, "transitions in each rank's replay buffer")
    actor_lr: float = setting(1e-4, "the actor's Adam step size")
    critic_lr: float = setting(1e-3, "the critic's Adam step size")
    tau: float = setting(0.01, "rate at which the target networks follow (the precision τ is --dropout_tau_V)")
    clip_norm: float | None = setting(None, "limit on the norm of each variable's gradient")
    reward_scale: float = setting(1.0, "factor on the rewards that the critic learns")
    noise_type: str = setting("adaptive-param_0.2", "none, adaptive-param_S, normal_S or ou_S; join two by a comma")
    param_noise_adaption_interval: int = setting(50, "adapt the parameter noise when the counter is a multiple of this")
    param_noise_counter: str = setting("train_steps", "that counter; the 2017 code used env_steps")
    normalize_observations: bool = setting(True, "standardise observations by running statistics")
    popart: bool = setting(True, "with --normalize_returns, keep the critic's predictions when the scale moves")
    action_layer: int = setting(1, "the critic's hidden layer that takes the action")
    target_q: str | None = setting(
        None, "the target critic without dropout (default), the mean of its passes, or a lower bound"
    )
    target_pessimism: float | None = setting(None, "the lower bound is mean − this · std (default: 0.56)")

    def __post_init__(self) -> None:
        super().__post_init__()
        noise.parse_noise_type(self.noise_type, 1)

    @property
    def steps_per_iteration(self) -> int:
        return self.nb_epoch_cycles * self.nb_rollout_steps

    def resolved(self) -> Self:
        settings = super().resolved()
        if self.critic != "alpha":
            return settings
        pessimism = 0.56 if self.target_pessimism is None else self.target_pessimism
        return replace(settings, target_q=self.target_q or "unmasked", target_pessimism=pessimism)

    def learn_keywords(self) -> dict[str, Any]:
        keywords = {"network": self.network(self.layer_norm), **super().learn_keywords()}
        return {name: value for name, value in keywords.items() if value is not None or not name.startswith("target_")}

    def learn(self, env: Any, **keywords: Any) -> Any:
        from baselines_bnn.ddpg.ddpg import learn

        return learn(env=env, total_timesteps=self.num_timesteps, seed=self.seed, **self.learn_keywords(), **keywords)

    def memory_needs(self, ob_size: int, ac_size: int) -> dict[str, float]:
        row = 4.0 * (2 * ob_size + ac_size + 2)
        return super().memory_needs(ob_size, ac_size) | {
            "the replay buffer (memory_limit)": row * self.memory_limit,
            "a cycle's minibatches (batch_size, nb_train_steps)": 4 * row * self.batch_size * self.nb_train_steps,
        }

    def _minibatches(self) -> tuple[int, int]:
        return max(self.batch_size, self.nb_rollout_steps), self.nb_train_steps

    def _paper_l2(self, option: AlphaBNN) -> float:
        return 0.01 if self.critic == "l2" else 0.0


def paper(task: str, **changes: Any) -> dict[str, Any]:
    """What run_ddpg.py runs on `task`. `changes` are that script's flags, such as critic="l2"."""
    return Settings(env=task, **changes).resolved().learn_keywords()


def mujoco() -> dict[str, Any]:
    """baselines' settings for MuJoCo tasks, which are `learn`'s own defaults."""
    return {"network": "mlp"}
