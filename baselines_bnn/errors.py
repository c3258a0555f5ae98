"""Errors whose message is one sentence for the user. The commands print them without a traceback."""

DIVERGED_STATUS = 3  # a command's exit status after a DivergenceError


class BaselinesError(Exception):
    """Base of the errors below."""


class UsageError(BaselinesError, ValueError):
    """A setting, name or input that cannot be used."""


class SavedFileError(BaselinesError, ValueError):
    """A model, checkpoint, log or record that is damaged, foreign, too new or for another task."""


class TrainingError(BaselinesError, RuntimeError):
    """Training cannot go on without producing wrong numbers."""


class DivergenceError(TrainingError):
    """The weights, the actions or the simulation are no longer finite or stable."""


class StopTraining(Exception):
    """Raise it in a callback, on any rank, to end the run as a finished one."""


class NotPortedError(BaselinesError, NotImplementedError):
    """A part of baselines that has no counterpart here. The message says what to use."""


class NotPortedAttribute(NotPortedError, AttributeError):
    """So that `hasattr` and `getattr` with a default work on a name that is not ported."""


class NotPortedImport(NotPortedError, ImportError):
    """So that `except ImportError` catches the import of a name that is not ported."""
