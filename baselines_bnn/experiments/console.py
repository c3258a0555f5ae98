"""The released place of names that are defined in base.progress."""

from baselines_bnn.base.progress import ProgressDisplay, duration

__all__ = ["ProgressDisplay", "duration"]
