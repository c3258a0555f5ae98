"""The released place of names that are defined in runs."""

from baselines_bnn.runs.options import RunOptions
from baselines_bnn.runs.run import check_task, run
from baselines_bnn.runs.signals import Stopped

__all__ = ["RunOptions", "Stopped", "check_task", "run"]
