"""Means and deviations of data that is spread over ranks."""

from typing import Any

import numpy as np

from baselines_bnn.system import mpi
from baselines_bnn.system.mpi import Comm


def mpi_mean(x: Any, axis: int = 0, comm: Comm | None = None, keepdims: bool = False) -> tuple[np.ndarray, float]:
    """The mean along `axis` of all ranks' `x`, and how many entries it covers."""
    x = np.asarray(x, np.float64)
    sums = x.sum(axis=axis, keepdims=keepdims)
    totals = mpi.total(mpi.or_world(comm), np.append(sums, x.shape[axis]))
    return totals[:-1].reshape(sums.shape) / totals[-1], float(totals[-1])


def mpi_moments(
    x: Any, axis: int = 0, comm: Comm | None = None, keepdims: bool = False
) -> tuple[np.ndarray, np.ndarray, float]:
    """Mean, population deviation and count."""
    mean, count = mpi_mean(x, axis, comm, keepdims=True)
    variance, _ = mpi_mean(np.square(x - mean), axis, comm, keepdims)
    return mean.reshape(variance.shape), np.sqrt(variance), count
