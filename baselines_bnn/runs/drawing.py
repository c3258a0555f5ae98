"""The look of every figure, and the plots of one episode."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from baselines_bnn.bnn.posterior import Posterior

if TYPE_CHECKING:
    from baselines_bnn.agents.calibration import Trace

# Okabe and Ito's colours, which stay distinct under colour blindness.
GREY, ORANGE, BLUE = "#555555", "#E69F00", "#0072B2"
_OTHER_COLORS = ("#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#000000", "#F0E442")
_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "lines.linewidth": 1.4,
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "text.parse_math": False,  # names come from users, and a $ in one is no formula
}


def fill_colors(colors: Sequence[str | None]) -> list[str]:
    """Give each None its own colour: Okabe and Ito's if there are enough, or else the steps of a gradient."""
    count = colors.count(None)
    others = iter(_OTHER_COLORS)
    if count > len(_OTHER_COLORS):
        others = map(to_hex, matplotlib.colormaps["plasma"](np.linspace(0, 0.9, count)))
    return [color or next(others) for color in colors]


@contextmanager
def panels(path: Path, count: int, columns: int = 3, width: float = 4.0, pdf: bool = False) -> Iterator[list[Axes]]:
    """Axes to draw on. The figure is saved when the block ends, and with `pdf` also in that format."""
    columns = min(count, columns)
    rows = math.ceil(count / columns)
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(width * columns, 3.0 * rows), dpi=160, layout="constrained")
        yield [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
        # Legends lie outside their panels, where they cover no data, so each row grows by the tallest.
        legends = [legend.get_window_extent().height for axis in figure.axes if (legend := axis.get_legend())]
        figure.set_figheight(figure.get_figheight() + rows * max(legends, default=0) / figure.dpi)
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path)
        if pdf:
            figure.canvas.print_figure(path.with_suffix(".pdf"), metadata={"CreationDate": None})


def plot_episode(path: Path, posterior: Posterior, novelty: np.ndarray | None) -> None:
    """The value ± its spread at each step, and how far each state is from the known ones."""
    steps, mean, spread = np.arange(len(posterior.mean)), posterior.mean, posterior.std
    with panels(path, 1 if novelty is None else 2, columns=1, width=7) as axes:
        axes[0].plot(steps, mean, color=BLUE, linewidth=1, label="posterior mean")
        axes[0].fill_between(steps, mean - spread, mean + spread, color=BLUE, alpha=0.25, linewidth=0, label="± spread")
        axes[0].set(xlabel="step", ylabel="value")
        if novelty is not None:
            flagged = novelty > 1
            axes[1].plot(steps, novelty, color=BLUE, linewidth=1)
            axes[1].axhline(1, color=GREY, linestyle="--", label="99th percentile of the known states")
            axes[1].plot(
                steps[flagged], novelty[flagged], ".", color=ORANGE, label=f"unfamiliar: {flagged.mean():.1%} of steps"
            )
            axes[1].set(xlabel="step", ylabel="novelty")
        for axis in axes:
            axis.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2)


def plot_calibrated(path: Path, posterior: Posterior, trace: "Trace") -> None:
    """The 90% interval beside the return that followed, and the watch's score beside its threshold."""
    steps, inside = np.arange(len(trace.returns)), np.mean((trace.low <= trace.returns) & (trace.returns <= trace.high))
    with panels(path, 2, columns=1, width=7) as (top, bottom):
        label = f"90% interval (holds {inside:.0%} of these steps)"
        top.fill_between(steps, trace.low, trace.high, color=BLUE, alpha=0.3, linewidth=0, label=label)
        top.plot(steps, trace.returns, color="black", linewidth=1, label="return that followed")
        top.plot(steps, posterior.mean, color=GREY, alpha=0.6, linewidth=0.6, label="critic's value")
        top.set(xlabel="step", ylabel="discounted return")
        bottom.plot(steps, trace.scores, color=BLUE, linewidth=1, label="score")
        bottom.axhline(trace.threshold, color=GREY, linestyle="--", label="threshold for 5% false alarms")
        for first in np.flatnonzero(trace.scores > trace.threshold)[:1]:
            bottom.axvspan(first, steps[-1], color=ORANGE, alpha=0.2, linewidth=0, label=f"alarm from step {first}")
        bottom.set(xlabel="step", ylabel="change in the task", ylim=(0, None))
        for axis in (top, bottom):
            axis.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3)
