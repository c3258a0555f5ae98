"""The options that choose a critic with several passes. Importing this needs no TensorFlow."""

from dataclasses import dataclass, fields, replace

from baselines_bnn.bnn.kinds import CRITICS, kind_of_critic
from baselines_bnn.errors import UsageError
from baselines_bnn.fields import COUNT, FINITE, FRACTION, NOT_NEGATIVE, POSITIVE, Checked, Switch, inherited, setting
from baselines_bnn.storage.archives import State
from baselines_bnn.storage.pickles import pickled_without_data, unpickled
from baselines_bnn.storage.user_code import Builder, has_import_name, import_callable, reference_to, require_trust

# These look at a run's settings, which have the fields below under the names of their flags.
DROPOUT = Switch("--critic alpha", lambda s: s.critic == "alpha")
PASSES = Switch("a critic with several passes, such as --critic alpha", lambda s: kind_of_critic(s.critic).has_passes)
_FOLLOWING = Switch("--critic alpha, and a τ that is not fixed", lambda s: s.critic == "alpha" and not s.dropout_tau_V)
_FIXED_PASSES = Switch(
    "--mask_refresh never, or an ensemble",
    lambda s: s.mask_refresh == "never" if s.critic == "alpha" else PASSES.is_on(s),
)


@dataclass(frozen=True)
class AlphaBNN(Checked):
    """Settings of the dropout critic of Henderson et al. (2017). Each field is a flag of the run scripts."""

    alpha: float = setting(0.5, "α of the divergence; 0 is dropout variational inference", NOT_NEGATIVE, DROPOUT)
    tau: float | None = setting(
        None, "a fixed precision τ, which weighs squared errors", POSITIVE, DROPOUT, flag="dropout_tau_V"
    )
    keep_prob: float = setting(0.95, "probability of keeping a hidden unit", FRACTION, DROPOUT, flag="keep_prob_V")
    mc_samples: int = setting(50, "K, the number of dropout passes or of an ensemble's networks", COUNT, PASSES)
    energy: str = setting(
        "example",
        "apply Eq. 1 to each example, or to each minibatch as the 2017 code did",
        ("example", "minibatch"),
        DROPOUT,
    )
    mask_refresh: str = setting(
        "iteration",
        "when new masks are drawn; DDPG's iteration is a cycle",
        ("iteration", "minibatch", "never"),
        DROPOUT,
    )
    risk: float = setting(0.0, "improve the policy on mean + RISK · std; negative is cautious", FINITE, PASSES)
    sample_dropout: bool = setting(False, "use one pass, drawn for each state, in place of the mean", None, PASSES)
    layer_norm_after_dropout: bool = setting(
        False, "apply dropout, then layer norm, then the activation, as in DroQ", None, DROPOUT
    )
    dropout_layers: str = setting(
        "all", "which hidden layers have dropout; last is much faster", ("all", "last"), DROPOUT
    )
    prior_scale: float = setting(
        0.0, "size of a fixed random function that is added to each pass", NOT_NEGATIVE, _FIXED_PASSES
    )

    relative_tau: float = setting(8.0, "τ is this number over the critic's running squared error", POSITIVE, _FOLLOWING)


@dataclass(frozen=True)
class CriticChoice(Checked):
    """A critic that a builder makes (docs/critics.md): "ensemble", "module:builder", or the builder itself."""

    builder: str | Builder = "ensemble"
    mc_samples: int = inherited(AlphaBNN, "mc_samples", 5)
    risk: float = inherited(AlphaBNN, "risk", 0.0)
    sample_dropout: bool = inherited(AlphaBNN, "sample_dropout", False)
    prior_scale: float = inherited(AlphaBNN, "prior_scale", 0.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (callable(self.builder) or kind_of_critic(self.builder).builder):
            raise UsageError(f"Choose the {self.builder} critic with alpha_bnn= and critic_l2_reg=, not with critic=.")

    @property
    def name(self) -> str:
        return reference_to(self.builder) if callable(self.builder) else self.builder

    def find_builder(self) -> Builder:
        if callable(self.builder):
            return self.builder
        return import_callable(str(kind_of_critic(self.builder).builder), "critic's builder")

    def describe(self) -> State:
        code = pickled_without_data(self.builder) if callable(self.builder) else None
        return {one.name: getattr(self, one.name) for one in fields(self)} | {"builder": self.name, "code": code}

    @staticmethod
    def rebuild(description: State, trust: bool, builder: Builder | None) -> "CriticChoice":
        """What `describe` saved. Unless `builder` replaces it, a user's builder runs only if trusted."""
        saved = CriticChoice(**{name: value for name, value in description.items() if name != "code"})
        if builder is not None:
            return replace(saved, builder=builder)
        if description["code"] is None and saved.name in CRITICS:
            return saved
        require_trust(trust, "This model's critic", saved.name, "pass its builder as critic=")
        code = description["code"]
        if code is None and not has_import_name(saved.name):
            raise UsageError(f"The code of the critic {saved.name} is not in this model: pass its builder as critic=.")
        return saved if code is None else replace(saved, builder=unpickled(code, "pass its builder as critic="))


Option = AlphaBNN | CriticChoice | None
CriticName = str | Builder | CriticChoice  # what critic= takes


def one_option(alpha_bnn: AlphaBNN | None, critic: CriticName | None) -> Option:
    """From the two keywords that choose a critic."""
    if critic is None:
        return alpha_bnn
    if alpha_bnn is not None:
        raise UsageError("Give alpha_bnn or critic, not both.")
    return critic if isinstance(critic, CriticChoice) else CriticChoice(critic)
