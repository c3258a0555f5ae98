"""Running normalisers of observations, and the mean and deviation that their saved state stands for."""

from typing import Any, Protocol

import numpy as np

from baselines_bnn.storage.archives import State
from baselines_bnn.system import mpi
from baselines_bnn.system.mpi import Comm

MIN_VARIANCE = 1e-2  # baselines' floor, for observations and returns


class Normalizer(Protocol):
    """One of the two below, or baselines' RunningMeanStd. Every update makes `mean` a new array."""

    mean: np.ndarray
    std: np.ndarray
    comm: Comm | None

    def update(self, x: np.ndarray, weight: float = 1.0) -> None: ...

    def get_state(self) -> State: ...

    def set_state(self, state: State) -> None: ...


class ExactMeanStd:
    """The mean and deviation of what any rank passed to `update`, without baselines' prior and its floor of 0.1."""

    def __init__(self, shape: tuple[int, ...], comm: Comm | None = None) -> None:
        self.comm = comm
        self.set_state({"mean": np.zeros(shape), "variance": np.ones(shape), "count": 0.0})

    def update(self, x: np.ndarray, weight: float = 1.0) -> None:
        """Add a batch. Every rank must call this. All batches weigh alike here."""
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


class UnitFreeMeanStd:
    """A normaliser with no constant of its own, so that the units of the observations do not matter."""

    def __init__(self, shape: tuple[int, ...], comm: Comm | None = None) -> None:
        self.comm = comm
        self.set_state({name: np.zeros(shape) for name in ("mean", "variance", "distance")} | {"count": 0.0})

    def update(self, x: np.ndarray, weight: float = 1.0) -> None:
        """Add a batch, in which each row counts `weight` times. Every rank must call this."""
        comm, old = mpi.or_world(self.comm), self._state
        x = np.asarray(x, np.float64).reshape(-1, old["mean"].size)
        # Counted from an actual observation, a feature that never varies has a variance of exactly 0.
        origin = old["mean"] if old["count"] else comm.bcast(x[0])
        totals = weight * mpi.total(comm, np.append((x - origin).sum(axis=0), len(x)))
        count = old["count"] + totals[-1]
        shift = totals[:-1] / count
        centred = x - (origin + shift)
        squares, distances = weight * mpi.total(
            comm, np.array([np.square(centred).sum(axis=0), np.abs(centred).sum(axis=0)])
        )
        variance = (old["count"] * (old["variance"] + shift**2) + squares) / count
        distance = (old["count"] * np.sqrt(old["distance"] ** 2 + shift**2) + distances) / count
        self.set_state({"mean": origin + shift, "variance": variance, "distance": distance, "count": count})

    def get_state(self) -> State:
        return self._state

    def set_state(self, state: State) -> None:
        self._state, self.count = state, state["count"]
        self.mean, self.std = mean_and_std(state)


def mean_and_std(state: State) -> tuple[np.ndarray, np.ndarray]:
    """From the state of any normaliser."""
    if "distance" in state:
        # Variance over mean distance is the size of a typical departure from the mean. For a normal feature this gives
        # its deviation. For one that is rarely active it gives about half of its active value, however rare that is.
        varied = state["variance"] > 0
        typical = np.sqrt(2 / np.pi) * state["variance"] / np.where(varied, state["distance"], 1)
        return state["mean"], np.where(varied, np.maximum(np.sqrt(state["variance"]), typical), np.inf)
    if "sum" in state:
        mean = np.asarray(state["sum"], float) / state["count"]
        std = np.sqrt(np.maximum(np.asarray(state["sumsq"], float) / state["count"] - mean**2, MIN_VARIANCE))
    else:  # without the floor, float32's rounding of a constant feature would be blown up
        mean = state["mean"]
        std = np.maximum(np.sqrt(state["variance"]), 1e-8 + 1e-5 * np.abs(mean))
    return mean.astype(np.float32), std.astype(np.float32)


def return_moments(ops: Any, totals: Any, unit_free: bool) -> tuple[Any, Any]:
    """The mean and deviation of returns, from their sum, sum of squares and count. `ops` is NumPy or TensorFlow.

    Without an absolute floor, the deviation is 0 until a return is not. Its relative floor is for float32's sake.
    """
    count = ops.maximum(totals[2], 1e-2)
    mean = totals[0] / count
    return mean, ops.sqrt(ops.maximum(totals[1] / count - mean**2, 1e-6 * mean**2 if unit_free else MIN_VARIANCE))
