"""What the benchmark measures, and which ratios it holds to a target."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

PEER_REQUIREMENTS = ("torch==2.13.0", "stable-baselines3", "sb3-contrib", "sbx-rl", "gymnasium[mujoco]")
_PEERS = {
    "ppo": {"Stable-Baselines3": "stable_baselines3", "SBX": "sbx"},
    "trpo": {"sb3-contrib": "sb3_contrib"},
    "ddpg": {"Stable-Baselines3": "stable_baselines3", "SBX": "sbx"},
}
# Algorithm -> keep_prob, and the targets for the plain critic and the α-critic against the fastest peer.
_TARGETS = {"ppo": (0.95, 8.0, 3.5), "trpo": (0.95, 7.0, 4.0), "ddpg": (0.99, 2.5, 0.8)}
_CHEETAH, _WALKER = "HalfCheetah-v5", "Walker2d-v5"


@dataclass(frozen=True)
class Case:
    name: str
    env: str
    library: str = "ours"
    algorithm: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    ranks: int = 1
    fill_replay: bool = False

    @property
    def is_peer(self) -> bool:
        return self.library not in ("ours", "bare")


class Ratio(NamedTuple):
    case: str
    against: tuple[str, ...]  # the fastest of these
    target: float


def _floors(name: str, env: str) -> list[Case]:
    """The task as we make it, without MuJoCo's profiler, and as Gymnasium makes it for the peers."""
    return [Case(f"{name} alone", env, "bare"), Case(f"{name} alone, stock", env, "bare", settings={"stock": True})]


def peers() -> tuple[list[Case], list[Ratio]]:
    cases, ratios = _floors("HalfCheetah", _CHEETAH), []
    for algorithm, (keep_prob, plain_target, alpha_target) in _TARGETS.items():
        name = algorithm.upper()
        others = [Case(f"{name}, {peer}", _CHEETAH, library, algorithm) for peer, library in _PEERS[algorithm].items()]
        plain = Case(f"{name}, plain", _CHEETAH, "ours", algorithm, {"critic": "plain"})
        alpha = Case(f"{name}, α", _CHEETAH, "ours", algorithm, {"keep_prob_V": keep_prob, "mc_samples": 50})
        cases += [plain, *others, alpha]
        against = tuple(other.name for other in others)
        ratios += [Ratio(plain.name, against, plain_target), Ratio(alpha.name, against, alpha_target)]
    return cases, ratios


def ranks() -> tuple[list[Case], list[Ratio]]:
    alone, stock = _floors("Walker2d", _WALKER)
    one, two, eight = (Case(f"TRPO Walker2d, α, -np {n}", _WALKER, "ours", "trpo", ranks=n) for n in (1, 2, 8))
    both = Case("Walker2d alone, -np 2", _WALKER, "bare", ranks=2)
    pairs = [(one, alone, 0.65), (one, stock, 0.65), (both, alone, 2.0), (two, one, 1.7), (eight, two, 0.8)]
    ratios = [Ratio(case.name, (base.name,), target) for case, base, target in pairs]
    return [alone, stock, both, one, two, eight], ratios


def growth() -> tuple[list[Case], list[Ratio]]:
    """Linear time is a tenth of the rate at ten times K, and the same rate at ten times the batch or the replay."""
    trpo = Case("TRPO, α, K 50, batch 1,024", _CHEETAH, "ours", "trpo")
    passes = Case("TRPO, α, K 500", _CHEETAH, "ours", "trpo", {"mc_samples": 500})
    batch = Case("TRPO, α, batch 10,240", _CHEETAH, "ours", "trpo", {"timesteps_per_batch": 10_240})
    small, large = (
        Case(f"DDPG, α, full replay of {n:,}", _CHEETAH, "ours", "ddpg", {"memory_limit": n}, fill_replay=True)
        for n in (10**6, 10**7)
    )
    pairs = [(passes, trpo, 0.1), (batch, trpo, 1.0), (large, small, 1.0)]
    return [trpo, passes, batch, small, large], [Ratio(case.name, (base.name,), target) for case, base, target in pairs]


SUITES = {"peers": peers, "ranks": ranks, "growth": growth}
