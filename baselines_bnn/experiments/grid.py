"""From a sweep's description to its list of runs."""

import difflib
import itertools
import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

from baselines_bnn.base.errors import UsageError
from baselines_bnn.base.ranges import check_ranges
from baselines_bnn.experiments.variants import run_name
from baselines_bnn.runs.algorithms import ALGORITHMS
from baselines_bnn.training.settings import RunSettings, field_type

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).with_name("sweeps").glob("*.toml"))}
MAX_RUNS = 100_000
_KEYS = ("algorithms", "envs", "critics", "seeds", "ranks", "settings")
_AXES = {"env": "envs", "seed": "seeds", "critic": "critics"}


@dataclass(frozen=True)
class Job:
    settings: RunSettings  # resolved
    ranks: int

    @cached_property
    def name(self) -> str:
        return run_name(self.settings.algorithm, asdict(self.settings), self.ranks)


def read_grids(path: Path) -> list[dict[str, Any]]:
    """The file's [[grid]] tables, each completed by the keys at its top; without any, those keys are the grid."""
    try:
        top = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise UsageError(f"{path} is not valid TOML in UTF-8: {error}.") from error
    _check_keys(top, (*_KEYS, "grid"), "key")
    grids = _as_list(top.pop("grid", {}))
    if not all(isinstance(table, dict) and isinstance(table.get("settings", {}), dict) for table in (top, *grids)):
        raise UsageError(f"In {path}, grid and settings must be tables, such as [[grid]] and [settings].")
    return [top | grid | {"settings": top.get("settings", {}) | grid.get("settings", {})} for grid in grids]


def expand(grids: Sequence[Mapping[str, Any]]) -> list[Job]:
    """Every distinct run, seed by seed, so that a sweep that stops early is balanced."""
    jobs = {job.name: job for grid in grids for job in _jobs(grid)}
    return sorted(jobs.values(), key=lambda job: job.settings.seed)


def _jobs(grid: Mapping[str, Any]) -> Iterator[Job]:
    from baselines_bnn.envs.tasks import resolve_task

    _check_keys(grid, _KEYS, "key")
    defaults = {"critics": ["plain", "l2", "alpha"], "seeds": [1, 2, 3], "ranks": 1}
    axes = {key: _as_list(grid.get(key, defaults.get(key, []))) for key in _KEYS[:-1]}
    if empty := [key for key, values in axes.items() if not values]:
        raise UsageError(f"The sweep names no {empty[0]}.")
    _check_keys(axes["algorithms"], ALGORITHMS, "algorithm")
    varied = _varied(grid.get("settings", {}), [ALGORITHMS[name] for name in axes["algorithms"]])
    count = 1
    for values in (*axes.values(), *varied.values()):
        count *= len(values)
    if count > MAX_RUNS:
        raise UsageError(f"The grid has {count:,} runs, and a sweep takes at most {MAX_RUNS:,}.")
    envs = [resolve_task(str(env))[0] for env in axes["envs"]]

    used = set()
    for algorithm, env, critic, ranks in itertools.product(axes["algorithms"], envs, axes["critics"], axes["ranks"]):
        cls = ALGORITHMS[algorithm]
        check_ranges({"ranks": ranks})
        # A setting applies where it means something: τ to the α-critic, max_kl to TRPO.
        unused = cls(critic=critic).unused()
        names = [field.name for field in fields(cls) if field.name in varied and field.name not in unused]
        used.update(names)
        for seed, *values in itertools.product(axes["seeds"], *(varied[name] for name in names)):
            typed = {
                name: _typed(cls, name, value) for name, value in zip(["seed", *names], [seed, *values], strict=True)
            }
            yield Job(cls(env=env, critic=critic, **typed).resolved(), int(ranks))
    if idle := set(varied) - used:
        raise UsageError(f"The setting {min(idle)} has no effect on the critics of its grid.")


def _varied(settings: Mapping[str, Any], classes: Sequence[type[RunSettings]]) -> dict[str, list[Any]]:
    """Each setting's values, under the name or names that these algorithms have for it."""
    spellings: dict[str, set[str]] = {}
    for field in (field for cls in classes for field in fields(cls)):
        for spelling in (field.name, *field.metadata["aliases"]):
            spellings.setdefault(spelling, set()).add(field.name)
    settings = {name.replace("-", "_"): _as_list(values) for name, values in settings.items()}
    _check_keys(settings, spellings, "setting")
    for name, values in settings.items():
        if name in _AXES or not values:
            raise UsageError(f"Give {name} as {_AXES[name]}, not as a setting." if values else f"{name} has no values.")
    return {name: values for spelling, values in settings.items() for name in spellings[spelling]}


def _typed(cls: type, name: str, value: Any) -> Any:
    kind = field_type(cls, name)
    if kind in (int, float) and type(value) in (int, float) and (kind is float or float(value).is_integer()):
        return kind(value)
    if type(value) is not kind:
        wanted = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}[kind]
        raise UsageError(f"{name} must be {wanted}, not {value!r}.")
    return value


def _check_keys(given: Iterable[Any], known: Iterable[str], what: str) -> None:
    known = list(known)
    for key in given:
        if key not in known:
            close = difflib.get_close_matches(str(key), known, 1)
            hint = f"did you mean {close[0]}?" if close else f"it must be one of {', '.join(known)}."
            raise UsageError(f"Unknown {what} {key!r}; {hint}")


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
