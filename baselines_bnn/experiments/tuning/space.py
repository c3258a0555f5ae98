"""A search space: the settings that are fixed, those that vary, and the points to try first."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from baselines_bnn.bnn.kinds import kind_of_critic
from baselines_bnn.errors import UsageError
from baselines_bnn.experiments.grid import takes_a_list
from baselines_bnn.fields import Flags, Range, Switch, checked, declared, kind_of, require_known, respell
from baselines_bnn.storage.files import read_toml
from baselines_bnn.training.settings import RunSettings

BUILT_IN = Path(__file__).with_name("spaces")
_OF_THE_SEARCH = ("env", "seed", "env_kwargs", "env_wrapper", "num_timesteps")  # or the returns would not compare


class Space:
    """Each of `axes` is one setting's range, or a choice among groups of flags, which Optuna sees as JSON."""

    def __init__(self, path: Path, cls: type[RunSettings], given: Flags) -> None:
        """given: flags, which beat the file."""
        self._cls, self._given, self.fixed = cls, given, dict(given)
        self.axes: dict[str, BaseDistribution] = {}
        top = read_toml(path)
        try:
            self._read(top)
        except UsageError as error:
            raise UsageError(f"In {path}: {error}") from error
        if not self.axes:
            raise UsageError(f"{path} leaves nothing to search, once the flags have fixed their settings.")

    def draw(self, trial: optuna.Trial) -> Flags:
        flags: Flags = {}
        for name, value in trial.params.items():
            if isinstance(value, str):
                flags |= json.loads(value)
            else:
                axis: Any = self.axes[name]
                flags[name] = value if isinstance(value, int) else min(max(float(f"{value:.3g}"), axis.low), axis.high)
        return self.fixed | flags

    def choices(self) -> list[Flags]:
        """Every group of flags that the space names."""
        axes = (axis for axis in self.axes.values() if isinstance(axis, CategoricalDistribution))
        groups = [self.fixed, *self.starts, *(json.loads(str(choice)) for axis in axes for choice in axis.choices)]
        return [checked(self._cls, group) for group in groups]

    def never_effective(self, env: str, ranks: int) -> dict[str, Switch]:
        """The settings that had no effect in any of a hundred random draws."""
        study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
        used, idle = set[str](), dict[str, Switch]()
        for flags in (self.draw(study.ask(self.axes)) for _ in range(100)):
            lacking = {
                n: s for n, s in self._cls.resolve(flags | {"env": env}, ranks).switched_off().items() if n in flags
            }
            used, idle = used | (flags.keys() - lacking.keys()), lacking | idle
        return {name: switch for name, switch in idle.items() if name not in used}

    def locate(self, settings: RunSettings) -> Flags:
        """Where resolved settings lie, on those axes that hold them and on which they have an effect."""
        idle, found = settings.switched_off(), {}

        def holds(group: Flags) -> bool:
            asked = self._cls(**group)
            return all(name in idle or getattr(asked, name) == getattr(settings, name) for name in group)

        for name, axis in self.axes.items():
            if isinstance(axis, CategoricalDistribution):
                groups = [json.loads(str(choice)) for choice in axis.choices]
                matching = [group for group in groups if holds(group)]
                if matching and any(group.keys() - idle.keys() for group in groups):
                    found[name] = json.dumps(max(matching, key=len))
            elif name not in idle and (value := getattr(settings, name)) is not None:
                found |= {name: value} if axis.low <= value <= axis.high else {}  # type: ignore[attr-defined]
        return found

    def _read(self, top: Flags) -> None:
        for key in top:
            require_known(key, ("settings", "start", "critics"), "key")
        self._require_tables(top)
        for critic, section in top.get("critics", {}).items():
            kind_of_critic(critic)
            for key in section:
                require_known(key, ("settings", "start"), "key")
        shared = top.get("settings", {})
        fixed = {name: shared[name] for name in ("critic", "preset") if isinstance(shared.get(name), str)}
        chosen = self._cls.resolve(fixed | self._given, 1).critic
        varies = "critic" in shared.keys() - fixed.keys() - self._given.keys()
        own = {} if varies else top.get("critics", {}).get(chosen, {})
        for name, values in (shared | own.get("settings", {})).items():
            self._add(name, values)
        starts = [a | b for a in top.get("start", []) for b in own.get("start", [{}])] or own.get("start", [])
        self.starts = [self.fixed | self._flags(start) for start in starts]

    def _require_tables(self, top: Flags) -> None:
        try:
            for section in (top, *top.get("critics", {}).values()):
                for table in (section.get("settings", {}), *section.get("start", [])):
                    table.keys()
        except (AttributeError, TypeError):
            raise UsageError("The parts must be tables: [settings], [[start]] and [critics.NAME.settings].") from None

    def _add(self, spelling: str, values: Any) -> None:
        if values == []:
            raise UsageError(f"{spelling} has no values.")
        if isinstance(values, list) and all(isinstance(value, dict) for value in values):
            return self._add_choice(spelling, values)
        (name,) = respell([(spelling, values)], self._cls)
        is_list = takes_a_list(name)
        if isinstance(values, dict) and name not in _OF_THE_SEARCH:
            self._add_range(name, values)
        elif isinstance(values, list) and (not is_list or all(isinstance(value, list) for value in values)):
            self._add_choice(name, [{name: value} for value in values])
        elif name == "num_timesteps" and not isinstance(values, dict):
            self._cls(num_timesteps=values)
            self.fixed.setdefault(name, values)
        else:
            self._add_choice(name, [{name: values}])

    def _add_choice(self, label: str, groups: list[Flags]) -> None:
        choices = list(dict.fromkeys(json.dumps(self._flags(group)) for group in groups))
        if len(choices) > 1:
            self.axes[label] = CategoricalDistribution(choices)
        else:
            self.fixed |= json.loads(choices[0])

    def _add_range(self, name: str, table: Mapping[str, Any]) -> None:
        one, log = declared(self._cls)[name], table.get("log", False)
        ends = [self._flags({name: table[end]}) for end in ("low", "high") if end in table]
        numeric = isinstance(one.metadata["allowed"], Range) and kind_of(one) in (int, float)
        if not (numeric and len(ends) == 2 and table.keys() <= {"low", "high", "log"} and isinstance(log, bool)):
            raise UsageError(f"A range is for a number, as in {{ low = 1, high = 9, log = true }}, unlike {name}'s.")
        low, high = map(kind_of(one), (table["low"], table["high"]))
        if low >= high or (log and low <= 0):
            raise UsageError(f"The range of {name} needs low below high, and above 0 for log.")
        if ends[0]:
            self.axes[name] = (IntDistribution if kind_of(one) is int else FloatDistribution)(low, high, log)

    def _flags(self, group: Mapping[str, Any]) -> Flags:
        """Checked, under their own names, and without those that are given."""
        flags = respell(group.items(), self._cls)
        if common := [name for name in flags if name in _OF_THE_SEARCH]:
            raise UsageError(f"{common[0]} is the same for all trials: give it by a flag of the tune command.")
        self._cls(**flags)
        return {name: value for name, value in flags.items() if name not in self._given}
