"""Grouping runs: seeds of one setting make a variant, and variants that can be compared make a study."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from baselines_bnn.experiments.records import Record
from baselines_bnn.experiments.variants import changes, show
from baselines_bnn.runs.algorithms import ALGORITHMS

CRITICS = {"plain": "plain", "l2": "L2", "alpha": "α-BNN"}
_SAME_LENGTH = 0.95  # old logs record no budget, so runs within this share of their folder's longest count as whole


@dataclass(eq=False)
class Variant:
    label: str
    critic: str | None  # None for old logs
    changes: dict[str, Any]  # from the paper's settings
    runs: list[Record] = field(default_factory=list)  # these alone enter the statistics
    partial: list[Record] = field(default_factory=list)

    def finals(self, key: str = "return") -> np.ndarray:
        return np.array([run.final[key] for run in self.runs if run.final.get(key) is not None])

    @property
    def settings(self) -> dict[str, Any]:
        return (self.runs or self.partial)[0].settings or {}

    def differences(self, other: "Variant") -> list[str]:
        """The settings in which they differ, less those whose default only follows another."""
        names = dict.fromkeys([*self.changes, *other.changes])
        return [name for name in names if self.settings.get(name) != other.settings.get(name)]


@dataclass(eq=False)
class Study:
    """One algorithm on one task, with one budget and rank count."""

    algorithm: str
    env: str
    budget: str
    variants: list[Variant]

    @property
    def title(self) -> str:
        return f"{self.algorithm.upper()}, {self.env}, {self.budget}"

    def of(self, critic: str | None) -> list[Variant]:
        return [variant for variant in self.variants if variant.critic == critic and variant.runs]

    def centre(self, critic: str | None) -> Variant | None:
        """The variant that most others differ from in one setting; of equals, the nearest to the paper."""
        family = self.of(critic)
        return max(
            family, key=lambda v: (sum(len(v.differences(o)) == 1 for o in family), -len(v.changes)), default=None
        )

    def rivals(self, variant: Variant) -> list[Variant]:
        """The simpler critics under the same other settings."""
        if variant.critic is None:  # old logs do not say which critic they had
            return [other for other in self.variants[: self.variants.index(variant)] if other.runs]
        rivals = []
        for critic in list(CRITICS)[: list(CRITICS).index(variant.critic)]:
            own = {"critic_l2_reg", *ALGORITHMS[self.algorithm].alpha_only}
            rivals += [other for other in self.of(critic) if set(variant.differences(other)) <= own]
        return rivals

    def ablations(self) -> dict[str, list[Variant]]:
        """Each setting that was varied alone around a centre, with its variants in order of value."""
        panels: dict[str, list[Variant]] = {}
        for critic in CRITICS:
            centre = self.centre(critic)
            for variant in self.of(critic):
                if centre and len(differences := variant.differences(centre)) == 1:
                    panels.setdefault(f"{CRITICS[critic]}: {differences[0]}", [centre]).append(variant)
        for title, variants in panels.items():
            variants.sort(key=lambda v: _order(v.settings.get(title.partition(": ")[2])))
        return dict(sorted(panels.items()))


def group(records: Iterable[Record]) -> tuple[list[Study], list[str]]:
    """The studies, and a note on each thing that was left out or that a reader must know."""
    notes: list[str] = []
    buckets: dict[tuple[str, str, str], dict[str, list[Record]]] = defaultdict(lambda: defaultdict(list))
    for record in _distinct(records, notes):
        if record.settings:
            budget = f"{record.settings['num_timesteps']:,} steps" + f" on {record.ranks} ranks" * (record.ranks > 1)
            key = json.dumps([record.settings["critic"], changes(record.algorithm, record.settings)], sort_keys=True)
        else:
            budget, key = "old logs", re.sub(r"[-_]?\d+$", "", str(Path(record.source).resolve()))
        buckets[record.algorithm, record.env, budget][key].append(record)
        notes += [f"{record.source}: {note}." for note in record.notes]

    studies = []
    for (algorithm, env, budget), bucket in sorted(
        buckets.items(), key=lambda item: (item[0][0], item[0][2], item[0][1])
    ):
        variants = [_variant(key, runs, notes) for key, runs in sorted(bucket.items())]
        variants.sort(key=lambda v: ([None, *CRITICS].index(v.critic), len(v.changes)))
        studies.append(Study(algorithm, env, budget, variants))
        _label(studies[-1])
        notes += [
            f"{studies[-1].title}, {v.label}: one seed, so no error and no test." for v in variants if len(v.runs) == 1
        ]
    for algorithm, env in dict.fromkeys((study.algorithm, study.env) for study in studies):
        budgets = [study.budget for study in studies if (study.algorithm, study.env) == (algorithm, env)]
        if len(budgets) > 1:
            notes.append(
                f"{algorithm.upper()}, {env}: unequal lengths or rank counts are kept apart ({'; '.join(budgets)})."
            )
    return studies, notes


def comparable(a: Variant, b: Variant) -> bool:
    """Whether two variants of a study ran equally long; only old logs may not have."""
    lengths = [max(run.timesteps for run in variant.runs) for variant in (a, b)]
    return a.critic is not None or min(lengths) >= _SAME_LENGTH * max(lengths)


def shared_settings(tasks: Sequence[Study]) -> list[list[Variant]]:
    """Each choice of one variant per task that the same flags give. A flag may be the default of some tasks."""
    choices = [[variant] for critic in CRITICS for variant in tasks[0].of(critic)]
    for task in tasks[1:]:
        choices = [
            [*chosen, variant]
            for chosen in choices
            for variant in task.of(chosen[0].critic)
            if not any(variant.differences(other) for other in chosen)
        ]
    return choices


def describe(critic: str, flags: dict[str, Any]) -> str:
    return ", ".join([CRITICS[critic], *(show(name, flags[name]) for name in sorted(flags))])


def _distinct(records: Iterable[Record], notes: list[str]) -> list[Record]:
    """A seed counts once, though it may be found as a folder and as a record, or have been run twice."""
    kept: dict[str, Record] = {}
    for record in sorted(records, key=lambda record: not record.finished):
        settings = record.settings
        identity = [record.algorithm, record.ranks, settings] if settings else str(Path(record.source).resolve())
        first = kept.setdefault(json.dumps(identity, sort_keys=True), record)
        if first.final != record.final:
            notes.append(f"{record.source}: left out, since {first.source} has the same settings and seed.")
    return list(kept.values())


def _variant(key: str, runs: Sequence[Record], notes: list[str]) -> Variant:
    if runs[0].settings:
        variant = Variant("", *json.loads(key))
    else:
        path = Path(key)
        variant = Variant(
            path.parent.name if path.name in ("exp", "seed", "run") else "/".join(path.parts[-2:]), None, {}
        )
    longest = max(run.timesteps for run in runs)
    for run in sorted(runs, key=lambda run: (run.settings["seed"] if run.settings else 0, run.source)):
        reason = None
        if not run.finished:
            reason = f"unfinished, at {run.timesteps:,} steps"
        elif not run.final["episodes"]:
            reason = "no finished episode in a monitor file"
        elif not run.settings and run.timesteps < _SAME_LENGTH * longest:
            reason = f"shorter than the others in its folder ({run.timesteps:,} steps against {longest:,})"
        (variant.partial if reason else variant.runs).append(run)
        if reason:
            notes.append(f"{run.source}: {reason}; left out of every mean.")
    return variant


def _label(study: Study) -> None:
    """The critic, and what sets the variant apart from its critic's centre; the centre says how it leaves the paper."""
    for variant in study.variants:
        if variant.critic:
            centre = study.centre(variant.critic)
            names = dict.fromkeys([*variant.changes, *(variant.differences(centre) if centre else [])])
            variant.label = describe(variant.critic, {name: variant.settings.get(name) for name in names})


def _order(value: Any) -> tuple[int, Any]:
    return (0, value) if isinstance(value, int | float) else (1, str(value))
