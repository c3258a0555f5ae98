"""Grouping runs: seeds of one setting make a variant, and variants that can be compared make a study."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from baselines_bnn.bnn import kinds
from baselines_bnn.errors import UsageError
from baselines_bnn.experiments.records import Record
from baselines_bnn.experiments.variants import changes, show
from baselines_bnn.fields import Flags, require_known
from baselines_bnn.runs.algorithms import ALGORITHMS
from baselines_bnn.training.settings import ALPHA_FLAGS

CRITICS = {name: kind.label for name, kind in kinds.CRITICS.items()}
_SAME_LENGTH = 0.95  # old logs record no budget, so runs within this share of their folder's longest count as whole


@dataclass(eq=False)
class Variant:
    label: str
    critic: str | None  # None for old logs
    changes: Flags  # from the paper's settings
    runs: list[Record] = field(default_factory=list)  # these alone enter the statistics
    partial: list[Record] = field(default_factory=list)
    metric: str = "return"  # the key of `final` that is compared

    def finals(self, key: str | None = None) -> np.ndarray:
        return np.array([value for run in self.runs if (value := run.final.get(key or self.metric)) is not None])

    @property
    def minutes(self) -> float:
        """A run's median time; NaN unless all have recorded theirs."""
        return float(np.median(np.array([run.seconds for run in self.runs], float))) / 60

    @cached_property
    def settings(self) -> Flags:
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
    reference: Variant | None = None  # if the user has chosen one, the only rival
    labels: Mapping[str, str] = field(default_factory=dict)  # the user's, by what they replace

    @property
    def title(self) -> str:
        return f"{self.algorithm.upper()}, {self.env}, {self.budget}"

    @cached_property
    def critics(self) -> list[str]:
        """Those that it has, from the simplest on."""
        return sorted({variant.critic for variant in self.variants if variant.critic}, key=_rank)

    @cached_property
    def extremes(self) -> tuple[float, float]:
        everything = np.concatenate([variant.finals() for variant in self.variants])
        return everything.min(), everything.max()

    def of(self, critic: str | None) -> list[Variant]:
        return [variant for variant in self.variants if variant.critic == critic and variant.runs]

    def centre(self, critic: str | None) -> Variant | None:
        """The variant that most others differ from in one setting; of equals, the nearest to the paper."""
        return self._centres.get(critic)

    @cached_property
    def _centres(self) -> dict[str | None, Variant]:
        centres = {}
        for critic, family in ((critic, self.of(critic)) for critic in (None, *self.critics)):
            names = sorted({name for variant in family for name in variant.changes})
            shape = len(family), len(names)
            texts = np.array([[repr(v.settings.get(name)) for name in names] for v in family]).reshape(shape)
            values = np.unique(texts, return_inverse=True)[1].reshape(shape)
            changed = np.array([[name in v.changes for name in names] for v in family], bool).reshape(shape)
            # `differences`, of one variant from all others at once.
            neighbours = [
                int((((values != own) & (changed | mine)).sum(axis=1) == 1).sum())
                for own, mine in zip(values, changed, strict=True)
            ]
            if family:
                centres[critic] = max(zip(neighbours, family, strict=True), key=lambda p: (p[0], -len(p[1].changes)))[1]
        return centres

    def rivals(self, variant: Variant) -> list[Variant]:
        """The reference, or else the simpler critics under the same other settings."""
        if self.reference:
            return [] if variant is self.reference else [self.reference]
        if variant.critic is None:  # old logs do not say which critic they had
            return [other for other in self.variants[: self.variants.index(variant)] if other.runs]
        rivals = []
        for critic in self.critics[: self.critics.index(variant.critic)]:
            alike = self._by_other_settings.get((critic, self._other_settings(variant)), [])
            only_centre = kinds.kind_of_critic(critic).has_passes and self.centre(critic) in alike
            rivals += [other for other in alike if other is self.centre(critic) or not only_centre]
        return rivals

    @cached_property
    def _by_other_settings(self) -> dict[tuple[str | None, str], list[Variant]]:
        found = defaultdict(list)
        for variant in (variant for variant in self.variants if variant.runs):
            found[variant.critic, self._other_settings(variant)].append(variant)
        return found

    def _other_settings(self, variant: Variant) -> str:
        return json.dumps({k: v for k, v in variant.changes.items() if k not in self._critic_settings}, sort_keys=True)

    @cached_property
    def _critic_settings(self) -> list[str]:
        off = ALGORITHMS[self.algorithm].resolve({"critic": "plain"}).switched_off() if self.critics else {}
        return [name for name in off if name in (*ALPHA_FLAGS, "critic_l2_reg", "target_q", "target_pessimism")]

    def ablations(self) -> dict[str, list[Variant]]:
        """Each setting that was varied alone around a centre, with its variants in order of value."""
        panels: dict[str, list[Variant]] = {}
        for critic in self.critics:
            centre = self.centre(critic)
            for variant in self.of(critic):
                if centre and len(differences := variant.differences(centre)) == 1:
                    panels.setdefault(f"{describe(critic, {}, self.labels)}: {differences[0]}", [centre]).append(
                        variant
                    )
        for title, variants in panels.items():
            variants.sort(key=lambda v: _order(v.settings.get(title.rpartition(": ")[2])))
        return dict(sorted(panels.items()))


def group(
    records: Iterable[Record],
    metric: str = "return",
    reference: str | None = None,
    labels: Mapping[str, str] | None = None,
) -> tuple[list[Study], list[str]]:
    """The studies, and a note on each thing that was left out or that a reader must know.

    reference: a variant's label or a critic's name. labels: replacements for those, and for tasks.
    """
    records, labels = list(records), labels or {}
    metric = _choose_metric(metric, records)
    notes: list[str] = []
    buckets: dict[tuple[str, str, str], dict[str, list[Record]]] = defaultdict(lambda: defaultdict(list))
    for record in _distinct(records, notes):
        if record.settings:
            budget = f"{record.settings['num_timesteps']:,} steps" + f" on {record.ranks} ranks" * (record.ranks > 1)
            changed = changes(record.algorithm, record.settings, record.ranks)
            key = json.dumps([record.settings["critic"], changed], sort_keys=True)
        else:
            budget, key = "old logs", _without_seed(Path(record.source).resolve())
        buckets[record.algorithm, record.env, budget][key].append(record)
        notes += [f"{record.source}: {note}." for note in record.notes]

    studies = []
    for (algorithm, env, budget), bucket in sorted(
        buckets.items(), key=lambda item: (item[0][0], item[0][2], item[0][1])
    ):
        variants = [_variant(key, runs, metric, notes) for key, runs in sorted(bucket.items())]
        variants.sort(key=lambda v: (_rank(v.critic), len(v.changes)))
        studies.append(Study(algorithm, env, budget, variants, labels=labels))
        _label(studies[-1])
    _apply_choices(studies, reference, labels, notes)
    for study in studies:
        notes += [
            f"{study.title}, {v.label}: one seed, so no error and no test." for v in study.variants if len(v.runs) == 1
        ]
    for algorithm, env in dict.fromkeys((study.algorithm, study.env) for study in studies):
        budgets = [study.budget for study in studies if (study.algorithm, study.env) == (algorithm, env)]
        if len(budgets) > 1:
            notes.append(
                f"{algorithm.upper()}, {env}: unequal lengths or rank counts are kept apart ({'; '.join(budgets)})."
            )
    if metric == "eval_return" and any("eval_episodes" not in r.final and metric in r.final for r in records):
        notes.append(
            "For runs of release 1.0.0, eval_return is not the last policy's, but that of the last evaluations."
        )
    return studies, notes


def _without_seed(folder: Path) -> str:
    """The path of an old log's folder, less a seed at its end: NAME-3, seed3, NAME_seed_3, or a folder named 3.

    Other numbers, as in gamma_0.9, batch_64 or Hopper-v3, are part of a setting.
    """
    seed = r"(?<=/)\d+$|(?<![\d.]e)-\d+$|(?:(?<=seed)|(?<=[/_-]run)|(?<=[/_-]exp)|(?<=[/_-]s))[-_=]?\d+$"
    return re.sub(seed, "", str(folder), flags=re.IGNORECASE)


def comparable(a: Variant, b: Variant) -> bool:
    """Whether two variants of a study ran equally long; only old logs may not have."""
    lengths = [max(run.timesteps for run in variant.runs) for variant in (a, b)]
    return a.critic is not None or min(lengths) >= _SAME_LENGTH * max(lengths)


def shared_settings(tasks: Sequence[Study]) -> list[list[Variant]]:
    """Each choice of one variant per task that the same flags give. A flag may be the default of some tasks."""
    choices = [[variant] for critic in tasks[0].critics for variant in tasks[0].of(critic)]
    for task in tasks[1:]:
        families = {critic: task.of(critic) for critic in tasks[0].critics}
        choices = [
            [*chosen, variant]
            for chosen in choices
            for variant in families[str(chosen[0].critic)]
            if not any(variant.differences(other) for other in chosen)
        ]
    return choices


def describe(critic: str, flags: Flags, labels: Mapping[str, str] | None = None) -> str:
    labels, own = labels or {}, kinds.kind_of_critic(critic).label
    rest = [show(name, flags[name]) for name in sorted(flags)]
    return labels.get(", ".join([own, *rest])) or ", ".join([labels.get(critic) or labels.get(own, own), *rest])


def _rank(critic: str | None) -> tuple[int, str]:
    order = [None, *CRITICS]
    return order.index(critic) if critic in order else len(order), critic or ""


def _choose_metric(metric: str, records: Sequence[Record]) -> str:
    """A key of `final`. It may also be given as the name of a log's column, or as a bare key of `info`."""
    found = {key for record in records for key, value in record.final.items() if value is not None}
    known = sorted(found - {"episodes", "eval_episodes"} | {"return"})
    metric = next((name for name in (metric, f"info/{metric}", metric.replace("/", "_")) if name in known), metric)
    require_known(metric, known, "metric")
    return metric


def _apply_choices(
    studies: Sequence[Study], reference: str | None, labels: Mapping[str, str], notes: list[str]
) -> None:
    """The user's reference and labels. Both may go by the labels that the report has without them."""
    known = [study.env for study in studies]
    for study in studies:
        names = {variant: [variant.label] for variant in study.variants}
        _label(study, labels)
        for variant, own in names.items():
            is_centre = variant.critic and variant is study.centre(variant.critic)
            own += [variant.label, *([str(variant.critic), describe(str(variant.critic), {})] if is_centre else [])]
            known += [*own, *filter(None, [variant.critic])]
        study.env = labels.get(study.env, study.env)
        study.reference = next((v for v, own in names.items() if v.runs and reference in own), None)
        if reference and not study.reference:
            notes.append(
                f"{study.title} has no finished {reference}, so each critic is compared with the simpler ones."
            )
    for name in (*labels, *filter(None, [reference])):
        require_known(name, dict.fromkeys(known), "variant or task")
    if reference and not any(study.reference for study in studies):
        raise UsageError(f"The reference {reference!r} is no variant with a finished run.")


def _distinct(records: Iterable[Record], notes: list[str]) -> list[Record]:
    """A seed counts once, though it may be found as a folder and as a record, or have been run twice."""
    kept: dict[str, Record] = {}
    for record in sorted(records, key=lambda record: not record.finished):
        settings = record.settings
        identity = (
            [record.algorithm, record.ranks, settings | {"log_info": None}]
            if settings
            else str(Path(record.source).resolve())
        )
        first = kept.setdefault(json.dumps(identity, sort_keys=True), record)
        if first.final != record.final:
            notes.append(f"{record.source}: left out, since {first.source} has the same settings and seed.")
    return list(kept.values())


def _variant(key: str, runs: Sequence[Record], metric: str, notes: list[str]) -> Variant:
    if runs[0].settings:
        variant = Variant("", *json.loads(key))
    else:
        path = Path(key)
        variant = Variant(
            path.parent.name if path.name in ("exp", "seed", "run") else "/".join(path.parts[-2:]), None, {}
        )
    variant.metric = metric
    longest = max(run.timesteps for run in runs)
    for run in sorted(runs, key=lambda run: (run.settings["seed"] if run.settings else 0, run.source)):
        reason = None
        if not run.finished:
            reason = f"unfinished, at {run.timesteps:,} steps"
        elif not run.final["episodes"]:
            reason = "no finished episode in a monitor file"
        elif run.final.get(metric) is None:
            reason = f"it has no {metric}"
        elif not run.settings and run.timesteps < _SAME_LENGTH * longest:
            reason = f"shorter than the others in its folder ({run.timesteps:,} steps against {longest:,})"
        (variant.partial if reason else variant.runs).append(run)
        if reason:
            notes.append(f"{run.source}: {reason}; left out of every mean.")
    return variant


def _label(study: Study, labels: Mapping[str, str] | None = None) -> None:
    """The critic, and what sets the variant apart from its critic's centre; the centre says how it leaves the paper."""
    for variant in study.variants:
        if variant.critic:
            centre = study.centre(variant.critic)
            names = dict.fromkeys([*variant.changes, *(variant.differences(centre) if centre else [])])
            variant.label = describe(variant.critic, {name: variant.settings.get(name) for name in names}, labels)
        elif labels:
            variant.label = labels.get(variant.label, variant.label)


def _order(value: Any) -> tuple[int, Any]:
    return (0, value) if isinstance(value, int | float) else (1, str(value))
