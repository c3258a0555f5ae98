"""Intervals for the return: quantile regression, widened or narrowed on held-out episodes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from baselines_bnn.agents.conformal import Scores, halves
from baselines_bnn.nn import fitting
from baselines_bnn.nn.regression import Regression

_KNOTS = np.array([-2.3, -1.645, -1.15, -0.674, 0, 0.674, 1.15, 1.645, 2.3])  # the quantiles fitted, as normal scores
_MARGIN = 0.1  # of the median's mean error
_ROUNDING = 1e-4  # in deviations of the target: one row and a batch round differently, which must not break a tie


class Forecast(NamedTuple):
    """A target's score is the normal score at which the quantiles, joined by straight lines, reach it."""

    quantiles: Regression
    margin: float  # a normal of this deviation is added to them, since where they meet every error would score infinity
    scores: Scores

    @staticmethod
    def fit(episodes: Sequence[tuple[np.ndarray, np.ndarray]], rng: np.random.Generator) -> "Forecast":
        """From inputs [T, n] and targets [T]."""
        first, second = halves(episodes)
        quantiles = fitting.fit([(x, y[:, None]) for x, y in first], len(_KNOTS), fitting.Pinball(_KNOTS), rng)
        misses = [np.abs(quantiles.targets(y) - np.median(quantiles(x), axis=1)).mean() for x, y in first]
        margin = _MARGIN * float(np.mean(misses)) + 1e-3
        scores = [np.abs(_score(_ordered(quantiles, margin, x), quantiles.targets(y))) for x, y in second]
        return Forecast(quantiles, margin, Scores.of(scores))

    @staticmethod
    def rebuild(saved: Sequence[Any]) -> "Forecast":
        return Forecast(Regression.rebuild(saved[0]), saved[1], Scores(*saved[2]))

    def interval(self, x: np.ndarray, level: float) -> np.ndarray:
        """[2, B]."""
        sides = np.array([[-1], [1]])
        ends = sides * self.scores.limit(1 - level, f"The level {level:g}")
        left = np.clip(np.searchsorted(_KNOTS, ends[:, 0]) - 1, 0, len(_KNOTS) - 2)
        knots, along = (
            _ordered(self.quantiles, self.margin, x).T,
            (ends - _KNOTS[left, None]) / np.diff(_KNOTS)[left, None],
        )
        standard = knots[left] + along * (knots[left + 1] - knots[left]) + sides * _ROUNDING
        return standard * self.quantiles.targets.std + self.quantiles.targets.mean


def _ordered(quantiles: Regression, margin: float, x: np.ndarray) -> np.ndarray:
    return np.sort(quantiles(x), axis=1) + margin * _KNOTS


def _score(knots: np.ndarray, y: np.ndarray) -> np.ndarray:
    rows = np.arange(len(y))
    left = np.clip((knots < y[:, None]).sum(axis=1) - 1, 0, len(_KNOTS) - 2)
    return _KNOTS[left] + np.diff(_KNOTS)[left] * (y - knots[rows, left]) / np.diff(knots)[rows, left]
