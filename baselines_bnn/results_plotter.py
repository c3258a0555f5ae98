"""baselines' scatter plots of episode returns. For tables and figures over seeds, use report.py."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from baselines_bnn.common import plot_util
from baselines_bnn.errors import UsageError

X_TIMESTEPS, X_EPISODES, X_WALLTIME = "timesteps", "episodes", "walltime_hrs"
Y_REWARD, Y_TIMESTEPS = "reward", "timesteps"
POSSIBLE_X_AXES = [X_TIMESTEPS, X_EPISODES, X_WALLTIME]
EPISODES_WINDOW = 100


def rolling_window(a: np.ndarray, window: int) -> np.ndarray:
    return np.lib.stride_tricks.sliding_window_view(a, window, axis=-1)


def window_func(x: np.ndarray, y: np.ndarray, window: int, func: Callable[..., Any]) -> tuple[np.ndarray, np.ndarray]:
    return x[window - 1 :], func(rolling_window(y, window), axis=-1)


def ts2xy(ts: Any, xaxis: str, yaxis: str) -> tuple[np.ndarray, np.ndarray]:
    """Two columns from the episodes of `bench.load_results`."""
    xs = {X_TIMESTEPS: np.cumsum(ts.l.to_numpy()), X_EPISODES: np.arange(len(ts)), X_WALLTIME: ts.t.to_numpy() / 3600}
    ys = {Y_REWARD: ts.r.to_numpy(), Y_TIMESTEPS: ts.l.to_numpy()}
    if xaxis not in xs or yaxis not in ys:
        raise UsageError(f"xaxis must be one of {', '.join(xs)}, and yaxis one of {', '.join(ys)}.")
    return xs[xaxis], ys[yaxis]


def plot_curves(xy_list: Sequence[tuple[np.ndarray, np.ndarray]], xaxis: str, yaxis: str, title: str) -> None:
    import matplotlib.pyplot as plt

    _, axis = plt.subplots(figsize=(8, 3), layout="tight")
    for index, (x, y) in enumerate(xy_list):
        axis.scatter(x, y, s=2, color=f"C{index}")
        if len(x) >= EPISODES_WINDOW:
            axis.plot(*window_func(x, y, EPISODES_WINDOW, np.mean), color=f"C{index}")
    axis.set(title=title, xlabel=xaxis, ylabel=yaxis)
    axis.grid(True)


def split_by_task(taskpath: plot_util.Result) -> str:
    return Path(taskpath.dirname).name.split("-")[0]


def plot_results(
    dirs: Sequence[str],
    num_timesteps: float = 10e6,
    xaxis: str = X_TIMESTEPS,
    yaxis: str = Y_REWARD,
    title: str = "",
    split_fn: Callable[[plot_util.Result], Any] = split_by_task,
) -> tuple[Any, np.ndarray]:
    """The mean curve of each group of runs, up to `num_timesteps`."""
    figure, axes = plot_util.plot_results(
        [result for result in plot_util.load_results(dirs) if result.monitor is not None and len(result.monitor) > 1],
        xy_fn=lambda r: ts2xy(r.monitor[r.monitor.l.cumsum() <= num_timesteps], xaxis, yaxis),
        split_fn=split_fn,
        average_group=True,
        resample=512,
        xlabel=xaxis,
        ylabel=yaxis,
    )
    figure.suptitle(title)
    figure.tight_layout()
    return figure, axes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--dirs", nargs="*", default=["./log"], help="folders of runs")
    parser.add_argument("--num_timesteps", type=int, default=10_000_000, help="plot up to here")
    parser.add_argument("--xaxis", default=X_TIMESTEPS, help=", ".join(POSSIBLE_X_AXES))
    parser.add_argument("--yaxis", default=Y_REWARD, help="reward or timesteps")
    parser.add_argument("--task_name", default="Breakout", help="the title")
    args = parser.parse_args()
    plot_results(args.dirs, args.num_timesteps, args.xaxis, args.yaxis, args.task_name)
    import matplotlib.pyplot as plt

    plt.show()


if __name__ == "__main__":
    from baselines_bnn.cli.failures import run_command

    run_command(main)
