"""The same as baselines_bnn.common.mpi_adam."""

from baselines_bnn.common.mpi_adam import MpiAdam

__all__ = ["MpiAdam"]
