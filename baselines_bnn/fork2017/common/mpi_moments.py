"""The fork's mpi_moments, whose results are flat."""

from typing import Any

import numpy as np

from baselines_bnn.common import mpi_moments as current


def mpi_moments(x: Any, axis: int = 0) -> tuple[np.ndarray, np.ndarray, float]:
    mean, std, count = current.mpi_moments(x, axis)
    return np.ravel(mean), np.ravel(std), count
