"""The running observation normaliser, identical on all ranks."""

from collections.abc import Callable

import numpy as np

from baselines_bnn.nn.normalizer import ExactMeanStd, Normalizer, UnitFreeMeanStd, mean_and_std
from baselines_bnn.storage.archives import State
from baselines_bnn.system import mpi
from baselines_bnn.system.mpi import Comm


class RunningMeanStd:
    """Mean and deviation of everything that any rank passed to `update`. It starts at (0, 1); std is at least 0.1."""

    def __init__(self, epsilon: float = 1e-2, shape: tuple[int, ...] = (), comm: Comm | None = None) -> None:
        self.shape, self.comm = tuple(shape), comm
        self.set_state({"sum": np.zeros(shape), "sumsq": np.full(shape, epsilon), "count": epsilon})

    def update(self, x: np.ndarray, weight: float = 1.0) -> None:
        """Add a batch. Every rank must call this. As in baselines, all batches weigh alike."""
        x = np.asarray(x, np.float64).reshape(-1, self._sum.size)
        local = np.concatenate([x.sum(axis=0), np.square(x).sum(axis=0), [len(x)]])
        totals = mpi.total(mpi.or_world(self.comm), local)
        sums, squares = totals[:-1].reshape(2, *self.shape)
        self.set_state({"sum": self._sum + sums, "sumsq": self._sumsq + squares, "count": self.count + totals[-1]})

    def get_state(self) -> State:
        return {"sum": self._sum, "sumsq": self._sumsq, "count": self.count}

    def set_state(self, state: State) -> None:
        self._sum, self._sumsq = np.asarray(state["sum"], np.float64), np.asarray(state["sumsq"], np.float64)
        self.count = float(state["count"])
        self.mean, self.std = mean_and_std(state)


def choose_normalizer(normalize_observations: bool, exact: bool, unit_free: bool) -> Callable[..., Normalizer] | None:
    return (
        (UnitFreeMeanStd if unit_free else ExactMeanStd if exact else RunningMeanStd)
        if normalize_observations
        else None
    )
