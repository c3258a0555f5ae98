"""Telling runs apart by their settings: what differs from the paper's, and a name made of that."""

import functools
import hashlib
import json
import re

from baselines_bnn.fields import Flags
from baselines_bnn.runs import config
from baselines_bnn.runs.algorithms import ALGORITHMS

_ABOUT_THE_RUN = ("env", "env_kwargs", "env_wrapper", "seed", "critic", "num_timesteps", "log_info")
_LONGEST_NAME = 150


def changes(algorithm: str, settings: Flags, ranks: int = 1) -> Flags:
    """The flags, besides task, seed, critic and length, that give these resolved settings."""
    return dict(_changes(algorithm, json.dumps(settings | {"seed": 0}), ranks))


@functools.lru_cache(4096)
def _changes(algorithm: str, settings: str, ranks: int) -> Flags:
    found = config.changes(ALGORITHMS[algorithm].recorded(json.loads(settings)), ranks)
    return {name: value for name, value in found.items() if name not in _ABOUT_THE_RUN}


def show(name: str, value: object) -> str:
    if isinstance(value, bool):
        return name if value else f"no-{name}"
    if isinstance(value, list):
        return f"{name}={'+'.join(map(str, value))}"
    return f"{name}={value:.12g}" if isinstance(value, float) else f"{name}={value}"


def run_name(algorithm: str, settings: Flags, ranks: int) -> str:
    """It depends on this run alone, so it stays the same when a grid grows."""
    differences = changes(algorithm, settings, ranks)
    if settings["num_timesteps"] != ALGORITHMS[algorithm].num_timesteps:
        differences["steps"] = settings["num_timesteps"]
    if ranks > 1:
        differences["ranks"] = ranks
    task = [f"{key}={value!r}" for key, value in (settings.get("env_kwargs") or {}).items()]
    task += settings.get("env_wrapper") or []
    stem = "-".join(
        [algorithm, settings["env"], *task, settings["critic"], *(show(*item) for item in sorted(differences.items()))]
    )
    safe = re.sub(r"[^\w.=+-]", "_", stem, flags=re.ASCII)
    if safe != stem or len(safe) > _LONGEST_NAME:
        safe = f"{safe[:_LONGEST_NAME]}-{hashlib.sha1(stem.encode()).hexdigest()[:8]}"
    return f"{safe}-seed{settings['seed']}"
