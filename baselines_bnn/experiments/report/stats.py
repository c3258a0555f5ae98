"""Statistics over seeds. Resampling is seeded, so a report repeats."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import stdtr
from scipy.stats import rankdata, trim_mean

_RESAMPLES = 10_000
_VALUES_AT_A_TIME = 2_000_000
_Interval = tuple[float, float]


def standard_error(values: np.ndarray) -> float:
    return deviation(values) / math.sqrt(len(values))


def deviation(values: np.ndarray) -> float:
    return float(np.std(values, ddof=1)) if len(values) > 1 else math.nan


def welch_p(a: np.ndarray, b: np.ndarray) -> float:
    """Two-sided p of Welch's t-test; NaN with fewer than two seeds on a side, or no variation at all."""
    first, second = standard_error(a) ** 2, standard_error(b) ** 2
    if not first + second > 0:
        return math.nan
    freedom = (first + second) ** 2 / (first**2 / (len(a) - 1) + second**2 / (len(b) - 1))
    return float(2 * stdtr(freedom, -abs(a.mean() - b.mean()) / math.sqrt(first + second)))


def holm(ps: Sequence[float]) -> np.ndarray:
    """Each p, corrected for their number by the step-down rule of Holm (1979). A NaN is no test, and stays."""
    corrected = np.array(ps, float)
    order = np.argsort(corrected)[: np.isfinite(corrected).sum()]
    corrected[order] = np.minimum(np.maximum.accumulate(corrected[order] * np.arange(len(order), 0, -1)), 1)
    return corrected


def bootstrap(statistic: Callable[[list[np.ndarray]], np.ndarray], samples: Sequence[np.ndarray]) -> _Interval:
    """95% percentile interval. Each sample is resampled on its own; `statistic` reduces the last axis."""
    if min(map(len, samples)) < 2:
        return math.nan, math.nan
    rng = np.random.default_rng(0)
    rows = min(max(_VALUES_AT_A_TIME // sum(map(len, samples)), 1), _RESAMPLES)
    sizes = [min(rows, _RESAMPLES - start) for start in range(0, _RESAMPLES, rows)]
    estimates = [statistic([rng.choice(s, (size, len(s))) for s in samples]) for size in sizes]
    low, high = np.percentile(np.concatenate(estimates), [2.5, 97.5])
    return float(low), float(high)


def difference(samples: Sequence[np.ndarray]) -> np.ndarray:
    return samples[0].mean(axis=-1) - samples[1].mean(axis=-1)


def interquartile_mean(tasks: Sequence[np.ndarray]) -> np.ndarray:
    """The mean of the middle half of all scores (Agarwal et al., 2021). Tasks weigh alike, whatever their seeds."""
    counts = [task.shape[-1] for task in tasks]
    scores = np.concatenate(tasks, axis=-1)
    if len(set(counts)) == 1:
        return trim_mean(scores, 0.25, axis=-1)
    order = np.argsort(scores, axis=-1)
    weights = np.repeat(1 / np.array(counts) / len(tasks), counts)[order]
    upto = weights.cumsum(axis=-1)
    inside = np.clip(upto, 0.25, 0.75) - np.clip(upto - weights, 0.25, 0.75)
    return 2 * (np.take_along_axis(scores, order, axis=-1) * inside).sum(axis=-1)


def probability_of_improvement(samples: Sequence[np.ndarray]) -> np.ndarray:
    """P(a seed of X beats a seed of Y), ties counting half, averaged over tasks. samples: X, Y, X, Y, … by task."""
    shares = []
    for x, y in zip(samples[::2], samples[1::2], strict=True):  # Mann and Whitney's U counts the pairs from ranks
        n, m = x.shape[-1], y.shape[-1]
        ranks = rankdata(np.concatenate([x, y], axis=-1), axis=-1)[..., :n]
        shares.append((ranks.sum(axis=-1) - n * (n + 1) / 2) / (n * m))
    return np.mean(shares, axis=0)
