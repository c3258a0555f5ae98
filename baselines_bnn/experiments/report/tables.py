"""The report's tables."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from baselines_bnn.experiments.report import stats
from baselines_bnn.experiments.report.studies import CRITICS, Study, Variant, comparable, describe, shared_settings
from baselines_bnn.fields import Flags

_Tests = dict[tuple[Variant, Variant], float]  # Holm's p of each comparison
_SIGNIFICANCE = 0.05
_IDENTITY = ("algorithm", "env", "budget", "variant")
_ESTIMATES = ("iqm", "p_over_plain", "p_over_l2")


@dataclass
class Table:
    name: str  # of its CSV file
    title: str
    caption: str
    rows: list[Flags]  # for the CSV file, unrounded
    shown: list[dict[str, str]]  # for people
    columns: tuple[str, ...] = _IDENTITY  # of the CSV file, if there are no rows to take them from


def all_tables(studies: Sequence[Study]) -> list[Table]:
    comparisons, corrected = _comparisons(studies)
    return [_final_returns(studies, corrected), comparisons, _across_tasks(studies), _best(studies), _runs(studies)]


def metric_of(studies: Sequence[Study]) -> str:
    return next((variant.metric for study in studies for variant in study.variants), "return")


def metric_title(metric: str) -> str:
    noise_free = "noise-free " * metric.startswith("eval")
    return noise_free + ("return" if metric in ("return", "eval_return") else metric.partition("info/")[2])


def _final_returns(studies: Sequence[Study], corrected: _Tests) -> Table:
    metric = metric_of(studies)
    heading = f"Final {metric_title(metric)}"
    source = (
        "the last evaluation's episodes"
        if metric.startswith("eval")
        else "the last training episodes (at most 100, within the last tenth of the steps)"
    )
    rivals = "the reference" if any(study.reference for study in studies) else "both the plain and the L2 critic"
    caption = (
        f"Mean of {source} ± standard error over seeds. The noise-free return is that of the last evaluation "
        "(in runs of release 1.0.0, of the last ten evaluation episodes). "
        f"* marks a critic that is above {rivals} by Welch's t-test over seeds "
        "(two-sided, p < 0.05 after Holm's correction). "
        "Minutes are a run's median, on whatever machines they ran."
    )
    runs = [run for study in studies for variant in study.variants for run in variant.runs]
    infos = sorted({key for run in runs for key in run.final if key.startswith("info/")} - {metric})
    table = Table("table1", heading, caption, [], [])
    for study in studies:
        for variant in (variant for variant in study.variants if variant.runs):
            returns, star = variant.finals(), _star(study, variant, corrected)
            # Release 1.0.0 evaluated PPO and TRPO too seldom for their last evaluations to stand for the last policy.
            recent = study.algorithm == "ddpg" or all("eval_episodes" in run.final for run in variant.runs)
            noise_free = variant.finals("eval_return") if recent else np.zeros(0)
            entries = {key: values if len(values := variant.finals(key)) else np.full(1, np.nan) for key in infos}
            whole = len(noise_free) == len(returns)
            table.rows.append(
                {
                    **_identity(study, variant),
                    "seeds": len(returns),
                    "mean": returns.mean(),
                    "standard_error": stats.standard_error(returns),
                    "standard_deviation": stats.deviation(returns),
                    "star": star,
                    "noise_free_mean": noise_free.mean() if whole else np.nan,
                    "noise_free_standard_error": stats.standard_error(noise_free) if whole else np.nan,
                    "minutes": variant.minutes,
                    **{key: values.mean() for key, values in entries.items()},
                }
            )
            table.shown.append(
                {
                    "Study": study.title,
                    "Critic": variant.label,
                    "Seeds": str(len(returns)),
                    heading: _with_error(returns) + " *" * star,
                    "SD over seeds": _number(stats.deviation(returns)),
                    "Noise-free": _with_error(noise_free) if whole and metric != "eval_return" else "",
                    **{key: _with_error(values) for key, values in entries.items()},
                    "Minutes": _number(variant.minutes),
                }
            )
    return table


def _star(study: Study, variant: Variant, corrected: _Tests) -> bool:
    rivals = [rival for rival in study.rivals(variant) if study.reference or rival.critic in ("plain", "l2")]
    returns, complete = variant.finals(), rivals if study.reference else len({r.critic for r in rivals}) == 2
    return bool(complete) and all(
        returns.mean() > rival.finals().mean() and corrected.get((variant, rival), 1) < _SIGNIFICANCE
        for rival in rivals
    )


def _comparisons(studies: Sequence[Study]) -> tuple[Table, _Tests]:
    caption = (
        f"Difference in final {metric_title(metric_of(studies))}, with a 95% percentile bootstrap interval and Welch's "
        "two-sided p, over seeds. "
        "With few seeds the interval is too narrow. Holm's p is corrected for all the tests in this table."
    )
    table = Table(
        "comparisons",
        "Comparisons",
        caption,
        [],
        [],
        (*_IDENTITY, "against", "difference", "interval_low", "interval_high", "p", "p_holm"),
    )
    pairs = []
    for study in studies:
        for variant in (variant for variant in study.variants if variant.runs):
            centre = study.centre(variant.critic) if variant.critic and not study.reference else None
            for other in [*study.rivals(variant), *([centre] if centre and centre is not variant else [])]:
                if not comparable(variant, other):
                    continue
                pairs.append((variant, other))
                samples = [variant.finals(), other.finals()]
                gap, p = float(stats.difference(samples)), stats.welch_p(*samples)
                low, high = stats.bootstrap(stats.difference, samples)
                figures = {"difference": gap, "interval_low": low, "interval_high": high, "p": p}
                table.rows.append({**_identity(study, variant), "against": other.label, **figures})
                names = {"Study": study.title, "Critic": variant.label, "Against": other.label}
                table.shown.append({**names, "Difference": _with_interval(gap, low, high), "p": _number(p, ".2g")})
    for row, shown, p in zip(table.rows, table.shown, stats.holm([row["p"] for row in table.rows]), strict=True):
        row["p_holm"], shown["Holm"] = float(p), _number(p, ".2g")
    return table, {pair: row["p_holm"] for pair, row in zip(pairs, table.rows, strict=True)}


def _across_tasks(studies: Sequence[Study]) -> Table:
    caption = (
        "For settings that were run on all of an algorithm's tasks. Scores run from 0, the worst run on a task, to 1, "
        "the best. IQM is the mean of their middle half, without tasks on which all runs tie; P is the probability "
        "that a seed beats a seed of that critic on a random task. Intervals are 95%, from resampling seeds within "
        "tasks."
    )
    columns = (
        "algorithm",
        "budget",
        "variant",
        "tasks",
        *(n + end for n in _ESTIMATES for end in ("", "_low", "_high")),
    )
    table = Table("across_tasks", "Across tasks", caption, [], [], columns)
    opponents = ["reference"] if any(study.reference for study in studies) else ["plain", "l2"]
    blocks: dict[tuple[str, str], list[Study]] = defaultdict(list)
    for study in studies:
        if any(study.of(critic) for critic in study.critics):
            blocks[study.algorithm, study.budget].append(study)
    for (algorithm, budget), tasks in blocks.items():
        for variants in shared_settings(tasks) if len(tasks) > 1 else []:
            found = list(zip(tasks, variants, strict=True))
            flags = {name: value for variant in variants for name, value in variant.changes.items()}
            label = describe(str(variants[0].critic), flags, tasks[0].labels)
            row: Flags = {"algorithm": algorithm, "budget": budget, "variant": label, "tasks": len(tasks)}
            shown = {"Study": f"{algorithm.upper()}, {len(tasks)} tasks, {budget}", "Critic": label}
            estimates = {"IQM": (stats.interquartile_mean, _scores(found))}
            for critic in opponents:
                pairs = [
                    [
                        (v, r)
                        for r in task.rivals(v)
                        if (r is task.reference if critic == "reference" else r.critic == critic)
                    ]
                    for task, v in found
                ]
                samples = [side.finals() for pair in pairs for side in pair[0]] if all(pairs) else []
                estimates[f"P over {CRITICS.get(critic, critic)}"] = (stats.probability_of_improvement, samples)  # type: ignore[assignment]
            for title, (statistic, samples) in estimates.items():
                figures = (
                    (float(statistic(samples)), *stats.bootstrap(statistic, samples)) if samples else (np.nan,) * 3
                )
                key = title.lower().replace(" ", "_")
                row |= dict(zip((key, f"{key}_low", f"{key}_high"), figures, strict=True))
                shown[title] = _with_interval(figures[0], figures[1], figures[2], ".2f")
            table.rows.append(row)
            table.shown.append(shown)
    return table


def _scores(found: Sequence[tuple[Study, Variant]]) -> list[np.ndarray]:
    """For each task, from 0 for its worst run to 1 for its best. A task on which all runs tie has none."""
    return [
        (variant.finals() - min(task.extremes)) / spread for task, variant in found if (spread := np.ptp(task.extremes))
    ]


def _best(studies: Sequence[Study]) -> Table:
    caption = (
        "The highest mean among a critic's settings. It was chosen on these same seeds, so it flatters that setting."
    )
    table = Table("best_settings", "Best setting of each grid", caption, [], [], (*_IDENTITY, "settings_tried", "mean"))
    for study in studies:
        for family in (family for critic in study.critics if len(family := study.of(critic)) > 1):
            best = max(family, key=lambda variant: variant.finals().mean())
            table.rows.append({**_identity(study, best), "settings_tried": len(family), "mean": best.finals().mean()})
            figures = {
                f"Final {metric_title(best.metric)}": _with_error(best.finals()),
                "Settings tried": str(len(family)),
            }
            table.shown.append({"Study": study.title, "Best": best.label, **figures})
    return table


def _runs(studies: Sequence[Study]) -> Table:
    rows = [
        {
            **_identity(study, variant),
            "seed": (run.settings or {}).get("seed"),
            "counted": counted,
            "timesteps": run.timesteps,
            "episodes": run.final["episodes"],
            "final_return": run.final["return"],
            "noise_free_return": run.final.get("eval_return"),
            "commit": run.commit,
            "source": run.source,
            "seconds": run.seconds,
        }
        for study in studies
        for variant in study.variants
        for counted, runs in ((True, variant.runs), (False, variant.partial))
        for run in runs
    ]
    return Table("runs", "Runs", "", rows, [])


def _identity(study: Study, variant: Variant) -> dict[str, str]:
    return {"algorithm": study.algorithm, "env": study.env, "budget": study.budget, "variant": variant.label}


def _number(value: float, spec: str | None = None) -> str:
    if np.isnan(value):
        return ""
    return format(value, spec or (",.0f" if abs(value) >= 100 else ".3g")).replace("-", "−")


def _with_error(values: np.ndarray) -> str:
    return " ± ".join(filter(None, [_number(values.mean()), _number(stats.standard_error(values))]))


def _with_interval(value: float, low: float, high: float, spec: str | None = None) -> str:
    return _number(value, spec) + ("" if np.isnan(low) else f" [{_number(low, spec)}, {_number(high, spec)}]")
