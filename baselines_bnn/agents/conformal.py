"""Split conformal prediction with whole episodes as the exchangeable unit."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from baselines_bnn.errors import UsageError

_GRID = 4096


class Scores(NamedTuple):
    """How the scores of held-out episodes are distributed, each episode counting once."""

    episodes: int
    ladder: np.ndarray  # entry i has at least the share (i + 1) / length of the scores at or below it

    @staticmethod
    def of(episodes: Sequence[np.ndarray]) -> "Scores":
        scores = np.concatenate(episodes)
        weights = np.concatenate([np.full(len(one), 1 / len(one)) for one in episodes])
        rungs = min(len(scores), _GRID) if len(scores) > len(episodes) else len(scores)
        shares = np.arange(1, rungs + 1) / rungs - 1e-12
        return Scores(len(episodes), np.quantile(scores, shares, weights=weights, method="inverted_cdf"))

    def limit(self, misses: float, asked: str) -> float:
        """A fresh episode's share of scores above this is, in expectation, at most `misses`."""
        share = (1 - misses) * (self.episodes + 1) / self.episodes
        if share > 1 + 1e-9:
            needed = 2 * math.ceil(1 / misses - 1 - 1e-9)
            raise UsageError(f"{asked} needs a calibration of at least {needed:,} episodes, and this one had fewer.")
        return float(self.ladder[max(math.ceil(share * len(self.ladder) - 1e-6), 1) - 1])


def halves(episodes: Sequence[Any]) -> tuple[Sequence[Any], Sequence[Any]]:
    """Those that a model is fitted to, and those that set its limits."""
    return episodes[: (len(episodes) + 1) // 2], episodes[(len(episodes) + 1) // 2 :]
