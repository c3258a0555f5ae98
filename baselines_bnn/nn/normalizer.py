"""Running normalisers of observations, and the mean and deviation that their saved state stands for."""

from typing import Protocol

import numpy as np

from baselines_bnn.storage.archives import State
from baselines_bnn.system import mpi
from baselines_bnn.system.mpi import Comm

MIN_VARIANCE = 1e-2  # baselines' floor, for observations and returns


class Normalizer(Protocol):
    """ExactMeanStd, or common.mpi_running_mean_std.RunningMeanStd. Every update makes `mean` a new array."""

    mean: np.ndarray
    std: np.ndarray
    comm: Comm | None

    def update(self, x: np.ndarray) -> None: ...

    def get_state(self) -> State: ...

    def set_state(self, state: State) -> None: ...


class ExactMeanStd:
    """The mean and deviation of what any rank passed to `update`, without baselines' prior and its floor of 0.1."""

    def __init__(self, shape: tuple[int, ...], comm: Comm | None = None) -> None:
        self.comm = comm
        self.set_state({"mean": np.zeros(shape), "variance": np.ones(shape), "count": 0.0})

    def update(self, x: np.ndarray) -> None:
        """Add a batch. Every rank must call this."""
        comm, x = mpi.or_world(self.comm), np.asarray(x, np.float64).reshape(-1, self._mean.size)
        totals = mpi.total(comm, np.append((x - self._mean).sum(axis=0), len(x)))
        count = self.count + totals[-1]
        shift = totals[:-1] / count
        squares = mpi.total(comm, np.square(x - (self._mean + shift)).sum(axis=0))
        variance = (self.count * (self._variance + shift**2) + squares) / count
        self.set_state({"mean": self._mean + shift, "variance": variance, "count": count})

    def get_state(self) -> State:
        return {"mean": self._mean, "variance": self._variance, "count": self.count}

    def set_state(self, state: State) -> None:
        self._mean, self._variance, self.count = state["mean"], state["variance"], float(state["count"])
        self.mean, self.std = mean_and_std(state)


def mean_and_std(state: State) -> tuple[np.ndarray, np.ndarray]:
    """From the state of either normaliser, in float32."""
    if "sum" in state:
        mean = np.asarray(state["sum"], float) / state["count"]
        std = np.sqrt(np.maximum(np.asarray(state["sumsq"], float) / state["count"] - mean**2, MIN_VARIANCE))
    else:  # without the floor, float32's rounding of a constant feature would be blown up
        mean = state["mean"]
        std = np.maximum(np.sqrt(state["variance"]), 1e-8 + 1e-5 * np.abs(mean))
    return mean.astype(np.float32), std.astype(np.float32)
