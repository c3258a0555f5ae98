"""The settings of a run: the one source of defaults, flags, help and metadata.json. No TensorFlow, no MPI."""

from dataclasses import asdict, dataclass, field, fields, replace
from types import UnionType
from typing import Any, ClassVar, Self, get_args

from baselines_bnn.base.errors import UsageError
from baselines_bnn.base.ranges import check_ranges
from baselines_bnn.bnn.option import AlphaBNN

# For targets of unit scale (normalize_returns); docs/uncertainty.md says how they were chosen.
UNIT_SCALE_TAU = 10.0
UNIT_SCALE_L2 = 0.01

# Flag -> the field of AlphaBNN.
ALPHA_FLAGS = {
    "alpha": "alpha",
    "dropout_tau_V": "tau",
    "keep_prob_V": "keep_prob",
    "mc_samples": "mc_samples",
    "energy": "energy",
    "mask_refresh": "mask_refresh",
    "risk": "risk",
    "sample_dropout": "sample_dropout",
    "layer_norm_after_dropout": "layer_norm_after_dropout",
}


def setting(default: Any, help: str, *aliases: str) -> Any:
    return field(default=default, metadata={"help": help, "aliases": aliases})


def field_type(cls: type, name: str) -> Any:
    """A field's type, less None."""
    [annotation] = (field.type for field in fields(cls) if field.name == name)
    return get_args(annotation)[0] if isinstance(annotation, UnionType) else annotation


def default_value_l2(alpha_bnn: AlphaBNN | None, normalize_returns: bool) -> float:
    """The penalty on PPO's and TRPO's critic: keep_prob in Eq. 1, and none on a plain critic."""
    if alpha_bnn is None:
        return 0.0
    return UNIT_SCALE_L2 if normalize_returns else alpha_bnn.keep_prob


@dataclass(frozen=True, kw_only=True)
class CriticSettings:
    """None stands for the paper's value, which depends on the algorithm and the task."""

    critic: str = setting("alpha", "the α-BNN, the plain critic, or the plain one with L2")
    alpha: float | None = setting(None, "α of the divergence (default: the paper's, mostly 0.5)")
    dropout_tau_V: float | None = setting(
        None, f"precision τ (default: 0.85, or {UNIT_SCALE_TAU:g} with --normalize_returns)"
    )
    keep_prob_V: float | None = setting(
        None, "probability of keeping a hidden unit (default: the paper's for the task)"
    )
    mc_samples: int | None = setting(None, "K, the number of dropout passes (default: the paper's, mostly 50)")
    energy: str | None = setting(None, "Eq. 1 per example (default), or per minibatch as in the 2017 code")
    mask_refresh: str | None = setting(None, "when new masks are drawn (default: iteration; for DDPG that is a cycle)")
    risk: float | None = setting(None, "improve the policy on mean + RISK · std; negative is cautious (default: 0)")
    sample_dropout: bool | None = setting(None, "use one sampled pass in place of the mean")
    layer_norm_after_dropout: bool | None = setting(None, "dropout, then layer norm, then activation, as in DroQ")

    def alpha_bnn(self, **defaults: Any) -> AlphaBNN:
        given = {name: getattr(self, flag) for flag, name in ALPHA_FLAGS.items() if getattr(self, flag) is not None}
        return AlphaBNN(**defaults | given)


@dataclass(frozen=True, kw_only=True)
class RunSettings(CriticSettings):
    """Everything that decides a run's numbers, besides the rank count."""

    algorithm: ClassVar[str]
    iteration_name: ClassVar[str] = "update"
    _paper: ClassVar[dict[str, dict[str, Any]]]  # task -> fields of AlphaBNN; "" is any other task
    alpha_only: ClassVar[tuple[str, ...]] = tuple(ALPHA_FLAGS)

    env: str = setting("", "the task: Walker2d, Walker2d-v5, or module:Id to import a module first")
    seed: int = setting(0, "decides every random stream, with the rank")
    num_timesteps: int = setting(2_000_000, "environment steps over all ranks")
    critic_l2_reg: float | None = setting(None, "c of the penalty c · Σw²/2 (default: by critic, see docs/method.md)")
    normalize_returns: bool = setting(False, "fit the critic to standardised targets, with Pop-Art")
    gamma: float = setting(0.99, "discount")
    bootstrap_time_limits: bool = setting(True, "value the state at a time limit; off, it counts as an ending")
    num_layers: int = setting(2, "hidden layers of actor and critic")
    num_hidden: int = setting(64, "units per hidden layer")
    activation: str = setting("relu", "of the hidden layers")
    layer_norm: bool = setting(False, "layer norm in the critic (DDPG: and in the actor)")
    initializer: str = setting("normc", "of the weights")
    eval_episodes: int = setting(5, "noise-free episodes per evaluation, rounded up to a multiple of the ranks")
    eval_interval: int | None = setting(
        None, "evaluate every N iterations, 0 never (default: as often as a small share of the steps allows)"
    )
    load_path: str | None = setting(None, "start from this model or run folder")

    def __post_init__(self) -> None:
        check_ranges(asdict(self))

    def unused(self) -> list[str]:
        """The settings that mean nothing to the chosen critic."""
        if self.critic == "alpha":
            return []
        return [*self.alpha_only, *(["critic_l2_reg"] if self.critic == "plain" else [])]

    def resolved(self) -> Self:
        """The same settings with the paper's values filled in."""
        from baselines_bnn.envs.tasks import task_name

        for name in self.unused():
            if getattr(self, name) is not None and not (name == "critic_l2_reg" and self.critic_l2_reg == 0):
                raise UsageError(f"{name} has no effect on the {self.critic} critic.")
        paper = self._paper.get(task_name(self.env), self._paper[""])
        option = self.alpha_bnn(**paper, **({"tau": UNIT_SCALE_TAU} if self.normalize_returns else {}))
        filled = {flag: getattr(option, name) for flag, name in ALPHA_FLAGS.items() if self.critic == "alpha"}
        l2 = 0.0 if self.critic == "plain" else self._paper_l2(option)
        return replace(self, **filled, critic_l2_reg=l2 if self.critic_l2_reg is None else self.critic_l2_reg)

    def learn_keywords(self) -> dict[str, Any]:
        """For `learn`: the settings that are not about the run, under their own names unless a subclass says more."""
        about_the_run = {"env", "seed", "num_timesteps", "load_path", "critic", *ALPHA_FLAGS}
        about_the_network = {"num_layers", "num_hidden", "activation", "layer_norm"}
        names = [f.name for f in fields(self) if f.name not in about_the_run | about_the_network]
        option = self.alpha_bnn() if self.critic == "alpha" else None
        return {**{name: getattr(self, name) for name in names}, "alpha_bnn": option}

    def network(self, layer_norm: bool) -> Any:
        from baselines_bnn.common.models import mlp

        return mlp(self.num_layers, self.num_hidden, self.activation, layer_norm)

    def memory_needs(self, ob_size: int, ac_size: int) -> dict[str, float]:
        """Rough bytes per rank, by what needs them."""
        passes, width, layers = self.mc_samples or 1, self.num_hidden, self.num_layers
        minibatch, gradient_steps = self._minibatches()
        mask_sets = gradient_steps if self.mask_refresh == "minibatch" else 1
        return {
            "the networks (num_hidden, num_layers)": 100.0 * width * (ob_size + width * (layers - 1)),
            "the dropout passes (mc_samples)": passes * layers * width * (16.0 * max(minibatch, 128) + 14 * mask_sets),
            "the batch": self.steps_per_iteration * (40.0 * (ob_size + ac_size + passes) + 16 * width * layers + 500)
            + 12.0 * minibatch * gradient_steps,
        }

    @property
    def steps_per_iteration(self) -> int:
        """On one rank."""
        raise NotImplementedError

    def learn(self, env: Any, **keywords: Any) -> Any:
        """Call the algorithm's `learn` with these settings."""
        raise NotImplementedError

    def _minibatches(self) -> tuple[int, int]:
        """Their size, and their number per call of the compiled loop."""
        raise NotImplementedError

    def _paper_l2(self, option: AlphaBNN) -> float:
        return default_value_l2(option, self.normalize_returns)
