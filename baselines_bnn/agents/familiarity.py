"""How far an observation lies from the states that an agent knows."""

import numpy as np

from baselines_bnn.nn.normalizer import mean_and_std

_NEIGHBOURS = 3
_SAME_VISIT = 32  # known states this close in time are of one visit, which a fresh episode does not share
_FARTHEST = 1e12  # in deviations; beyond it float32 would overflow


def most_states(size: int) -> int:
    """How many states of that size an agent keeps."""
    return 2048 if size <= 4096 else 256


class Familiarity:
    """The score is the mean distance to the nearest known states, with each feature in units of its own spread."""

    def __init__(self, states: np.ndarray) -> None:
        """`states` are flat observations in the order of time."""
        states = states[
            np.linspace(0, len(states) - 1, min(len(states), most_states(states.shape[1]))).astype(int)
        ].astype(float)
        centred = states - states[0]
        self.mean, centred = states[0] + centred.mean(axis=0), centred - centred.mean(axis=0)
        _, spread = mean_and_std(
            {"mean": self.mean, "variance": centred.var(axis=0), "distance": np.abs(centred).mean(axis=0)}
        )
        # A feature that never varied may still be off by a rounding error.
        self.spread = np.where(np.isfinite(spread), spread, 1e-3 * np.maximum(np.abs(self.mean), 1))
        self.known = (centred / self.spread).astype(np.float32)
        self.half_squares, self.neighbours = np.square(self.known).sum(axis=1) / 2, min(_NEIGHBOURS, len(states))
        self._limits: dict[float, float] = {}

    def __call__(self, flat: np.ndarray) -> np.ndarray:
        """[B] distances from flat observations [B, n]."""
        x = np.minimum(np.maximum((flat - self.mean) / self.spread, -_FARTHEST), _FARTHEST).astype(np.float32)
        return np.concatenate([self._distances(x[start : start + 256]) for start in range(0, len(x) or 1, 256)])

    def limit(self, quantile: float) -> float:
        """That quantile of the known states' distances from those of other visits."""
        if quantile not in self._limits:
            order, window = np.arange(len(self.known)), min(_SAME_VISIT, len(self.known) // 20)
            parts = np.array_split(order, max(len(order) // 256, 1))
            own = [self._distances(self.known[rows], np.abs(rows[:, None] - order) <= window) for rows in parts]
            self._limits[quantile] = float(np.quantile(np.concatenate(own), quantile)) + 1e-3
        return self._limits[quantile]

    def _distances(self, x: np.ndarray, left_out: np.ndarray | None = None) -> np.ndarray:
        ranking = self.half_squares - x @ self.known.T
        if left_out is not None:
            ranking[left_out] = np.inf
        gaps = self.known[ranking.argpartition(self.neighbours - 1, axis=1)[:, : self.neighbours]] - x[:, None]
        return np.sqrt((gaps * gaps).sum(axis=2)).sum(axis=1) / self.neighbours
