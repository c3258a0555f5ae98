"""baselines' helpers for loading, smoothing and plotting runs. They read old and new runs alike."""

import os
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from baselines_bnn.bench import monitor
from baselines_bnn.errors import UsageError
from baselines_bnn.storage.files import PathLike, read_json_object
from baselines_bnn.storage.log_readers import progress_file, read_progress

_Curve = tuple[np.ndarray, np.ndarray]


class Result(NamedTuple):
    monitor: Any = None
    progress: Any = None
    dirname: str = ""
    metadata: dict[str, Any] | None = None


def load_results(
    root_dir_or_dirs: PathLike | Sequence[PathLike],
    enable_progress: bool = True,
    enable_monitor: bool = True,
    verbose: bool = False,
) -> list[Result]:
    """Every run below the given folders."""
    roots = [root_dir_or_dirs] if isinstance(root_dir_or_dirs, str | os.PathLike) else root_dir_or_dirs
    results = []
    for root in map(os.path.expanduser, roots):
        if not os.path.isdir(root):
            raise UsageError(f"There is no folder {root}.")
        for dirname in sorted(name for name, _, _ in os.walk(root) if "-proc" not in os.path.relpath(name, root)):
            path, metadata = progress_file(Path(dirname)), Path(dirname, "metadata.json")
            progress = read_progress(path).frame(path) if enable_progress and path else None
            episodes = None
            if enable_monitor and monitor.get_monitor_files(dirname):
                try:
                    episodes = monitor.load_results(dirname)
                except monitor.LoadMonitorResultsError as error:
                    warnings.warn(str(error), stacklevel=2)
            if progress is not None or episodes is not None:
                results.append(
                    Result(episodes, progress, dirname, read_json_object(metadata) if metadata.exists() else None)
                )
    if verbose:
        print(f"Loaded {len(results)} results.")
    return results


def smooth(y: Any, radius: int, mode: str = "two_sided", valid_only: bool = False) -> np.ndarray:
    """The mean of y[i − radius … i + radius], or if "causal", of the last `radius` values. Shorter at the ends."""
    if mode not in ("two_sided", "causal"):
        raise UsageError(f"mode must be two_sided or causal, not {mode!r}.")
    y = np.asarray(y, float)
    if len(y) < 2 * radius + 1:
        return np.full_like(y, y.mean()) if len(y) else y
    width, start = (2 * radius + 1, radius) if mode == "two_sided" else (radius, 0)
    sums, counts = (np.convolve(values, np.ones(width))[start : start + len(y)] for values in (y, np.ones_like(y)))
    means = sums / counts
    if valid_only:
        means[:radius] = means[len(y) - start :] = np.nan
    return means


def one_sided_ema(
    xolds: Any,
    yolds: Any,
    low: float | None = None,
    high: float | None = None,
    n: int = 512,
    decay_steps: float = 1.0,
    low_counts_threshold: float = 1e-8,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """At n even points, the mean of the earlier data, with weights that decay over `decay_steps` of those points."""
    xolds, yolds = np.asarray(xolds, float), np.asarray(yolds, float)
    xs = np.linspace(xolds[0] if low is None else low, xolds[-1] if high is None else high, n)
    if xs[0] < xolds[0] or xs[-1] > xolds[-1]:
        raise UsageError(f"The range {xs[0]} to {xs[-1]} reaches outside the data, {xolds[0]} to {xolds[-1]}.")
    seen = xolds <= xs[-1]
    point = np.searchsorted(xs, xolds[seen])
    weights = np.exp((xolds[seen] - xs[point]) / ((xs[1] - xs[0]) * decay_steps))
    totals = np.array([np.bincount(point, values, n) for values in (weights * yolds[seen], weights)])
    for i in range(1, n):
        totals[:, i] += np.exp(-1 / decay_steps) * totals[:, i - 1]
    return xs, _ratio(totals[0], totals[1], low_counts_threshold), totals[1]


def symmetric_ema(
    xolds: Any,
    yolds: Any,
    low: float | None = None,
    high: float | None = None,
    n: int = 512,
    decay_steps: float = 1.0,
    low_counts_threshold: float = 1e-8,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`one_sided_ema` from both sides."""
    xolds, yolds = np.asarray(xolds, float), np.asarray(yolds, float)
    xs, left, left_counts = one_sided_ema(xolds, yolds, low, high, n, decay_steps, 0)
    _, right, right_counts = one_sided_ema(-xolds[::-1], yolds[::-1], -xs[-1], -xs[0], n, decay_steps, 0)
    sums = np.where(left_counts > 0, left * left_counts, 0) + np.where(right_counts > 0, right * right_counts, 0)[::-1]
    counts = left_counts + right_counts[::-1]
    return xs, _ratio(sums, counts, low_counts_threshold), counts


def _ratio(sums: np.ndarray, counts: np.ndarray, threshold: float) -> np.ndarray:
    return sums / np.where((counts >= threshold) & (counts > 0), counts, np.nan)


def default_xy_fn(r: Result) -> _Curve:
    return np.cumsum(r.monitor.l), smooth(r.monitor.r, radius=10)


def default_split_fn(r: Result) -> str:
    """The folder's name, less any -<digits> at its end."""
    return re.sub(r"-\d+$", "", Path(r.dirname).name)


def plot_results(
    allresults: Sequence[Result],
    *,
    xy_fn: Callable[[Result], _Curve] = default_xy_fn,
    split_fn: Callable[[Result], Any] | None = default_split_fn,
    group_fn: Callable[[Result], Any] | None = default_split_fn,
    average_group: bool = False,
    shaded_std: bool = True,
    shaded_err: bool = True,
    figsize: tuple[float, float] | None = None,
    legend_outside: bool = False,
    resample: int = 0,
    smooth_step: float = 1.0,
    tiling: str = "vertical",
    xlabel: str | None = None,
    ylabel: str | None = None,
) -> tuple[Any, np.ndarray]:
    """A panel per value of `split_fn`, a colour per value of `group_fn`. Gives the figure and its 2-D array of axes."""
    import matplotlib.pyplot as plt

    panels: dict[Any, dict[Any, list[_Curve]]] = defaultdict(lambda: defaultdict(list))
    for result in allresults:
        x, y = xy_fn(result)
        curve = np.asarray(np.arange(len(y)) if x is None else x), np.asarray(y)
        panels[split_fn(result) if split_fn else ""][group_fn(result) if group_fn else ""].append(curve)
    if not panels:
        raise UsageError("There are no results to plot.")
    side = max(rows for rows in range(1, int(len(panels) ** 0.5) + 1) if len(panels) % rows == 0)
    rows = {"vertical": len(panels), "horizontal": 1, "symmetric": side}[tiling]
    columns = len(panels) // rows
    figure, axes = plt.subplots(rows, columns, squeeze=False, figsize=figsize or (6 * columns, 6 * rows))
    groups = sorted({group for panel in panels.values() for group in panel}, key=str)

    for axis, (title, panel) in zip(axes.flat, sorted(panels.items(), key=lambda item: str(item[0])), strict=True):
        for group, curves in panel.items():
            color = f"C{groups.index(group)}"
            if average_group:
                x, ys = _on_one_grid(curves, resample, smooth_step)
                mean, std = ys.mean(axis=0), ys.std(axis=0)
                axis.plot(x, mean, color=color, label=f"{group} ({len(curves)})")
                for shown, width, alpha in ((shaded_err, std / np.sqrt(len(ys)), 0.4), (shaded_std, std, 0.2)):
                    if shown:
                        axis.fill_between(x, mean - width, mean + width, color=color, alpha=alpha, linewidth=0)
                continue
            for index, (x, y) in enumerate(curves):
                if resample:
                    x, y, _ = symmetric_ema(x, y, n=resample, decay_steps=smooth_step)
                axis.plot(x, y, color=color, label=None if index else str(group))
        if any(map(str, panel)):
            axis.legend(**{"loc": "upper left", "bbox_to_anchor": (1, 1)} if legend_outside else {})
        axis.set(title=str(title), xlabel=xlabel, ylabel=ylabel)
    figure.tight_layout()
    return figure, axes


def _on_one_grid(curves: Sequence[_Curve], resample: int, smooth_step: float) -> _Curve:
    """x, and [curves, x] values, over the range that all curves cover."""
    length = min(len(x) for x, _ in curves)
    first = curves[0][0][:length]
    if not resample and all(np.array_equal(x[:length], first) for x, _ in curves):
        return first, np.array([y[:length] for _, y in curves])
    low, high = max(x[0] for x, _ in curves), min(x[-1] for x, _ in curves)
    resampled = [symmetric_ema(x, y, low, high, resample or 512, smooth_step) for x, y in curves]
    return resampled[0][0], np.array([y for _, y, _ in resampled])
