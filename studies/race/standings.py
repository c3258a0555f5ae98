"""The race's table and its figure, from the runs' records."""

import json
import statistics
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

Run = dict[str, Any]
Groups = dict[tuple[str, str], dict[str, list[Run]]]  # by course and our algorithm, and then by entry


def read(folder: Path) -> Groups:
    groups: Groups = defaultdict(lambda: defaultdict(list))
    for path in sorted(folder.glob("*.json")):
        run = json.loads(path.read_text())
        groups[run["course"], run["class"]][run["name"]].append(run)
    return groups


def minutes(runs: Sequence[Run]) -> tuple[float, bool]:
    """The median time to arrive, and whether that is only a lower bound because runs did not."""
    bounds = [run["arrived"] or run["points"][-1]["seconds"] for run in runs]
    at_most = statistics.median(run["arrived"] or float("inf") for run in runs)
    return statistics.median(bounds) / 60, at_most > statistics.median(bounds)


def table(groups: Groups) -> str:
    lines = ["| Task | Entry | Seeds | CPU minutes | Last return | Success |", "|---|---|--:|--:|--:|--:|"]
    for (course, _), entries in groups.items():
        for name, runs in sorted(entries.items(), key=lambda entry: minutes(entry[1])[::-1]):
            (time, bound), last = minutes(runs), [run["points"][-1] for run in runs]
            sign = "> " if bound and runs[0]["threshold"] else ""
            success = f"{statistics.median(point['success'] for point in last):.0%}" if "success" in last[0] else ""
            final = statistics.median(point["return"] for point in last)
            lines.append(f"| {course} | {name} | {len(runs)} | {sign}{time:.1f} | {final:,.0f} | {success} |")
    return "\n".join(lines)


def draw(groups: Groups, path: Path) -> None:
    """Return against minutes: a row for each of our algorithms, a column for each task, and a line for each run."""
    from matplotlib.figure import Figure

    races = {key: entries for key, entries in groups.items() if next(iter(entries.values()))[0]["threshold"]}
    if not races:
        return
    courses, classes = (sorted(set(names)) for names in zip(*races, strict=True))
    figure = Figure(figsize=(4 * len(courses), 3 * len(classes)), layout="constrained")
    grid = figure.subplots(len(classes), len(courses), squeeze=False)
    for (course, algorithm), entries in races.items():
        axes = grid[classes.index(algorithm), courses.index(course)]
        for number, (name, runs) in enumerate(sorted(entries.items())):
            for run in runs:
                times, returns = zip(
                    *((point["seconds"] / 60, point["return"]) for point in run["points"]), strict=True
                )
                axes.plot(times, returns, color=f"C{number}", linewidth=1, label=name if run is runs[0] else None)
        axes.axhline(runs[0]["threshold"], color="gray", linestyle=":")
        axes.set(title=course, xlabel="CPU minutes", ylabel="Noise-free return")
        axes.legend(fontsize="small", frameon=False)
    figure.savefig(path, dpi=110)
