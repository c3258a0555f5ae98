"""The released place of names that are defined in runs.run."""

from baselines_bnn.runs.run import RunOptions, Stopped, check_task, run

__all__ = ["RunOptions", "Stopped", "check_task", "run"]
