"""The race's table and its figure, from the runs' records."""

import json
import statistics
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from studies.race.entries import COURSES, LIMIT_MINUTES, Entry

Run = dict[str, Any]
Groups = dict[tuple[str, str], dict[str, list[Run]]]  # by course and our algorithm, and then by entry


def read(folder: Path) -> Groups:
    groups: Groups = defaultdict(lambda: defaultdict(list))
    for path in sorted(folder.glob("*.json")):
        run = json.loads(path.read_text())
        groups[run["course"], run["class"]][run["name"]].append(run)
    return groups


class Time(NamedTuple):
    minutes: float
    is_bound: bool  # the true time is longer, because runs did not arrive


def minutes(runs: Sequence[Run]) -> Time:
    """The median time to arrive. On a course without a threshold, a run arrives when it ends."""
    bounds = [run["arrived"] or run["points"][-1]["seconds"] for run in runs]
    at_most = statistics.median(run["arrived"] or float("inf") for run in runs)
    return Time(statistics.median(bounds) / 60, bool(runs[0]["threshold"]) and at_most > statistics.median(bounds))


def lead(ours: Time, theirs: Time) -> str:
    """How many times as long the peer takes. Two lower bounds say nothing of that."""
    if ours.is_bound and theirs.is_bound:
        return ""
    return f"{'< ' * ours.is_bound}{'> ' * theirs.is_bound}{theirs.minutes / ours.minutes:.1f}"


def table(groups: Groups) -> str:
    lines = [
        "| Task | Entry | CPU minutes | By seed | Times ours | Last return | Success |",
        "|---|---|--:|--:|--:|--:|--:|",
    ]
    for (course, algorithm), entries in groups.items():
        ours = entries.get(Entry("ours", algorithm).name)
        for name, runs in _ours_first(entries):
            last = [run["points"][-1] for run in runs]
            cells = (
                course,
                name,
                _shown(minutes(runs)),
                "; ".join(_shown(minutes([run])) for run in runs),
                lead(minutes(ours), minutes(runs)) if ours and runs is not ours else "",
                f"{statistics.median(point['return'] for point in last):,.0f}",
                f"{statistics.median(point['success'] for point in last):.0%}" if "success" in last[0] else "",
            )
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def draw(groups: Groups, path: Path) -> None:
    """Return against minutes: a row for each task, a column for each algorithm, and a dot where a run arrives."""
    from matplotlib.figure import Figure

    races = {key: entries for key, entries in groups.items() if COURSES[key[0]].threshold}
    if not races:
        return
    courses, classes = (sorted(set(names)) for names in zip(*races, strict=True))
    figure = Figure(figsize=(4 * len(classes), 2.8 * len(courses)), layout="constrained")
    grid = figure.subplots(len(courses), len(classes), squeeze=False, sharex=True, sharey="row")
    for (course, algorithm), entries in races.items():
        axes = grid[courses.index(course), classes.index(algorithm)]
        for number, (name, runs) in enumerate(_ours_first(entries)):
            for run in runs:
                line = [(point["seconds"] / 60, point["return"]) for point in run["points"]]
                axes.plot(*zip(*line, strict=True), f"C{number}", linewidth=1, label=name if run is runs[0] else None)
                if run["arrived"]:
                    axes.plot(*line[-1], f"C{number}o")
        axes.axhline(runs[0]["threshold"], color="gray", linestyle=":")
        axes.set(title=f"{algorithm.upper()} on {course}", xscale="log", xlim=(0.1, 1.2 * LIMIT_MINUTES))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.set_ylim(top=1.7 * runs[0]["threshold"])  # room for the legend
        axes.legend(fontsize="small", frameon=False, loc="upper left")
    for axes in grid.flat:
        axes.set_visible(axes.has_data())
    figure.supxlabel("CPU minutes, start-up included")
    figure.supylabel("Noise-free return")
    figure.savefig(path, dpi=110)


def _ours_first(entries: dict[str, list[Run]]) -> list[tuple[str, list[Run]]]:
    """And then the peers, from the fastest on."""
    return sorted(entries.items(), key=lambda entry: (entry[1][0]["library"] != "ours", minutes(entry[1])[::-1]))


def _shown(time: Time) -> str:
    return f"{'> ' * time.is_bound}{time.minutes:.1f}"
