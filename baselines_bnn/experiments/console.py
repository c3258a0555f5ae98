"""The released place of names that are defined in runs.console."""

from baselines_bnn.runs.console import ProgressDisplay, duration

__all__ = ["ProgressDisplay", "duration"]
