"""What networks need of an observation normaliser."""

from typing import Any, Protocol

import numpy as np

MIN_VARIANCE = 1e-2  # baselines' floor, for observations and returns


class Normalizer(Protocol):
    """common.mpi_running_mean_std.RunningMeanStd. Every update makes `mean` a new array."""

    mean: np.ndarray
    std: np.ndarray
    comm: Any

    def update(self, x: np.ndarray) -> None: ...

    def get_state(self) -> dict[str, Any]: ...

    def set_state(self, state: dict[str, Any]) -> None: ...
