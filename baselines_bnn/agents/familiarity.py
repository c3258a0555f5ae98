"""How far an observation lies from the states that an agent knows."""

import numpy as np

from baselines_bnn.nn.normalizer import mean_and_std

_NEIGHBOURS = 10
_SAME_VISIT = 32  # known states this close in time are of one visit, which a fresh episode does not share
_BLOCK = 256  # observations that are compared at once
_ROUNDING = 1e-3  # in deviations; no smaller distance counts
_FARTHEST = 1e12  # in deviations; beyond it float32 would overflow


def most_states(size: int) -> int:
    """How many states of that size an agent keeps."""
    return 2048 if size <= 4096 else 256


class Familiarity:
    """The score is the mean distance to the nearest known states, over their own distance to their neighbours.

    That makes it a local outlier factor (Breunig et al., 2000). Each feature is in units of its own spread.
    """

    def __init__(self, states: np.ndarray) -> None:
        """`states` are flat observations in the order of time."""
        count = min(len(states), most_states(states.shape[1]))
        states = states[np.linspace(0, len(states) - 1, count).astype(int)].astype(float)
        centred = states - states[0]
        self.mean, centred = states[0] + centred.mean(axis=0), centred - centred.mean(axis=0)
        _, spread = mean_and_std(
            {"mean": self.mean, "variance": centred.var(axis=0), "distance": np.abs(centred).mean(axis=0)}
        )
        # A feature that never varied may still be off by a rounding error.
        self.spread = np.where(np.isfinite(spread), spread, 1e-3 * np.maximum(np.abs(self.mean), 1))
        self.known = (centred / self.spread).astype(np.float32)
        self.half_squares, self.neighbours = np.square(self.known).sum(axis=1) / 2, min(_NEIGHBOURS, count)
        order, window = np.arange(count), min(_SAME_VISIT, count // 20)
        parts = np.array_split(order, max(count // _BLOCK, 1))
        found = [self._nearest(self.known[rows], np.abs(rows[:, None] - order) <= window) for rows in parts]
        own, nearest = map(np.concatenate, zip(*found, strict=True))
        # Neither a lone state nor a resting point may set the scale of all that lies around it.
        self.scales = np.clip(own, own.mean() / 10, np.quantile(own, 0.99)).astype(np.float32) + _ROUNDING
        self._own_scores = (own + _ROUNDING) / self.scales[nearest].mean(axis=1)
        self.half_squares -= 1e-3 * self.scales**2  # so that an export breaks ties between neighbours as this does
        self._limits: dict[float, float] = {}

    def __call__(self, flat: np.ndarray) -> np.ndarray:
        """[B] scores of flat observations [B, n]."""
        x = np.minimum(np.maximum((flat - self.mean) / self.spread, -_FARTHEST), _FARTHEST).astype(np.float32)
        found = (self._nearest(x[start : start + _BLOCK]) for start in range(0, len(x) or 1, _BLOCK))
        return np.concatenate([distance * self.neighbours / self.scales[rows].sum(axis=1) for distance, rows in found])

    def limit(self, quantile: float) -> float:
        """That quantile of the known states' own scores, among the states of other visits."""
        if quantile not in self._limits:
            self._limits[quantile] = float(np.quantile(self._own_scores, quantile))
        return self._limits[quantile]

    def _nearest(self, x: np.ndarray, left_out: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The mean distance to the nearest known states [B], and which they are [B, k]."""
        ranking = self.half_squares - x @ self.known.T
        if left_out is not None:
            ranking[left_out] = np.inf
        rows = ranking.argpartition(self.neighbours - 1, axis=1)[:, : self.neighbours]
        gaps = self.known[rows] - x[:, None]
        return np.sqrt(np.einsum("bkn,bkn->bk", gaps, gaps)).sum(axis=1) / self.neighbours, rows
