"""The same as baselines_bnn.common.mpi_fork."""

from baselines_bnn.common.mpi_fork import mpi_fork

__all__ = ["mpi_fork"]
