"""The settings of a run: the one source of defaults, flags, help and metadata.json. No TensorFlow, no MPI."""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, fields, make_dataclass, replace
from importlib import import_module
from types import SimpleNamespace
from typing import Any, ClassVar, Self

from baselines_bnn.bnn.kinds import kind_of_critic
from baselines_bnn.bnn.option import DROPOUT, PASSES, AlphaBNN, CriticChoice, Option
from baselines_bnn.common.models import MlpSettings, mlp
from baselines_bnn.console.messages import notice
from baselines_bnn.envs.names import task_name
from baselines_bnn.errors import UsageError
from baselines_bnn.fields import (
    COUNT,
    FINITE,
    NOT_NEGATIVE,
    SEED,
    UNIT,
    WHOLE,
    Checked,
    Needs,
    check_arguments,
    declared,
    idle_notices,
    kind_of,
    respell,
    setting,
    unmet,
)
from baselines_bnn.storage import literals
from baselines_bnn.system.launcher import launcher_size

# For targets of unit scale (normalize_returns); docs/method.md says how they were chosen.
UNIT_SCALE_TAU = 10.0
UNIT_SCALE_L2 = 0.01

# The tuned preset shares out its sizes no further than this.
LEAST_MINIBATCH = 16
_LEAST_STEPS = 128  # over which a rank standardises its advantages
_LEAST_STEPS_PER_COPY = 32  # over which they are summed
# For a short run it halves the batch, until there are this many updates or the batch is this small.
_LEAST_UPDATES, _SHORT_BATCH = 80, 512

# Flag -> the field of AlphaBNN.
ALPHA_FLAGS = {one.metadata.get("flag", name): name for name, one in declared(AlphaBNN).items()}
_SHOWN = {  # in --help
    "alpha": "the paper's, mostly 0.5",
    "dropout_tau_V": f"0.85, or {UNIT_SCALE_TAU:g} with --normalize_returns",
    "keep_prob_V": "the paper's for the task",
    "mc_samples": f"the paper's, mostly 50; {CriticChoice.mc_samples} for other critics",
}
# In a run's settings each is None until it is resolved, since its default depends on the algorithm and the task.
_AlphaFlags: Any = make_dataclass(
    "_AlphaFlags",
    [
        (
            flag,
            kind_of(one) | None,
            field(default=None, metadata={**one.metadata, "shown": _SHOWN.get(flag, one.default)}),
        )
        for flag, one in zip(ALPHA_FLAGS, declared(AlphaBNN).values(), strict=True)
    ],
    bases=(Checked,),
    frozen=True,
    kw_only=True,
)

EVALUATION = Needs("evaluation, which is turned off", lambda s: RunSettings.evaluates(s))
_PENALTY = Needs("a critic with a penalty, such as --critic l2", lambda s: s.critic != "plain")
_PER_LAYER = Needs(
    "a network that --actor_widths and --critic_widths leave to it", lambda s: not (s.actor_widths and s.critic_widths)
)
_OWN_LAYER_NORM = Needs(
    "--no-layer_norm_after_dropout, whose layer norm replaces it",
    lambda s: not (s.critic == "alpha" and s.layer_norm_after_dropout) or s.algorithm == "ddpg",
    reset=False,
)
_NORMALIZED = Needs("--normalize_observations", lambda s: getattr(s, "normalize_observations", True))
_MLP = declared(MlpSettings)


def default_value_l2(alpha_bnn: AlphaBNN | None, normalize_returns: bool) -> float:
    """The penalty on PPO's and TRPO's critic: keep_prob in Eq. 1, and none on the others."""
    if alpha_bnn is None:
        return 0.0
    return UNIT_SCALE_L2 if normalize_returns else alpha_bnn.keep_prob


def _of_mlp(name: str, default: Any, *needs: Needs) -> Any:
    return field(default=default, metadata={**_MLP[name].metadata, "needs": needs})


@dataclass(frozen=True, kw_only=True)
class RunSettings(_AlphaFlags):
    """Everything that decides a run's numbers, besides the rank count.

    A setting reaches the algorithm's `learn` as the keyword of its name, unless `keyword=False` says otherwise.
    """

    algorithm: ClassVar[str]
    module: ClassVar[str]  # the one with `learn`
    steps_keyword: ClassVar[str] = "total_timesteps"
    agent_class: ClassVar[str] = "baselines_bnn.common.policies:PolicyWithValue"
    log_key: ClassVar[str]  # a column by which its logs are known
    iteration_name: ClassVar[str] = "update"
    paper_options: ClassVar[dict[str, dict[str, Any]]]  # task -> fields of AlphaBNN; "" is any other task
    tuned: ClassVar[dict[str, dict[str, Any]]]  # critic -> its recipe on one rank; the first critic is the preset's

    preset: str = setting("paper", "the defaults that the other flags change", ("paper", "tuned"), group="task")
    env: str = setting("", "the task: Walker2d, Walker2d-v5, or module:Id to import a module first", group="task")
    env_kwargs: dict[str, Any] | None = setting(None, "the task's arguments, as literals or text", group="task")
    env_wrapper: list[str] | None = setting(
        None, "wrappers from the inside out, each module:Name or 'module:Name(key=literal)'", group="task"
    )
    num_env: int = setting(1, "copies of the task per rank", COUNT, group="task")
    seed: int = setting(0, "decides every random stream, with the rank", SEED, group="task")
    num_timesteps: int = setting(2_000_000, "environment steps over all ranks", COUNT, group="task")
    load_path: str | None = setting(None, "start from this model or run folder", group="task")
    log_info: list[str] | None = setting(None, "log these entries of `info` at the end of each episode", group="logs")
    eval_episodes: int = setting(
        5, "noise-free episodes per evaluation, rounded up to a multiple of the ranks", COUNT, EVALUATION, group="logs"
    )
    eval_interval: int | None = setting(
        None, "evaluate every N iterations, 0 never (default: as often as a small share of the steps allows)", WHOLE,
        group="logs",
    )  # fmt: skip
    critic: str = setting("alpha", "alpha, plain, l2, ensemble or module:builder", group="critic", keyword=False)
    critic_l2_reg: float | None = setting(
        None, "c of the penalty c · Σw²/2 (default: by critic)", NOT_NEGATIVE, _PENALTY, group="critic"
    )
    normalize_returns: bool = setting(False, "fit the critic to standardised targets, with Pop-Art", group="critic")
    gamma: float = setting(0.99, "discount", UNIT)
    bootstrap_time_limits: bool = setting(True, "value the state at a time limit; off, it counts as an ending")
    num_layers: int = _of_mlp("num_layers", 2, _PER_LAYER)
    num_hidden: int = _of_mlp("num_hidden", 64, _PER_LAYER)
    actor_widths: list[int] | None = setting(None, "units of each of the actor's hidden layers", COUNT, keyword=False)
    critic_widths: list[int] | None = setting(None, "units of each of the critic's hidden layers", COUNT, keyword=False)
    activation: str = _of_mlp("activation", "relu")
    layer_norm: bool = _of_mlp("layer_norm", False, _OWN_LAYER_NORM)
    initializer: str = setting("normc", "of the weights", ("normc", "orthogonal", "glorot"))
    exact_normalizer: bool = setting(
        False, "standardise observations without baselines' prior and its floor of 0.1 on σ", None, _NORMALIZED
    )
    schedule_end: float = setting(1.0, "the step sizes fall linearly to this share of their start", UNIT)

    def __post_init__(self) -> None:
        super().__post_init__()
        kind_of_critic(self.critic)
        keys = self.log_info or []
        if len({*keys, "r", "l", "t"}) < len(keys) + 3:
            raise UsageError(
                f"log_info must name each key once, and none of a monitor's own r, l and t, unlike {keys}."
            )

    # Resolving.

    @classmethod
    def on_preset(cls, given: Mapping[str, Any], ranks: int) -> Self:
        """`given`, over the values of the preset that it names."""
        asked = cls(**given)
        if asked.preset == "paper":
            return asked
        critic = given.get("critic", next(iter(cls.tuned)))
        recipe = {"critic": critic, **cls.tuned.get(critic, cls.tuned["plain"])}
        own = {name: getattr(asked, name) for name in given}
        recipe |= cls(**recipe | own)._shared_out(ranks, own)
        idle = dict(cls(**recipe | own)._filled().unmet())
        return cls(**{name: value for name, value in recipe.items() if name not in idle} | own)

    def _shared_out(self, ranks: int, given: Collection[str]) -> dict[str, Any]:
        """A recipe's sizes for each rank and copy, such that all of them together do what one would."""
        raise NotImplementedError

    def resolved(self) -> Self:
        """The same settings with the paper's values filled in, and those without effect at their defaults."""
        filled = self._filled()
        defaults = {name: getattr(type(self), name) for name, needs in filled.unmet() if needs.reset}
        idle = {name: default for name, default in defaults.items() if getattr(self, name) != default}
        return replace(self, **idle)._filled() if idle else filled

    def effective(self) -> Self:
        """Equal for any two settings that differ only in what has no effect."""
        return replace(self, **{name: getattr(type(self), name) for name, _ in self._filled().unmet()}).resolved()

    def idle(self, given: Collection[str] = ()) -> list[tuple[str, Needs]]:
        """The settings that can have no effect, of those that are `given` or not at their defaults."""
        filled, effective = self._filled(), self.effective()
        return [(n, needs) for n, needs in filled.unmet() if n in given or getattr(filled, n) != getattr(effective, n)]

    @classmethod
    def idle_on(cls, ac_space: Any) -> set[str]:
        """The settings that mean nothing on a task with these actions."""
        return set()

    def unused(self) -> list[str]:
        """The settings that mean nothing to the chosen critic."""
        return [name for name, needs in self._filled().unmet() if needs in (DROPOUT, PASSES, _PENALTY)]

    def changes(self, ranks: int = 1) -> dict[str, Any]:
        """The fewest flags, besides task and critic, that give these resolved settings."""
        found: dict[str, Any] = {}
        others = [one.name for one in fields(self) if one.name not in ("env", "critic", "critic_l2_reg")]
        # In this order, because a preset's sizes and the defaults of τ and of the penalty follow from other settings.
        for names in (
            ["preset", "num_env", "num_timesteps"],
            ["normalize_returns"],
            others,
            [*others, "critic_l2_reg"],
        ):
            usual = self.on_preset({"env": self.env, "critic": self.critic, **found}, ranks)._filled()
            found |= {name: getattr(self, name) for name in names if getattr(self, name) != getattr(usual, name)}
        return found

    def evaluates(self) -> bool:
        return bool(getattr(self, "nb_eval_steps", 1) if self.eval_interval is None else self.eval_interval)

    def as_json(self) -> dict[str, Any]:
        return {one.name: literals.to_json(getattr(self, one.name)) for one in fields(self)}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        """Resolved. A setting that came after the file was written has its default, which is how things were."""
        return cls(**respell(saved.items(), cls)).resolved()

    def option(self, builder: Callable[..., Any] | None = None) -> Option:
        """What the critic is built from. `builder` stands in for one that cannot be imported by its name."""
        if kind_of_critic(self.critic).builder:
            return CriticChoice(builder or self.critic, **self._given_fields(CriticChoice))
        return self.alpha_bnn() if self.critic == "alpha" else None

    def alpha_bnn(self, **defaults: Any) -> AlphaBNN:
        return AlphaBNN(**defaults | self._given_fields(AlphaBNN))

    def _given_fields(self, cls: type) -> dict[str, Any]:
        values = {name: getattr(self, flag) for flag, name in ALPHA_FLAGS.items()}
        return {name: values[name] for name in declared(cls) if values[name] is not None}

    def _filled(self) -> Self:
        return replace(self, **{name: value for name, value in self._defaults().items() if getattr(self, name) is None})

    def _defaults(self) -> dict[str, Any]:
        """For the settings whose default depends on others."""
        paper = self.paper_options.get(task_name(self.env), self.paper_options[""])
        paper = paper | ({"tau": UNIT_SCALE_TAU} if self.normalize_returns else {})
        option = self.alpha_bnn(**paper) if self.critic == "alpha" else self.option()
        defaults = {flag: getattr(option, name, None) for flag, name in ALPHA_FLAGS.items()}
        penalized = {"alpha": option, "l2": AlphaBNN(**paper)}.get(self.critic)
        return defaults | {"critic_l2_reg": self._paper_l2(penalized)}  # type: ignore[arg-type]

    def _paper_l2(self, option: AlphaBNN | None) -> float:
        return default_value_l2(option, self.normalize_returns)

    # Calling `learn`.

    @classmethod
    def check_call(cls, learn: Callable[..., Any], arguments: Mapping[str, Any]) -> None:
        """Check the arguments of `learn` as the flags of their names are checked, with a notice for idle ones."""
        check_arguments(cls, arguments)
        own = {name: value for name, value in arguments.items() if name in declared(cls) and name != "critic"}
        values = SimpleNamespace(**vars(cls()) | own, algorithm=cls.algorithm)
        cls.check_together(values)
        if arguments["_supervisor"]:  # it has said all this
            return
        idle = list(unmet(cls, values))
        if arguments["eval_env"] is None:
            idle += [(name, EVALUATION._replace(wording="eval_env")) for name in own if "eval_" in name]
        parameters = inspect.signature(learn).parameters
        changed = [name for name, value in own.items() if value not in (parameters[name].default, getattr(cls, name))]
        notice(*idle_notices([item for item in idle if item[0] in changed], prefix=""))

    @staticmethod
    def check_together(values: Any) -> None:
        """Refuse settings that contradict each other."""

    def check_task(self, ob_space: Any, ac_space: Any) -> None:
        """Refuse what `learn` would refuse on a task with these spaces, without loading TensorFlow."""
        from baselines_bnn.envs.spaces import describe_space, require_flat_actions

        describe_space(ob_space)
        require_flat_actions(ac_space)
        self.check_together(self)

    @classmethod
    def paper(cls, task: str, changes: Mapping[str, Any]) -> dict[str, Any]:
        """Keywords for `learn`. Those that callers often add themselves are there only if `changes` has them."""
        given = respell(changes.items(), cls)
        if about_the_task := sorted({"env", "env_kwargs", "env_wrapper", "num_env"} & set(given)):
            raise UsageError(f"learn takes a finished environment, so {about_the_task[0]} needs baselines_bnn.train.")
        settings = cls.on_preset({"env": task, **given}, launcher_size())
        notice(*idle_notices(settings.idle(given), prefix=""))
        keywords = settings.resolved().learn_keywords()
        keywords = {n: v for n, v in keywords.items() if n in given or declared_group(cls, n) != "logs"}
        run = {"seed": "seed", "load_path": "load_path", "num_timesteps": cls.steps_keyword}
        return keywords | {keyword: getattr(settings, name) for name, keyword in run.items() if name in given}

    def learn_keywords(self, builder: Callable[..., Any] | None = None) -> dict[str, Any]:
        """The settings that are not about the task or the run's length."""
        names = [
            name
            for name, one in declared(type(self)).items()
            if one.metadata.get("keyword", True) and one.metadata.get("group") != "task" and name not in ALPHA_FLAGS
        ]
        option = self.option(builder)
        critic = {"alpha_bnn": None, "critic": option} if isinstance(option, CriticChoice) else {"alpha_bnn": option}
        return {name: getattr(self, name) for name in names} | critic

    def learn(self, env: Any, builder: Callable[..., Any] | None = None, **keywords: Any) -> Any:
        """Call the algorithm's `learn` with these settings."""
        run = {self.steps_keyword: self.num_timesteps, "seed": self.seed, "load_path": self.load_path}
        return import_module(self.module).learn(env=env, **self.learn_keywords(builder) | run | keywords)

    def network(self, layer_norm: bool, widths: list[int] | None = None) -> Any:
        return mlp(self.num_layers, widths or self.num_hidden, self.activation, layer_norm)

    # Sizes.

    def memory_needs(self, ob_size: int, ac_size: int) -> dict[str, float]:
        """Rough bytes per rank, by what needs them."""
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
        """On one rank."""
        raise NotImplementedError

    def _minibatches(self) -> tuple[int, int]:
        """Their size, and their number per call of the compiled loop."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class OnPolicySettings(RunSettings):
    lam: float = setting(
        0.98, "λ of generalised advantage estimation", UNIT, Needs("--gamma above 0", lambda s: s.gamma)
    )
    initial_logstd: float = setting(
        0.0, "log σ of continuous actions at the start", FINITE, Needs("a new policy", lambda s: not s.load_path)
    )
    sizes: ClassVar[tuple[str, str]]  # the settings for the batch and for its minibatches

    def _shared_out(self, ranks: int, given: Collection[str]) -> dict[str, Any]:
        batch, minibatch = (getattr(self, name) for name in self.sizes)
        if self.sizes[0] not in given:
            while batch * _LEAST_UPDATES > self.num_timesteps and batch > _SHORT_BATCH:
                batch //= 2
            batch = max(batch // ranks, _LEAST_STEPS, _LEAST_STEPS_PER_COPY * self.num_env)
        return dict(zip(self.sizes, (batch, min(max(minibatch // ranks, LEAST_MINIBATCH), batch)), strict=True))

    @classmethod
    def idle_on(cls, ac_space: Any) -> set[str]:
        from gymnasium.spaces import Box

        return set() if isinstance(ac_space, Box) else {"initial_logstd"}

    def learn(self, env: Any, builder: Callable[..., Any] | None = None, **keywords: Any) -> Any:
        from baselines_bnn.envs.vector import as_vec_env

        # A preset's σ is no reason for a notice on a task that has none.
        unasked = self.initial_logstd and "initial_logstd" not in self.changes()
        idle = unasked and self.idle_on(as_vec_env(env).action_space)
        return RunSettings.learn(replace(self, initial_logstd=0.0) if idle else self, env, builder, **keywords)


def declared_group(cls: type, name: str) -> str:
    """The heading of a setting in --help."""
    one = declared(cls).get(name)
    return "critic" if name in ALPHA_FLAGS else one.metadata.get("group", "algorithm") if one else ""


def require_within(values: Any, name: str, limit: str) -> None:
    if (getattr(values, name) or 0) > getattr(values, limit):
        raise UsageError(f"{name} ({getattr(values, name):g}) exceeds {limit} ({getattr(values, limit):g}).")
