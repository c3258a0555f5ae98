"""The report's figures. A line is a mean over seeds, and its band one standard error."""

import itertools
import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator
from matplotlib.transforms import offset_copy

from baselines_bnn.experiments.report.studies import Study, Variant
from baselines_bnn.experiments.report.tables import metric_of, metric_title
from baselines_bnn.runs.drawing import BLUE, GREY, ORANGE, fill_colors, panels

_CRITIC_COLORS = {"plain": GREY, "l2": ORANGE, "alpha": BLUE}
_MOST_LINES = 6  # in one panel of learning curves; with more variants it shows each critic's centre
_MOST_PANELS = 12  # in one figure
_LEGEND_WIDTH = 44  # characters
_LEGEND_DROP = 32  # points below the panel, to clear its axis label
_DIAGNOSTICS = {
    "value_std": "spread of the passes",
    "value_offset": "mean − target",
    "value_coverage90": "critic's targets in its 90% interval",
}


class Picture(NamedTuple):
    path: Path
    caption: str


def all_figures(studies: Sequence[Study], folder: Path) -> Iterator[Picture]:
    families: dict[str, list[Study]] = defaultdict(list)
    for study in studies:
        if any(len(run.curve(_metric_curve(study))[0]) for v in study.variants for run in (*v.runs, *v.partial)):
            families[f"{study.algorithm.upper()}, {study.budget}"].append(study)
    pages = [
        (name + f" ({start // _MOST_PANELS + 1})" * (start > 0), members[start : start + _MOST_PANELS])
        for name, members in families.items()
        for start in range(0, len(members), _MOST_PANELS)
    ]
    names: set[str] = set()

    def picture(kind: str, subject: str, caption: str) -> Picture:
        stem = "_".join([kind, *re.findall(r"[a-z0-9]+", subject.lower().replace(",000,000", "m").replace(",", ""))])[
            :100
        ]
        name = next(name for n in itertools.count() if (name := stem + f"_{n}" * bool(n)) not in names)
        names.add(name)
        return Picture(folder / f"{name}.png", f"{subject}: {caption}")

    for name, members in pages:
        yield _learning_curves(
            picture(
                "curves",
                name,
                f"{metric_title(metric_of(members))} over training. A dotted line is a run that no mean includes.",
            ),
            members,
        )
    for study in studies:
        if study.algorithm == "ddpg" and _has(study, "eval/Q"):
            yield _q_estimates(
                picture("q", study.title, "Q in noise-free episodes, beside the discounted return obtained in them."),
                study,
            )
        if study.ablations():
            yield _settings(picture("settings", study.title, "one setting varied at a time."), study)
    for name, members in pages:
        if measured := [study for study in members if _has(study, "value_std")]:
            yield _diagnostics(
                picture("critic", name, "the critic on each fresh batch, before it is fitted."), measured
            )


def _learning_curves(picture: Picture, studies: Sequence[Study]) -> Picture:
    with panels(picture.path, len(studies), pdf=True) as axes:
        for axis, (study, lines) in zip(axes, _colored(studies).items(), strict=True):
            for variant, color in lines:
                _band(axis, variant, _metric_curve(study), color, f"{variant.label} (n = {len(variant.runs)})")
                for index, run in enumerate(variant.partial):
                    label = None if variant.runs or index else f"{variant.label} (unfinished)"
                    axis.plot(*run.curve(_metric_curve(study)), color=color, linestyle=":", linewidth=1, label=label)
            _finish(axis, f"{study.algorithm.upper()}, {study.env}", metric_title(metric_of([study])))
    return picture


def _q_estimates(picture: Picture, study: Study) -> Picture:
    """Runs of earlier releases have no return to compare with if their episodes were short."""
    with panels(picture.path, 1 + _has(study, "eval/Q_bias"), width=4.5, pdf=True) as (levels, *biases):
        lines = _colored([study])[study]
        for variant, color in lines:
            _band(levels, variant, "eval/Q", color, variant.label)
            _band(levels, variant, "eval/discounted_return", color, None, linestyle="--")
        _finish(levels, "Q (solid) and the return obtained (dashed)" if biases else "Q", "discounted return")
        for bias in biases:
            for variant, color in lines:
                _band(bias, variant, "eval/Q_bias", color, variant.label)
            bias.axhline(0, color="black", linewidth=0.6)
            _finish(bias, "Q − obtained, on the same states", "overestimate", legend=False)
    return picture


def _settings(picture: Picture, study: Study) -> Picture:
    ablations = study.ablations()
    with panels(picture.path, len(ablations), columns=2 if len(ablations) == 4 else 3, pdf=True) as axes:
        for axis, (title, variants) in zip(axes, ablations.items(), strict=True):
            centre = study.centre(variants[0].critic)
            colors = fill_colors([BLUE if variant is centre else None for variant in variants])
            for variant, color in zip(variants, colors, strict=True):
                label = f"{variant.settings.get(title.rpartition(': ')[2])} (n = {len(variant.runs)})"
                _band(axis, variant, _metric_curve(study), color, label)
            _finish(axis, f"{study.algorithm.upper()}, {study.env}, {title}", metric_title(metric_of([study])))
    return picture


def _diagnostics(picture: Picture, studies: Sequence[Study]) -> Picture:
    lines = _colored(studies)
    with panels(picture.path, len(studies) * len(_DIAGNOSTICS), pdf=True) as axes:
        for axis, (study, key) in zip(axes, itertools.product(studies, _DIAGNOSTICS), strict=True):
            for variant, color in lines[study]:
                _band(axis, variant, key, color, variant.label)
            axis.axhline(0.9 if key == "value_coverage90" else 0, color="black", linewidth=0.6)
            _finish(axis, f"{study.algorithm.upper()}, {study.env}", _DIAGNOSTICS[key], legend=key == "value_std")
    return picture


def _metric_curve(study: Study) -> str:
    return metric_of([study]).replace("eval_return", "eval/return")


def _has(study: Study, key: str) -> bool:
    return any(len(run.curve(key)[0]) for variant in study.variants for run in variant.runs)


def _shown(study: Study) -> dict[Variant, str | None]:
    """The variants to draw. A critic's centre comes with the colour that it has in every figure."""
    centres = {critic: study.centre(critic) for critic in study.critics}
    shown = study.variants
    if len(shown) > _MOST_LINES:
        shown = [v for v in shown if not v.critic or not centres[v.critic] or v is centres[v.critic]]
    return {v: _CRITIC_COLORS.get(v.critic) if v.critic and v is centres[v.critic] else None for v in shown}


def _colored(studies: Sequence[Study]) -> dict[Study, list[tuple[Variant, str]]]:
    """The lines of one figure. A label keeps its colour from panel to panel, and no panel uses a colour twice."""
    shown = {study: _shown(study) for study in studies}
    namesakes: dict[tuple[str, int], dict[Study, Variant]] = defaultdict(dict)
    for study, lines in shown.items():
        seen: Counter[str] = Counter()  # old logs from different folders can have the same label
        for variant in (v for v, color in lines.items() if color is None):
            seen[variant.label] += 1
            namesakes[variant.label, seen[variant.label]][study] = variant
    slots: dict[Variant, int] = {}
    for variants in sorted(namesakes.values(), key=len, reverse=True):
        taken = {slots.get(other) for study in variants for other in shown[study]}
        slots |= dict.fromkeys(variants.values(), next(n for n in itertools.count() if n not in taken))
    palette = fill_colors([None] * len(set(slots.values())))
    return {study: [(v, color or palette[slots[v]]) for v, color in lines.items()] for study, lines in shown.items()}


def _band(axis: Axes, variant: Variant, key: str, color: str, label: str | None, linestyle: str = "-") -> None:
    """Only over the steps that every seed covers, so that the set of seeds does not change along the line."""
    curves = [run.curve(key) for run in variant.runs]
    if not curves or not all(len(x) for x, _ in curves):
        return
    low, high = max(x[0] for x, _ in curves), min(x[-1] for x, _ in curves)
    steps = np.unique(np.concatenate([x[(low <= x) & (x <= high)] for x, _ in curves]))
    values = np.array([np.interp(steps, x, y) for x, y in curves])
    mean = values.mean(axis=0)
    axis.plot(steps, mean, color=color, label=label, linestyle=linestyle, marker="o" if len(steps) == 1 else None)
    if len(curves) > 1:
        error = values.std(axis=0, ddof=1) / np.sqrt(len(curves))
        axis.fill_between(steps, mean - error, mean + error, color=color, alpha=0.2, linewidth=0)


def _finish(axis: Axes, title: str, ylabel: str, legend: bool = True) -> None:
    axis.set(title=textwrap.fill(title, _LEGEND_WIDTH + 8), xlabel="environment steps", ylabel=ylabel, xlim=(0, None))
    axis.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    axis.xaxis.set_major_formatter(EngFormatter(sep=""))
    lines = [line for line in axis.get_lines() if not re.fullmatch(r"_child\d+", str(line.get_label()))]
    if legend and lines:
        labels = [textwrap.fill(str(line.get_label()), _LEGEND_WIDTH) for line in lines]
        columns = max(1, _LEGEND_WIDTH // (max(map(len, labels)) + 4))
        below = offset_copy(axis.transAxes, axis.get_figure(root=True), y=-_LEGEND_DROP, units="points")
        axis.legend(lines, labels, ncols=columns, loc="upper left", bbox_to_anchor=(0, 0), bbox_transform=below)
