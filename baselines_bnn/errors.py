"""Errors whose message is one sentence for the user. The commands print them without a traceback."""


class BaselinesError(Exception):
    """Base of the errors below."""


class UsageError(BaselinesError, ValueError):
    """A setting, name or input that cannot be used."""


class SavedFileError(BaselinesError, ValueError):
    """A model, checkpoint, log or record that is damaged, foreign, too new or for another task."""


class TrainingError(BaselinesError, RuntimeError):
    """Training cannot go on without producing wrong numbers."""


class NotPortedError(BaselinesError, NotImplementedError):
    """A part of baselines that has no counterpart here. The message says what to use."""
