"""Telling runs apart by their settings: what differs from the paper's, and a name made of that."""

import hashlib
import re
from dataclasses import asdict, fields
from typing import Any

from baselines_bnn.runs.algorithms import ALGORITHMS

_ABOUT_THE_RUN = ("env", "seed", "critic", "num_timesteps")
_LONGEST_NAME = 150


def changes(algorithm: str, settings: dict[str, Any]) -> dict[str, Any]:
    """The flags, besides task, seed, critic and length, that give these resolved settings."""
    cls = ALGORITHMS[algorithm]
    known = {field.name for field in fields(cls)}
    given = {name: settings[name] for name in ("env", "critic")}
    found: dict[str, Any] = {}
    # In this order, because the defaults of τ and of the penalty follow from earlier settings.
    for names in (["normalize_returns"], [name for name in settings if name != "critic_l2_reg"], ["critic_l2_reg"]):
        paper = asdict(cls(**given, **{name: value for name, value in found.items() if name in known}).resolved())
        found |= {
            n: settings[n] for n in names if n not in _ABOUT_THE_RUN and n in settings and settings[n] != paper.get(n)
        }
    return found


def show(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return name if value else f"no-{name}"
    return f"{name}={value:.12g}" if isinstance(value, float) else f"{name}={value}"


def run_name(algorithm: str, settings: dict[str, Any], ranks: int) -> str:
    """It depends on this run alone, so it stays the same when a grid grows."""
    differences = changes(algorithm, settings)
    if settings["num_timesteps"] != ALGORITHMS[algorithm]().num_timesteps:
        differences["steps"] = settings["num_timesteps"]
    if ranks > 1:
        differences["ranks"] = ranks
    stem = "-".join(
        [algorithm, settings["env"], settings["critic"], *(show(*item) for item in sorted(differences.items()))]
    )
    safe = re.sub(r"[^\w.=+-]", "_", stem, flags=re.ASCII)
    if safe != stem or len(safe) > _LONGEST_NAME:
        safe = f"{safe[:_LONGEST_NAME]}-{hashlib.sha1(stem.encode()).hexdigest()[:8]}"
    return f"{safe}-seed{settings['seed']}"
