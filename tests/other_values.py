"""For each declared setting a value that is not its default, and what else it needs to have an effect."""

from support import DATA

from baselines_bnn.fields import Range, declared, kind_of
from baselines_bnn.runs.algorithms import ALGORITHMS

_VALUES = {
    "env": "tasks:Counter-v0", "env_kwargs": {"max_episode_steps": 7}, "env_wrapper": ["tasks:Doubled"],
    "log_info": ["is_success"], "critic": "ensemble", "actor_widths": [6, 5], "critic_widths": [7, 4],
    "noise_type": "ou_0.3", "action_layer": 0, "eval_interval": 2, "risk": -1e-2, "num_timesteps": 256, "num_layers": 3,
    "timesteps_per_actorbatch": 96, "timesteps_per_batch": 96, "clip_param": 1e-4, "clip_norm": 1e-3,
    "memory_limit": 20, "random_steps": 40, "warmup_steps": 40, "stop_at_return": -1e9, "max_minutes": 1e-9,
    "actor_averaging": 1.0,
}  # fmt: skip
_NEEDS = {
    "prior_scale": {"mask_refresh": "never"},
    "her": {"env": "tasks:Goal-v0"},
    "network": {"env": "tasks:Spot-v0"},
    "cnn_size": {"env": "tasks:Spot-v0", "network": "cnn"},
    "sticky_steps": {"random_steps": 40},
    "few_actions": {"preset": "tuned"},
    "popart": {"normalize_returns": True},
    "target_pessimism": {"target_q": "lower"},
    "anneal_clip": {"clip_param": 1e-3},
}


def other_values(algorithm):
    """Setting -> its value and those that it needs."""
    cls, found = ALGORITHMS[algorithm], {}
    usual = cls.resolve({"env": "tasks:Target-v0", "preset": "paper"})
    for name, field in declared(cls).items():
        kind, allowed, default = kind_of(field), field.metadata["allowed"], getattr(usual, name)
        if name in _VALUES or name == "load_path":
            value = _VALUES.get(name, str(DATA / "format1" / algorithm))
        elif kind is bool:
            value = not default
        elif isinstance(allowed, Range):
            value = 3 if kind is int else 0.3
        else:
            value = next(choice for choice in allowed if choice != default)
        assert value != default, name
        found[name] = {key: v for key, v in _NEEDS.get(name, {}).items() if key in declared(cls)} | {name: value}
    return found
