"""The released place of names that are defined in base.errors."""

from baselines_bnn.base.errors import BaselinesError, NotPortedError, SavedFileError, TrainingError, UsageError

__all__ = ["BaselinesError", "NotPortedError", "SavedFileError", "TrainingError", "UsageError"]
