"""The courses, and who runs on them with which settings."""

from typing import Any, NamedTuple

LIMIT_MINUTES = 40
SEEDS = (11, 12, 13)


class Course(NamedTuple):
    """A run ends when it holds the threshold, or without one, after these steps."""

    env: str
    threshold: float | None = None
    steps: int | None = None
    success: str | None = None  # the entry of `info` that reports it


class Entry(NamedTuple):
    library: str  # "ours", or the module of a peer
    algorithm: str
    settings: str = "defaults"

    @property
    def name(self) -> str:
        return "-".join(self)


COURSES = {
    "Walker2d": Course("Walker2d-v5", 3500),
    "HalfCheetah": Course("HalfCheetah-v5", 6000),
    "Humanoid": Course("Humanoid-v5", 5000),
    "PointMaze": Course("gymnasium_robotics:PointMaze_UMaze-v3", steps=20_000, success="success"),
    "CarRacing": Course("CarRacing-v3", steps=40_960),
}
_SB3, _CONTRIB = "stable_baselines3", "sb3_contrib"
_PEERS = {
    "ppo": [(_SB3, "ppo"), ("sbx", "ppo")],
    "trpo": [(_CONTRIB, "trpo")],
    "ddpg": [
        *((library, algorithm) for library in (_SB3, "sbx") for algorithm in ("sac", "td3")),
        *((library, algorithm) for library in (_CONTRIB, "sbx") for algorithm in ("tqc", "crossq")),
    ],
}
# Those that led their class in the pilots of results/race/pilots.
_BEST_PEERS = {
    "Walker2d": ("sbx-sac-zoo", "sbx-ppo-normalized", "sb3_contrib-trpo-normalized"),
    "HalfCheetah": ("sbx-tqc-zoo", "sbx-ppo-normalized", "sb3_contrib-trpo-zoo"),
    "Humanoid": ("sbx-sac-zoo", "sbx-ppo-normalized", "sb3_contrib-trpo-normalized"),
}

# `normalize`, `copies`, `noise` and `her` are for the worker, and the other keywords for the peer's constructor.
_OTHERS: dict[str, dict[str, Any]] = {
    "defaults": {},
    "normalized": {"normalize": True, "copies": 8, "n_steps": 256},
    "her": {"policy": "MultiInputPolicy", "her": True, "noise": 0.1, "learning_starts": 1000},
    "cnn": {"policy": "CnnPolicy"},
}
# RL Baselines3 Zoo's settings for the -v4 tasks, at its commit 22e3ff2.
_WIDE = {"log_std_init": -2, "ortho_init": False, "activation_fn": "relu", "net_arch": [256, 256]}
_PPO_NAMES = "batch_size gamma learning_rate ent_coef clip_range n_epochs gae_lambda max_grad_norm vf_coef"
_PPO = {
    "HalfCheetah": (64, 0.98, 2.0633e-05, 0.000401762, 0.1, 20, 0.92, 0.8, 0.58096),
    "Humanoid": (256, 0.95, 3.56987e-05, 0.00238306, 0.3, 5, 0.9, 2, 0.431892),
    "Walker2d": (32, 0.99, 5.05041e-05, 0.000585045, 0.1, 20, 0.95, 1, 0.871923),
}
_ZOO: dict[str, dict[str, Any]] = {
    "ppo": {"normalize": True, "n_steps": 512},
    "trpo": {"normalize": True, "copies": 2, "n_steps": 1024, "cg_max_steps": 25, "n_critic_updates": 20},
    "sac": {"learning_starts": 10_000},
    "tqc": {"learning_starts": 10_000},
    "td3": {"learning_starts": 10_000, "noise": 0.1, "policy_kwargs": {"net_arch": [400, 300]}},
    "crossq": {"learning_starts": 5000, "policy_kwargs": {"net_arch": {"pi": [256, 256], "qf": [2048, 2048]}}},
}


def entries(algorithm: str, course: str) -> list[Entry]:
    """Ours, and the peers of its class."""
    ours = Entry("ours", algorithm)
    if course == "PointMaze":
        return [ours, Entry(_SB3, "ddpg", "her")] * (algorithm == "ddpg")
    if course == "CarRacing":
        return [ours, Entry(_SB3, "ppo", "cnn")] * (algorithm == "ppo")
    kinds = ("defaults", "zoo", *["normalized"] * (algorithm != "ddpg"))
    return [ours, *(Entry(*peer, kind) for peer in _PEERS[algorithm] for kind in kinds)]


def is_finalist(entry: Entry, course: str) -> bool:
    """Ours, and the best peer. On a course without pilots, every peer is."""
    return entry.library == "ours" or entry.name in _BEST_PEERS.get(course, [entry.name])


def keywords(entry: Entry, course: str) -> dict[str, Any]:
    if entry.settings != "zoo":
        return _OTHERS[entry.settings]
    own: dict[str, Any] = {"target_kl": 0.04} if (entry.algorithm, course) == ("trpo", "HalfCheetah") else {}
    if entry.algorithm == "ppo":
        own = dict(zip(_PPO_NAMES.split(), _PPO[course], strict=True))
        own |= {} if course == "Walker2d" else {"policy_kwargs": _WIDE}
    return _ZOO[entry.algorithm] | own
