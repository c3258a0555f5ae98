"""The options that choose a critic with several passes. Importing this needs no TensorFlow."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any

import cloudpickle
import numpy as np

from baselines_bnn.bnn.kinds import CRITICS, kind_of_critic
from baselines_bnn.errors import UsageError
from baselines_bnn.fields import (
    COUNT,
    FINITE,
    FRACTION,
    NOT_NEGATIVE,
    POSITIVE,
    Checked,
    Needs,
    inherited,
    setting,
)
from baselines_bnn.storage.pickles import unpickled
from baselines_bnn.storage.user_code import import_callable, reference_to, require_trust

# Conditions on a run's settings, which have these fields under the names of their flags.
DROPOUT = Needs("--critic alpha", lambda s: s.critic == "alpha")
PASSES = Needs("a critic with several passes, such as --critic alpha", lambda s: kind_of_critic(s.critic).has_passes)
_MASKS = Needs("--keep_prob_V below 1", lambda s: s.keep_prob_V != 1 or s.prior_scale, reset=False)
_SEVERAL = Needs("--mc_samples above 1", lambda s: s.mc_samples != 1 or ":" in s.critic, reset=False)
_DIVERGENCE = Needs("--alpha above 0", lambda s: s.alpha != 0, reset=False)
_DEEP = Needs(
    "two hidden layers, and dropout",
    lambda s: len(s.critic_widths or range(s.num_layers)) > 1 and (s.keep_prob_V != 1 or s.layer_norm_after_dropout),
    reset=False,
)
_FIXED = Needs("--mask_refresh never, or an ensemble", lambda s: s.critic != "alpha" or s.mask_refresh == "never")
SPREAD = (PASSES, _MASKS, _SEVERAL)


@dataclass(frozen=True)
class AlphaBNN(Checked):
    """Settings of the dropout critic of Henderson et al. (2017). Each field is a flag of the run scripts."""

    alpha: float = setting(
        0.5, "α of the divergence; 0 is dropout variational inference", NOT_NEGATIVE, DROPOUT, _MASKS, _SEVERAL
    )
    tau: float = setting(0.85, "precision τ, which weighs squared errors", POSITIVE, DROPOUT, flag="dropout_tau_V")
    keep_prob: float = setting(0.95, "probability of keeping a hidden unit", FRACTION, DROPOUT, flag="keep_prob_V")
    mc_samples: int = setting(50, "K, the number of dropout passes or of an ensemble's networks", COUNT, PASSES, _MASKS)
    energy: str = setting(
        "example", "Eq. 1 per example, or per minibatch as in the 2017 code", ("example", "minibatch"),
        DROPOUT, _MASKS, _SEVERAL, _DIVERGENCE,
    )  # fmt: skip
    mask_refresh: str = setting(
        "iteration", "when new masks are drawn; DDPG's iteration is a cycle", ("iteration", "minibatch", "never"),
        DROPOUT, _MASKS,
    )  # fmt: skip
    risk: float = setting(0.0, "improve the policy on mean + RISK · std; negative is cautious", FINITE, *SPREAD)
    sample_dropout: bool = setting(False, "use one pass, drawn for each state, in place of the mean", None, *SPREAD)
    layer_norm_after_dropout: bool = setting(
        False, "dropout, then layer norm, then activation, as in DroQ", None, DROPOUT
    )
    dropout_layers: str = setting(
        "all", "which hidden layers are masked; with last, all passes are one product", ("all", "last"), DROPOUT, _DEEP
    )
    prior_scale: float = setting(
        0.0,
        "size of a fixed random function added to each pass, in the critic's units",
        NOT_NEGATIVE,
        PASSES,
        _FIXED,
        _SEVERAL,
    )


@dataclass(frozen=True)
class CriticChoice(Checked):
    """A critic that a builder makes (docs/critics.md): "ensemble", "module:builder", or the builder itself."""

    builder: str | Callable[..., Any] = "ensemble"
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

    def find_builder(self) -> Callable[..., Any]:
        if callable(self.builder):
            return self.builder
        return import_callable(str(kind_of_critic(self.builder).builder), "critic's builder")

    def describe(self) -> dict[str, Any]:
        code = np.frombuffer(cloudpickle.dumps(self.builder), np.uint8) if callable(self.builder) else None
        return {one.name: getattr(self, one.name) for one in fields(self)} | {"builder": self.name, "code": code}

    @staticmethod
    def rebuild(description: dict[str, Any], trust: bool, builder: Any) -> "CriticChoice":
        """What `describe` saved. Unless `builder` replaces it, a user's builder runs only if trusted."""
        saved = CriticChoice(**{name: value for name, value in description.items() if name != "code"})
        if builder is not None:
            return replace(saved, builder=builder)
        if description["code"] is None and saved.name in CRITICS:
            return saved
        require_trust(trust, "This model's critic", saved.name, "pass its builder as critic=")
        code = description["code"]
        return saved if code is None else replace(saved, builder=unpickled(code))


Option = AlphaBNN | CriticChoice | None


def one_option(alpha_bnn: AlphaBNN | None, critic: Any) -> Option:
    """From the two keywords that choose a critic."""
    if critic is None:
        return alpha_bnn
    if alpha_bnn is not None:
        raise UsageError("Give alpha_bnn or critic, not both.")
    return critic if isinstance(critic, CriticChoice) else CriticChoice(critic)
