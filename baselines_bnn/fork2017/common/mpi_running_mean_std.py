"""The same as baselines_bnn.common.mpi_running_mean_std."""

from baselines_bnn.common.mpi_running_mean_std import RunningMeanStd

__all__ = ["RunningMeanStd"]
