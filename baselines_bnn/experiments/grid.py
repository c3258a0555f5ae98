"""From a sweep's description to its list of runs."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, get_origin

from baselines_bnn.console.messages import notice
from baselines_bnn.errors import UsageError
from baselines_bnn.experiments.variants import run_name
from baselines_bnn.fields import COUNT, Flags, Switch, check, declared, idle_notices, kind_of, require_known, respell
from baselines_bnn.runs.algorithms import ALGORITHMS, settings_class
from baselines_bnn.runs.implied import implied_by_name
from baselines_bnn.storage.files import read_toml
from baselines_bnn.training.settings import RunSettings

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).with_name("sweeps").glob("*.toml"))}
MAX_RUNS = 100_000
_KEYS = ("algorithms", "envs", "critics", "seeds", "ranks", "settings")
_AXES = {"env": "envs", "seed": "seeds", "critic": "critics"}
_FIELDS = {name: one for cls in ALGORITHMS.values() for name, one in declared(cls).items()}


@dataclass(frozen=True)
class Job:
    settings: RunSettings
    ranks: int

    @cached_property
    def name(self) -> str:
        return run_name(self.settings.algorithm, self.settings.as_json(), self.ranks)


def read_grids(path: Path) -> list[Flags]:
    """The file's [[grid]] tables, each completed by the keys at its top; without any, those keys are the grid."""
    top = read_toml(path)
    _check_keys(top, (*_KEYS, "grid"))
    grids = _as_list(top.pop("grid", {}))
    if not all(isinstance(table, dict) and isinstance(table.get("settings", {}), dict) for table in (top, *grids)):
        raise UsageError(f"In {path}, grid and settings must be tables, such as [[grid]] and [settings].")
    return [override(override({}, top), grid) for grid in grids]


def override(grid: Mapping[str, Any], changes: Mapping[str, Any]) -> Flags:
    """`changes` replace a grid's keys, and among its settings those of the same name, however that is spelled."""
    given = changes.get("settings", {})
    new = {name.replace("-", "_"): values for name, values in given.items()}
    if len(new) < len(given) or len(_as_list(({**grid, **changes}).get("algorithms", []))) == 1:
        respell(given.items(), *(_classes({**grid, **changes}) or ALGORITHMS.values()))  # names what is there twice
    replaced = {name for name, one in _FIELDS.items() if new.keys() & set(one.metadata["aliases"])}
    kept = {name: values for name, values in grid.get("settings", {}).items() if name not in replaced}
    return {**grid, **changes, "settings": kept | new}


def takes_a_list(name: str) -> bool:
    one = _FIELDS.get(name.replace("-", "_"))
    return one is not None and get_origin(kind_of(one)) is list


def named_code(grid: Mapping[str, Any]) -> Iterator[Flags]:
    """Each of a grid's values that may name code, as a flag."""
    yield from ({"env": str(env)} for env in _as_list(grid.get("envs", [])))
    yield from ({"critic": critic} for critic in _as_list(grid.get("critics", [])))
    for wrappers in _as_list(grid.get("settings", {}).get("env_wrapper", [])):
        yield {"env_wrapper": list(map(str, _as_list(wrappers)))}


def expand(grids: Sequence[Mapping[str, Any]]) -> list[Job]:
    """Every distinct run, seed by seed, so that a sweep that stops early is balanced."""
    jobs: dict[str, Job] = {}
    for job in (job for grid in grids for job in _jobs(grid)):
        jobs.setdefault(job.name, job)
    return sorted(jobs.values(), key=lambda job: job.settings.seed)


def _jobs(grid: Mapping[str, Any]) -> Iterator[Job]:
    from baselines_bnn.envs.tasks import resolve_task

    _check_keys(grid, _KEYS)
    defaults = {"critics": ["plain", "l2", "alpha"], "seeds": [1, 2, 3], "ranks": 1}
    axes = {key: _as_list(grid.get(key, defaults.get(key, []))) for key in _KEYS[:-1]}
    if empty := [key for key, values in axes.items() if not values]:
        raise UsageError(f"The sweep names no {empty[0]}.")
    varied = _varied(grid.get("settings", {}), _classes(grid))
    if (count := math.prod(map(len, (*axes.values(), *varied.values())))) > MAX_RUNS:
        raise UsageError(f"The grid has {count:,} runs, and a sweep takes at most {MAX_RUNS:,}.")
    envs = [resolve_task(str(env))[0] for env in axes["envs"]]

    # A setting applies where it means something: τ to the α-critic, max_kl to TRPO.
    used, idle = set[str](), dict[str, Switch]()
    for cls, env, critic, ranks in itertools.product(_classes(grid), envs, axes["critics"], axes["ranks"]):
        check("ranks", ranks, COUNT)
        own = _own(varied, cls)
        for seed, *values in itertools.product(axes["seeds"], *own.values()):
            given = {"env": env, "critic": critic, "seed": seed, **dict(zip(own, values, strict=True))}
            settings = cls.resolve(implied_by_name(cls, given) | given, int(ranks))
            lacking = settings.switched_off()
            used, idle = used | (own.keys() - lacking), lacking | idle
            yield Job(settings, int(ranks))
    notice(*idle_notices(idle, varied.keys() - used, prefix="the setting "))


def _classes(grid: Mapping[str, Any]) -> list[type[RunSettings]]:
    return [settings_class(name) for name in _as_list(grid.get("algorithms", []))]


def _varied(settings: Mapping[str, Any], classes: Sequence[type[RunSettings]]) -> dict[str, list[Any]]:
    """Each setting's values. For a setting that is itself a list, only a list of lists is varied."""
    varied = {}
    for spelling, given in settings.items():
        respell([(spelling, given)], *classes)
        name, values = spelling.replace("-", "_"), _as_list(given)
        if name in _AXES or not values:
            raise UsageError(f"Give {name} as {_AXES[name]}, not as a setting." if values else f"{name} has no values.")
        varied[name] = [values] if takes_a_list(name) and not all(isinstance(v, list) for v in values) else values
    return varied


def _own(varied: dict[str, list[Any]], cls: type[RunSettings]) -> dict[str, list[Any]]:
    """Those that this algorithm has, under its names. A setting's own name beats an alias."""
    found = {one.name: [n for n in (one.name, *one.metadata["aliases"]) if n in varied] for one in fields(cls)}
    return {name: varied[spellings[0]] for name, spellings in found.items() if spellings}


def _check_keys(given: Iterable[Any], known: Sequence[str]) -> None:
    for key in given:
        require_known(key, known, "key")


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
