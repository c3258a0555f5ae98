"""The option that turns a critic into an α-BNN."""

from dataclasses import asdict, dataclass

from baselines_bnn.base.ranges import check_ranges


@dataclass(frozen=True)
class AlphaBNN:
    """Settings of the dropout critic of Henderson et al. (2017).

    alpha: the divergence. 0 is dropout variational inference, 1 the predictive likelihood.
    tau: the precision that weighs squared errors in the energy.
    keep_prob: the probability that a mask keeps a hidden unit.
    mc_samples: K, the number of passes.
    energy: "example" is Eq. 1 as printed. "minibatch" sums each pass's errors first, as the 2017 code did.
    mask_refresh: draw new masks every "iteration" (DDPG: cycle), every "minibatch", or "never".
    risk: the policy is improved on mean + risk · std of the passes. Negative is cautious.
    sample_dropout: one pass, drawn anew for each state, stands in for the mean.
    layer_norm_after_dropout: each hidden layer is dropout, layer norm, activation, as in DroQ.
    """

    alpha: float = 0.5
    tau: float = 0.85
    keep_prob: float = 0.95
    mc_samples: int = 50
    energy: str = "example"
    mask_refresh: str = "iteration"
    risk: float = 0.0
    sample_dropout: bool = False
    layer_norm_after_dropout: bool = False

    def __post_init__(self) -> None:
        check_ranges(asdict(self))
        object.__setattr__(self, "mc_samples", int(self.mc_samples))
