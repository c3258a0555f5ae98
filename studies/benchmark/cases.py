"""What the benchmark measures, and which ratios it takes."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

PEER_REQUIREMENTS = (
    "torch",
    "stable-baselines3",
    "sb3-contrib",
    "sbx-rl",
    "gymnasium[mujoco]",
    "gymnasium-robotics",
)
_PEERS = {
    "ppo": {"Stable-Baselines3": "stable_baselines3", "SBX": "sbx"},
    "trpo": {"sb3-contrib": "sb3_contrib"},
    "ddpg": {"Stable-Baselines3": "stable_baselines3", "SBX": "sbx"},
}
# Suite -> algorithm, and the settings that both sides get.
_TRAINING: dict[str, tuple[str, dict[str, Any]]] = {
    "ppo": ("ppo", {}),
    "trpo": ("trpo", {}),
    "ddpg": ("ddpg", {}),
    "ppo256": ("ppo", {"num_hidden": 256}),
    "ddpg256": ("ddpg", {"num_hidden": 256, "batch_size": 256, "nb_train_steps": 100, "nb_epoch_cycles": 1}),
}
_QUERIES = ("predict", "posterior", "interval", "unfamiliar", "act", "step")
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
    query: str | None = None  # in the place of training, this call on one observation

    @property
    def is_peer(self) -> bool:
        return self.library not in ("ours", "bare")


class Ratio(NamedTuple):
    case: str  # a case's name, or for the fastest of several, what their names have before " ×"
    against: tuple[str, ...]  # the fastest of these


def _floors(name: str, env: str) -> list[Case]:
    """The task as we make it, without MuJoCo's profiler, and as Gymnasium makes it for the peers."""
    return [Case(f"{name} alone", env, "bare"), Case(f"{name} alone, stock", env, "bare", settings={"stock": True})]


def _training(suite: str) -> tuple[list[Case], list[Ratio]]:
    """Each side has one copy of the task and several, with the same batches and gradient steps."""
    algorithm, shared = _TRAINING[suite]
    title = algorithm.upper() + f" {shared.get('num_hidden', '')}".rstrip()
    cases: list[Case] = []

    def enter(name: str, library: str, settings: dict[str, Any], kind: str = algorithm) -> list[str]:
        for copies in (1, 10 if algorithm == "ddpg" else 16):
            sizes = {"num_env": copies} | ({"nb_rollout_steps": 100 // copies} if algorithm == "ddpg" else {})
            cases.append(Case(f"{title}, {name} × {copies}", _CHEETAH, library, kind, shared | sizes | settings))
        return [case.name for case in cases[-2:]]

    against = tuple(name for peer, library in _PEERS[algorithm].items() for name in enter(peer, library, {}))
    alpha = {"keep_prob_V": 0.99 if algorithm == "ddpg" else 0.95, "mc_samples": 50}
    critics: dict[str, Any] = {"plain": {"critic": "plain"}, "α": alpha, "α last": alpha | {"dropout_layers": "last"}}
    for name, own in critics.items():
        enter(name, "ours", own)
    ratios = [Ratio(f"{title}, {name}", against) for name in critics]
    if algorithm == "ddpg":
        enter("ensemble of 2", "ours", {"critic": "ensemble", "mc_samples": 2, "target_q": "min"})
        ratios.append(Ratio(f"{title}, ensemble of 2", tuple(enter("SBX TD3", "sbx", {}, "td3"))))
    return cases, ratios


def peers() -> tuple[list[Case], list[Ratio]]:
    """The three algorithms at width 64. They and those at 256 are also suites of their own, which take less memory."""
    suites = [_training(name) for name in _PEERS]
    return [case for cases, _ in suites for case in cases], [ratio for _, ratios in suites for ratio in ratios]


def queries() -> tuple[list[Case], list[Ratio]]:
    peer = Case("predict, Stable-Baselines3", _CHEETAH, "stable_baselines3", "ppo", query="predict")
    ours = [Case(query, _CHEETAH, "ours", "ppo", query=query) for query in _QUERIES]
    return [peer, *ours], [Ratio(case.name, (peer.name,)) for case in ours]


def _default(algorithm: str, name: str, env: str, ranks: int = 1, **changes: Any) -> Case:
    """With no flags, except that DDPG trains from its first step."""
    settings = {"preset": "tuned", **changes} | ({"random_steps": 0} if algorithm == "ddpg" else {})
    return Case(f"{algorithm.upper()}, {name}", env, "ours", algorithm, settings, ranks)


def _ratios_within(pairs: list[tuple[Case, Case]]) -> tuple[list[Case], list[Ratio]]:
    cases = {case.name: case for pair in pairs for case in pair}
    return list(cases.values()), [Ratio(case.name, (base.name,)) for case, base in pairs]


def posterior() -> tuple[list[Case], list[Ratio]]:
    """On HalfCheetah, whose cheap steps leave the critic its largest share of the time."""
    return _ratios_within(
        [(_default(name, "default", _CHEETAH), _default(name, "plain", _CHEETAH, critic="plain")) for name in _PEERS]
    )


def _alone(ranks: int) -> Case:
    return Case(f"Gymnasium alone, -np {ranks}", _WALKER, "bare", settings={"stock": True}, ranks=ranks)


def ranks() -> tuple[list[Case], list[Ratio]]:
    pairs = [(_default(name, "-np 2", _WALKER, 2), _default(name, "-np 1", _WALKER)) for name in _PEERS]
    return _ratios_within([(_alone(2), _alone(1)), *pairs])


def headline() -> tuple[list[Case], list[Ratio]]:
    two, eight = (_default("trpo", f"-np {count}", _WALKER, count) for count in (2, 8))
    return _ratios_within([(eight, two), (eight, _alone(2))])


def growth() -> tuple[list[Case], list[Ratio]]:
    """Linear time is a tenth of the rate at ten times K, and the same rate at ten times the batch or the replay."""
    trpo = Case("TRPO, α, K 50, batch 1,024", _CHEETAH, "ours", "trpo")
    passes = Case("TRPO, α, K 500", _CHEETAH, "ours", "trpo", {"mc_samples": 500})
    batch = Case("TRPO, α, batch 10,240", _CHEETAH, "ours", "trpo", {"timesteps_per_batch": 10_240})
    small, large = (
        Case(f"DDPG, α, full replay of {n:,}", _CHEETAH, "ours", "ddpg", {"memory_limit": n}, fill_replay=True)
        for n in (10**6, 10**7)
    )
    return _ratios_within([(passes, trpo), (batch, trpo), (large, small)])


SUITES: dict[str, Any] = {
    **{name: partial(_training, name) for name in _TRAINING},
    "task": lambda: (_floors("HalfCheetah", _CHEETAH), []),
    "queries": queries,
    "posterior": posterior,
    "ranks": ranks,
    "headline": headline,
    "growth": growth,
    "peers": peers,
}
