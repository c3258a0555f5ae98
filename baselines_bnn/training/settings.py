"""The settings of a run: the one source of defaults, flags, help and metadata.json. It needs no TensorFlow."""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, ClassVar, Self

from baselines_bnn.bnn.kinds import kind_of_critic
from baselines_bnn.bnn.option import AlphaBNN, CriticChoice, Option
from baselines_bnn.common.models import CNN_SIZES, Mlp, MlpSettings, mlp
from baselines_bnn.console.messages import notice
from baselines_bnn.envs.names import task_name
from baselines_bnn.errors import UsageError
from baselines_bnn.fields import (
    COUNT,
    FINITE,
    NOT_NEGATIVE,
    POSITIVE,
    SEED,
    UNIT,
    WHOLE,
    Checked,
    Flags,
    Switch,
    check_arguments,
    checked,
    declared,
    idle_notices,
    inherited,
    respell,
    setting,
    switched_off,
)
from baselines_bnn.storage import literals
from baselines_bnn.storage.user_code import Builder
from baselines_bnn.system.launcher import launcher_size

if TYPE_CHECKING:
    from baselines_bnn.envs.types import Space

PAPER_TAU = 0.85
# For the paper's critic on standardised targets. Of τ in 0.85, 10 and 100, these had the least error on a known value.
UNIT_SCALE_TAU = 10.0
UNIT_SCALE_L2 = 0.01
# The tuned preset shares out its sizes among the ranks no further than this.
LEAST_MINIBATCH = 16
_LEAST_STEPS = 128  # a rank standardises its advantages over these
_LEAST_STEPS_PER_COPY = 32  # an advantage sums over these
# For a short run the preset halves the batch, until there are this many updates or the batch is this small.
_LEAST_UPDATES, _SHORT_BATCH = 80, 512

ALPHA_FLAGS = {one.metadata.get("flag", name): name for name, one in declared(AlphaBNN).items()}  # flag -> field
_EVALUATION = Switch("evaluation, which is turned off", lambda s: evaluates(vars(s)))
_PENALTY = Switch("a critic with a penalty, such as --critic l2", lambda s: s.critic != "plain")
_WITH_UNITS = Switch("--no-unit_free", lambda s: not s.unit_free)
_PERCEPTRON = Switch("--network mlp", lambda s: s.network == "mlp")
_CONVOLUTIONAL = Switch("--network cnn", lambda s: s.network == "cnn")
_TUNED = Switch("--preset tuned", lambda s: s.preset == "tuned")
_NEW_POLICY = Switch("a new policy", lambda s: not s.load_path)
LEARNING_RATE = ("lr", "learning_rate")  # other names of each algorithm's own
EARLY_ENDINGS = ("stop_at_return", "max_minutes")  # settings that `train` acts on, and `learn` does not take


def evaluates(flags: Mapping[str, object]) -> bool:
    interval = flags.get("eval_interval")
    return bool(flags.get("nb_eval_steps", 1) if interval is None else interval)


def default_value_l2(alpha_bnn: AlphaBNN | None, normalize_returns: bool) -> float:
    """The L2 coefficient of PPO's and TRPO's critic: keep_prob with a fixed τ, as in Eq. 1, and otherwise 0."""
    if alpha_bnn is None or alpha_bnn.tau is None:
        return 0.0
    return UNIT_SCALE_L2 if normalize_returns else alpha_bnn.keep_prob


def _of_the_critic(name: str, shown: str | None = None) -> Any:
    """A field of AlphaBNN as a flag. It is None unless the chosen critic has it."""
    return inherited(AlphaBNN, name, None, group="critic", keyword=False, shown=shown or getattr(AlphaBNN, name))


@dataclass(frozen=True, kw_only=True)
class RunSettings(Checked):
    """Everything that decides a run's numbers, besides the number of ranks. `resolve` makes one from a user's flags.

    A setting reaches the algorithm's `learn` as the keyword of its name, unless it is declared with keyword=False.
    """

    algorithm: ClassVar[str]
    module: ClassVar[str]  # the one with `learn`
    steps_keyword: ClassVar[str] = "total_timesteps"
    log_key: ClassVar[str]  # a column by which its logs are recognised
    iteration_name: ClassVar[str] = "update"
    paper_options: ClassVar[dict[str, Flags]]  # task -> fields of AlphaBNN; "" stands for any other task
    tuned: ClassVar[Flags]  # the recipe on one rank; the declared defaults are the paper's
    tuned_few_actions: ClassVar[Flags]  # what changes where few actions make exploring cheap
    tuned_images: ClassVar[Flags] = {}  # what a convolutional network changes in it
    tuned_critics: ClassVar[dict[str, Flags]] = {  # what each critic adds to it
        "alpha": {"dropout_layers": "last", "mc_samples": 8, "keep_prob_V": 0.8, "mask_refresh": "never", "alpha": 0.5},
        "ensemble": {"mc_samples": 2},
    }

    preset: str = setting("tuned", "our own settings, or the paper's", ("tuned", "paper"), group="task")
    env: str = setting(
        "", "the environment: Walker2d, Walker2d-v5, or module:Id to import a module first", group="task"
    )
    env_kwargs: Flags | None = setting(None, "the environment's arguments, as literals or text", group="task")
    env_wrapper: list[str] | None = setting(
        None, "wrappers from the inside out, each module:Name or 'module:Name(key=literal)'", group="task"
    )
    num_env: int = setting(1, "copies of the environment on each rank", COUNT, group="task")
    seed: int = setting(0, "the random seed; each rank derives its own from it", SEED, group="task")
    num_timesteps: int = setting(2_000_000, "environment steps over all ranks", COUNT, group="task")
    stop_at_return: float | None = setting(None, "finish once the noise-free return reaches this", FINITE, group="task")
    max_minutes: float | None = setting(None, "finish after this much training time", POSITIVE, group="task")
    load_path: str | None = setting(None, "start from this model or run folder, with its networks", group="task")

    log_info: list[str] | None = setting(None, "log these entries of `info` at the end of each episode", group="logs")
    eval_episodes: int = setting(
        5, "noise-free episodes per evaluation, rounded up to a multiple of the ranks", COUNT, _EVALUATION, group="logs"
    )
    eval_interval: int | None = setting(
        None,
        "evaluate every N iterations, or with 0 never (default: for a small share of the steps)",
        WHOLE,
        group="logs",
    )

    critic: str = setting("alpha", "alpha, plain, l2, ensemble or module:builder", group="critic", keyword=False)
    alpha: float | None = _of_the_critic("alpha")
    dropout_tau_V: float | None = _of_the_critic("tau", "none; the paper's is 0.85")
    relative_tau: float | None = _of_the_critic("relative_tau")
    keep_prob_V: float | None = _of_the_critic("keep_prob", "by preset")
    mc_samples: int | None = _of_the_critic("mc_samples", "by preset")
    energy: str | None = _of_the_critic("energy")
    mask_refresh: str | None = _of_the_critic("mask_refresh")
    risk: float | None = _of_the_critic("risk")
    sample_dropout: bool | None = _of_the_critic("sample_dropout")
    layer_norm_after_dropout: bool | None = _of_the_critic("layer_norm_after_dropout")
    dropout_layers: str | None = _of_the_critic("dropout_layers")
    prior_scale: float | None = _of_the_critic("prior_scale")
    critic_l2_reg: float | None = setting(
        None,
        "the L2 coefficient c, for a penalty of c · Σw²/2 (default: by critic)",
        NOT_NEGATIVE,
        _PENALTY,
        group="critic",
    )
    normalize_returns: bool = setting(False, "fit the critic to standardised targets, with Pop-Art", group="critic")

    few_actions: bool = setting(
        False, "explore more; on for discrete actions and for at most two continuous ones", None, _TUNED, keyword=False
    )
    gamma: float = setting(0.99, "the discount", UNIT)
    bootstrap_time_limits: bool = setting(
        True, "value the state at a time limit; when off, the limit counts as an ending"
    )
    network: str = setting("mlp", "the kind of network; images get cnn unless you say", ("mlp", "cnn"), keyword=False)
    cnn_size: str = setting("large", "as the kind of ppo1's CnnPolicy", tuple(CNN_SIZES), _CONVOLUTIONAL, keyword=False)
    num_layers: int = inherited(MlpSettings, "num_layers", 2, switch=_PERCEPTRON)
    num_hidden: int = inherited(MlpSettings, "num_hidden", 64, switch=_PERCEPTRON)
    actor_widths: list[int] | None = setting(
        None, "units of each of the actor's hidden layers", COUNT, _PERCEPTRON, keyword=False
    )
    critic_widths: list[int] | None = setting(
        None, "units of each of the critic's hidden layers", COUNT, _PERCEPTRON, keyword=False
    )
    activation: str = inherited(MlpSettings, "activation", "relu", switch=_PERCEPTRON)
    layer_norm: bool = inherited(MlpSettings, "layer_norm", False)
    initializer: str = setting("normc", "how the weights are initialised", ("normc", "orthogonal", "glorot"))
    unit_free: bool = setting(False, "scale actions, observations and values so that their units do not matter")
    exact_normalizer: bool = setting(
        False, "standardise observations without baselines' prior and its floor of 0.1 on σ", None, _WITH_UNITS
    )
    schedule_end: float = setting(1.0, "the learning rates fall linearly to this share of their start", UNIT)
    local_sgd: bool = setting(False, "ranks take their gradient steps apart, and then average their weights")
    sticky_steps: int = setting(0, "in the first N steps, long episodes keep each random draw for 32 steps", WHOLE)

    def __post_init__(self) -> None:
        super().__post_init__()
        keys = self.log_info or []
        if len({*keys, "r", "l", "t"}) < len(keys) + 3:
            raise UsageError(
                f"log_info must name each key once, and none of a monitor's own r, l and t, unlike {keys}."
            )

    @classmethod
    def resolve(cls, given: Mapping[str, object], ranks: int = 1) -> Self:
        """The settings that a user's flags stand for: the preset's values, with the flags on top."""
        given = checked(cls, given)
        values = cls._defaults() | given
        if values["preset"] == "tuned":
            images = cls.tuned_images if values["network"] == "cnn" else {}
            few = cls.tuned_few_actions if values["few_actions"] else {}
            values |= cls.tuned | few | images | cls.tuned_critics.get(values["critic"], {}) | given
            values["relative_tau"] = values["relative_tau"] or AlphaBNN.relative_tau
            values |= cls._shared_out(SimpleNamespace(**values), ranks, given) | given
        return cls._completed(values)

    @classmethod
    def recorded(cls, saved: Mapping[str, object]) -> Self:
        """The settings in a run's record, on which no preset has a say. One that is newer than the record is off."""
        return cls._completed(cls._defaults() | {"preset": "paper"} | checked(cls, respell(saved.items(), cls)))

    @classmethod
    def _defaults(cls) -> Flags:
        return {name: one.default for name, one in declared(cls).items()}

    @classmethod
    def _completed(cls, values: Flags) -> Self:
        """Settings whose switch is off go back to their defaults, and those that are still None get the paper's."""
        kind_of_critic(values["critic"])
        values |= {name: getattr(cls, name) for name in switched_off(cls, SimpleNamespace(**values))}
        return cls(**values | {name: value for name, value in cls._papers(values).items() if values[name] is None})

    @classmethod
    def _papers(cls, values: Flags) -> Flags:
        """The defaults that depend on the task, the critic or another setting."""
        critic, paper = values["critic"], cls.paper_options.get(task_name(values["env"]), cls.paper_options[""])
        paper = paper | {"tau": UNIT_SCALE_TAU if values["normalize_returns"] else PAPER_TAU}
        option = _option(values, paper | ({"tau": None} if values["relative_tau"] else {}))
        penalized = AlphaBNN(**paper) if critic == "l2" else option if isinstance(option, AlphaBNN) else None
        l2 = default_value_l2(penalized, values["normalize_returns"])
        return {flag: getattr(option, name, None) for flag, name in ALPHA_FLAGS.items() if name != "relative_tau"} | {
            "critic_l2_reg": l2
        }

    @classmethod
    def _shared_out(cls, recipe: SimpleNamespace, ranks: int, given: Collection[str]) -> Flags:
        """A recipe's sizes for each rank and copy, such that all of them together do what one would."""
        raise NotImplementedError

    def switched_off(self) -> dict[str, Switch]:
        return switched_off(type(self), self)

    @classmethod
    def idle_on(cls, ac_space: "Space") -> set[str]:
        """The settings that mean nothing on a task with these actions."""
        return set()

    def as_json(self) -> Flags:
        return {name: literals.to_json(value) for name, value in vars(self).items()}

    @staticmethod
    def check_together(values: Any) -> None:
        """Refuse settings that contradict each other."""

    def check_task(self, ob_space: "Space", ac_space: "Space") -> None:
        """Refuse what `learn` would refuse on a task with these spaces, without loading TensorFlow."""
        from baselines_bnn.envs.spaces import describe_space, image_layout, require_flat_actions

        describe_space(ob_space)
        require_flat_actions(ac_space)
        if self.network == "cnn":
            image_layout(ob_space)
            if kind_of_critic(self.critic).builder:
                raise UsageError(f"The critic {self.critic} has no convolutions: use alpha, plain or l2 with images.")
        self.check_together(self)

    @classmethod
    def check_call(cls, learn: Callable[..., object], arguments: Mapping[str, object]) -> None:
        """Check the arguments of `learn` as the flags of their names are checked."""
        arguments = {name: value for name, value in arguments.items() if name != "network"}  # it takes more forms there
        check_arguments(cls, arguments)
        own = {name: value for name, value in arguments.items() if name in declared(cls) and name != "critic"}
        values, parameters = SimpleNamespace(**cls._defaults() | own), inspect.signature(learn).parameters
        cls.check_together(values)
        changed = [name for name, value in own.items() if value not in (parameters[name].default, getattr(cls, name))]
        notice(*idle_notices(switched_off(cls, values), changed, prefix=""))

    @classmethod
    def paper(cls, task: str, changes: Mapping[str, object]) -> Flags:
        """Keywords for `learn`. Those that callers often add themselves are included only if `changes` has them."""
        given = respell(changes.items(), cls)
        if about_the_task := sorted({"env", "env_kwargs", "env_wrapper", "num_env"} & set(given)):
            raise UsageError(f"learn takes a finished environment, so {about_the_task[0]} needs baselines_bnn.train.")
        if endings := sorted(given.keys() & EARLY_ENDINGS):
            raise UsageError(f"{endings[0]} needs baselines_bnn.train; give learn a callback that raises StopTraining.")
        settings = cls.resolve({"env": task, "preset": "paper", **given}, launcher_size())
        notice(*idle_notices(settings.switched_off(), given, prefix=""))
        left_out = {name for name, one in declared(cls).items() if one.metadata.get("group") in ("task", "logs")} - set(
            given
        )
        left_out |= {cls.steps_keyword} if "num_timesteps" in left_out else set()
        return {name: value for name, value in settings.learn_keywords().items() if name not in left_out}

    def option(self, builder: Builder | None = None) -> Option:
        """What the critic is built from. `builder` stands in for one that cannot be imported by its name."""
        return _option(vars(self), {}, builder)

    def learn_keywords(self, builder: Builder | None = None) -> Flags:
        """All the keywords for the algorithm's `learn`, apart from the environments."""
        own = {name: one.metadata for name, one in declared(type(self)).items()}
        names = [name for name, about in own.items() if about.get("keyword", about.get("group") != "task")]
        option = self.option(builder)
        critic = {"alpha_bnn": None, "critic": option} if isinstance(option, CriticChoice) else {"alpha_bnn": option}
        run = {self.steps_keyword: self.num_timesteps, "seed": self.seed, "load_path": self.load_path}
        return {name: getattr(self, name) for name in names} | critic | run

    def layers(self, layer_norm: bool, widths: list[int] | None = None) -> Mlp:
        if self.network == "cnn":
            return replace(CNN_SIZES[self.cnn_size], layer_norm=layer_norm)
        return mlp(self.num_layers, widths or self.num_hidden, self.activation, layer_norm)

    def memory_needs(self, ob_size: int, ac_size: int) -> dict[str, float]:
        """Roughly how many bytes one rank needs, and for what."""
        given = [self.actor_widths or [], self.critic_widths or []]
        width = max(max(widths, default=self.num_hidden) for widths in given)
        passes, layers = self.mc_samples or 1, max(len(widths) or self.num_layers for widths in given)
        minibatch, gradient_steps = self._minibatches()
        mask_sets = gradient_steps if self.mask_refresh == "minibatch" else 1
        networks = passes if self.critic == "ensemble" else 1
        return {
            "the networks (num_hidden, num_layers)": 100.0 * networks * width * (ob_size + width * (layers - 1)),
            "the passes (mc_samples)": passes * layers * width * (16.0 * max(minibatch, 128) + 14 * mask_sets),
            "the batch": self.steps_per_iteration * (40.0 * (ob_size + ac_size + passes) + 16 * width * layers + 500)
            + 12.0 * minibatch * gradient_steps,
            "the copies (num_env)": 1e5 * self.num_env,
        }

    @property
    def steps_per_iteration(self) -> int:
        """The environment steps that one rank takes in an iteration."""
        raise NotImplementedError

    def _minibatches(self) -> tuple[int, int]:
        """The size of a minibatch, and how many one call of the compiled loop takes."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class OnPolicySettings(RunSettings):
    sizes: ClassVar[tuple[str, str]]  # the names of the settings for the batch and for its minibatches

    lam: float = setting(0.98, "λ of generalised advantage estimation", UNIT)
    initial_logstd: float = setting(0.0, "log σ of continuous actions at the start", FINITE, _NEW_POLICY)

    @classmethod
    def _shared_out(cls, recipe: SimpleNamespace, ranks: int, given: Collection[str]) -> Flags:
        batch, minibatch = (getattr(recipe, name) for name in cls.sizes)
        if cls.sizes[0] not in given:
            while batch * _LEAST_UPDATES > recipe.num_timesteps and batch > _SHORT_BATCH:
                batch //= 2
            batch = max(batch // ranks, _LEAST_STEPS, _LEAST_STEPS_PER_COPY * recipe.num_env)
        sizes = dict(zip(cls.sizes, (batch, min(max(minibatch // ranks, LEAST_MINIBATCH), batch)), strict=True))
        return sizes | {"sticky_steps": 0 if recipe.load_path else min(recipe.sticky_steps, recipe.num_timesteps // 5)}

    @classmethod
    def idle_on(cls, ac_space: "Space") -> set[str]:
        return set() if hasattr(ac_space, "low") else {"initial_logstd"}


def _option(flags: Flags, defaults: Flags, builder: Builder | None = None) -> Option:
    given = {name: flags[flag] for flag, name in ALPHA_FLAGS.items() if flags[flag] is not None}
    if kind_of_critic(flags["critic"]).builder:
        return CriticChoice(builder or flags["critic"], **given)
    return AlphaBNN(**defaults | given) if flags["critic"] == "alpha" else None


def require_within(values: object, name: str, limit: str) -> None:
    if (getattr(values, name) or 0) > getattr(values, limit):
        raise UsageError(f"{name} ({getattr(values, name):g}) exceeds {limit} ({getattr(values, limit):g}).")
