"""Keywords for `ddpg.learn`: the paper's, and baselines'."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from types import SimpleNamespace
from typing import TYPE_CHECKING, ClassVar

from baselines_bnn.bnn.kinds import kind_of_critic
from baselines_bnn.bnn.option import PASSES
from baselines_bnn.ddpg import noise
from baselines_bnn.errors import UsageError
from baselines_bnn.fields import COUNT, FRACTION, NOT_NEGATIVE, POSITIVE, UNIT, WHOLE, Flags, Switch, inherited, setting
from baselines_bnn.storage.user_code import Builder
from baselines_bnn.training.settings import LEARNING_RATE, LEAST_MINIBATCH, RunSettings

if TYPE_CHECKING:
    from baselines_bnn.envs.types import Space

__all__ = ["mujoco", "paper"]

NO_IMAGES = "DDPG has no network for images: use PPO or TRPO, or --network mlp to treat each pixel as a feature."
_EPOCH_STEPS = 2000  # over all ranks, under the tuned preset
_LEAST_GRADIENT_STEPS = 20_000  # for which a short run raises its train_ratio, to at most 1
_LONG_RUN = 100_000  # steps, from which several ranks join gradient steps
_PARAM_NOISE = Switch("--noise_type adaptive-param_S", lambda s: "adaptive-param" in (s.noise_type or ""))
_BY_SHARE = Switch("the default --eval_interval", lambda s: s.eval_interval is None)
_BY_CYCLE = Switch("leaving --train_ratio out", lambda s: not s.train_ratio)
_LOWER = Switch("--target_q lower", lambda s: s.target_q == "lower" and PASSES.is_on(s))
_RANDOM_START = Switch("--random_steps", lambda s: s.random_steps > 0)
_STANDARDIZED = Switch("--normalize_returns", lambda s: s.normalize_returns)


@dataclass(frozen=True, kw_only=True)
class Settings(RunSettings):
    algorithm: ClassVar[str] = "ddpg"
    module: ClassVar[str] = "baselines_bnn.ddpg.ddpg"
    log_key: ClassVar[str] = "total/epochs"
    iteration_name: ClassVar[str] = "epoch"
    paper_options: ClassVar[dict[str, Flags]] = {"": {"keep_prob": 0.99}}
    tuned: ClassVar[Flags] = {
        "unit_free": True, "num_hidden": 128, "critic_widths": [256, 256], "layer_norm": True, "action_layer": 0,
        "batch_size": 128, "train_ratio": 0.4, "actor_lr": 1e-3, "schedule_end": 0.1, "tau": 0.02, "actor_delay": 2,
        "n_step": 2, "target_noise": 0.15, "noise_type": "normal_0.2", "random_steps": 10_000, "her": True,
        "weight_decay": 0.1, "actor_averaging": 0.1, "local_sgd": True,
    }  # fmt: skip
    tuned_few_actions: ClassVar[Flags] = {"n_step": 3, "target_noise": 0.2, "sticky_steps": 10_000}
    tuned_critics: ClassVar[dict[str, Flags]] = {
        "alpha": RunSettings.tuned_critics["alpha"] | {"target_q": "cautious"},
        "ensemble": RunSettings.tuned_critics["ensemble"] | {"target_q": "min"},
    }

    num_timesteps: int = inherited(RunSettings, "num_timesteps", 1_000_000)
    initializer: str = inherited(RunSettings, "initializer", "glorot")
    eval_episodes: int = inherited(RunSettings, "eval_episodes", 1)
    nb_epoch_cycles: int = setting(20, "cycles per epoch; each epoch is one row of the log", COUNT)
    nb_rollout_steps: int = setting(100, "environment steps per copy of the task and cycle", COUNT)
    nb_train_steps: int = setting(50, "gradient steps per cycle", WHOLE, _BY_CYCLE)
    train_ratio: float | None = setting(
        None, "gradient steps per environment step, over all ranks and copies", POSITIVE
    )
    n_step: int = setting(1, "each target sums this many rewards", COUNT)
    her: bool = setting(False, "on a task with goals, also learn from goals that were reached in hindsight")
    nb_eval_steps: int = setting(10, "evaluation steps per cycle, on average; 0 is none", WHOLE, _BY_SHARE)
    batch_size: int = setting(64, "minibatch size", COUNT)
    memory_limit: int = setting(1_000_000, "transitions in each rank's replay buffer", COUNT)
    actor_lr: float = setting(1e-4, "the actor's learning rate", NOT_NEGATIVE, aliases=LEARNING_RATE)
    critic_lr: float = setting(1e-3, "the critic's learning rate", NOT_NEGATIVE, aliases=LEARNING_RATE)
    tau: float = setting(
        0.01, "rate at which the target networks follow (the precision τ is --dropout_tau_V)", FRACTION
    )
    clip_norm: float | None = setting(None, "limit on the norm of each variable's gradient", POSITIVE)
    weight_decay: float = setting(
        0.0, "each step shrinks the hidden matrices by this times the learning rate", NOT_NEGATIVE
    )
    random_steps: int = setting(0, "act at random, and do not train, for the first N steps over all ranks", WHOLE)
    sticky_steps: int = inherited(RunSettings, "sticky_steps", 0, switch=_RANDOM_START)
    warmup_steps: int = setting(0, "act with the policy, but do not train, for the first N steps over all ranks", WHOLE)
    target_noise: float = setting(0.0, "σ of a noise on the target's action, cut at 2.5 σ", NOT_NEGATIVE)
    actor_delay: int = setting(1, "move the actor and the targets every N-th gradient step", COUNT)
    actor_averaging: float = setting(
        0.0,
        "the trained policy is the mean of the actor's weights over about this share of the epochs",
        UNIT,
    )
    reward_scale: float = setting(1.0, "factor on the rewards that the critic learns", POSITIVE)
    noise_type: str = setting("adaptive-param_0.2", "none, adaptive-param_S, normal_S or ou_S; join two by a comma")
    param_noise_adaption_interval: int = setting(
        50, "adapt the parameter noise when the counter is a multiple of this", COUNT, _PARAM_NOISE
    )
    param_noise_counter: str = setting(
        "train_steps",
        "that counter; the 2017 code used env_steps",
        ("train_steps", "env_steps"),
        _PARAM_NOISE,
    )
    normalize_observations: bool = setting(True, "standardise observations by running statistics")
    popart: bool = setting(True, "keep the critic's predictions when the scale of returns moves", None, _STANDARDIZED)
    action_layer: int = setting(1, "the critic's hidden layer that takes the action", WHOLE)
    target_q: str | None = setting(
        None, "the target critic without dropout (the paper's), or which summary of its passes",
        ("unmasked", "mean", "lower", "min", "cautious"), PASSES,
    )  # fmt: skip
    target_pessimism: float | None = setting(
        None, "the lower bound is mean − this · std (default: 0.56)", NOT_NEGATIVE, _LOWER
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        noise.parse_noise_type(self.noise_type, 1)
        if self.target_q == "unmasked" and kind_of_critic(self.critic).builder:  # it has no masks to leave out
            object.__setattr__(self, "target_q", "mean")

    @property
    def steps_per_iteration(self) -> int:
        return self.nb_epoch_cycles * self.nb_rollout_steps * self.num_env

    def check_task(self, ob_space: "Space", ac_space: "Space") -> None:
        from baselines_bnn.envs.spaces import require_bounded_actions

        require_bounded_actions(ac_space)
        if self.network == "cnn":
            raise UsageError(NO_IMAGES)
        super().check_task(ob_space, ac_space)
        layers = len(self.critic_widths or range(self.num_layers))
        if self.action_layer >= layers:
            raise UsageError(f"action_layer must be below the {layers} hidden layers, not {self.action_layer}.")

    def learn_keywords(self, builder: Builder | None = None) -> Flags:
        actor, critic = (self.layers(self.layer_norm, widths) for widths in (self.actor_widths, self.critic_widths))
        keywords = {"network": actor, **({} if critic == actor else {"value_network": critic})}
        keywords |= super().learn_keywords(builder)
        return {name: value for name, value in keywords.items() if value is not None or not name.startswith("target_")}

    def memory_needs(self, ob_size: int, ac_size: int) -> dict[str, float]:
        row = 4.0 * (2 * ob_size + ac_size + 2)
        return super().memory_needs(ob_size, ac_size) | {
            "the replay buffer (memory_limit)": row * self.memory_limit,
            "a cycle's minibatches (batch_size, nb_train_steps)": 4 * row * self.batch_size * self._minibatches()[1],
        }

    @classmethod
    def _shared_out(cls, recipe: SimpleNamespace, ranks: int, given: Collection[str]) -> Flags:
        """The ranks share each cycle and each minibatch.

        Much of a gradient step's time does not shrink with its minibatch. So in a long run, several ranks join each
        two steps into one, with twice the rows, and Adam's rates grow as the noise falls.
        """
        ratio = max(recipe.train_ratio or 0, min(_LEAST_GRADIENT_STEPS / recipe.num_timesteps, 1))
        joined = 2 if ranks > 1 and recipe.num_timesteps >= _LONG_RUN else 1
        tasks, cycle = ranks * recipe.num_env, joined * recipe.nb_rollout_steps
        rollout = recipe.nb_rollout_steps if "nb_rollout_steps" in given else max(cycle // tasks, 1)
        start = min(recipe.random_steps, recipe.num_timesteps // 10)
        return {
            "nb_rollout_steps": rollout,
            "train_ratio": None if "nb_train_steps" in given else ratio / joined,
            "nb_epoch_cycles": max(round(_EPOCH_STEPS / (rollout * tasks)), 1),
            "nb_eval_steps": math.ceil(rollout * recipe.num_env / 10),
            "batch_size": max(joined * recipe.batch_size // ranks, LEAST_MINIBATCH),
            "tau": joined * recipe.tau,
            **{name: joined**0.5 * getattr(recipe, name) for name in ("actor_lr", "critic_lr")},
            "critic_widths": None if {"num_hidden", "num_layers"} & set(given) else recipe.critic_widths,
            "random_steps": 0,
            "warmup_steps" if recipe.load_path else "random_steps": start,
        }

    def _minibatches(self) -> tuple[int, int]:
        steps = self.nb_rollout_steps * self.num_env
        return max(self.batch_size, steps), math.ceil(
            self.train_ratio * steps
        ) if self.train_ratio else self.nb_train_steps

    @classmethod
    def _papers(cls, values: Flags) -> Flags:
        critic = values["critic"]
        target = {"target_q": "unmasked" if critic == "alpha" else "mean", "target_pessimism": 0.56}
        own = {
            "critic_l2_reg": 0.01 if critic == "l2" else 0.0,
            **(target if kind_of_critic(critic).has_passes else {}),
        }
        return super()._papers(values) | own


def paper(task: str, **changes: object) -> Flags:
    """What run_ddpg.py --preset paper runs on `task`. `changes` are that script's flags, such as critic="l2"."""
    return Settings.paper(task, changes)


def mujoco() -> Flags:
    """baselines' settings for MuJoCo tasks, which are `learn`'s own defaults."""
    return {"network": "mlp"}
