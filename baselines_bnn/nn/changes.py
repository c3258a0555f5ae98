"""Knowing, without a call to TensorFlow, that no variable has changed: such a call costs more than an action."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import tensorflow as tf
from tensorflow.python.ops.resource_variable_ops import ResourceVariable

_count = [0]  # of the occasions on which a variable may have changed
_announcing = ContextVar("announcing", default=False)


class Variable(ResourceVariable):
    """Every operation on a variable asks for its handle, an optimiser's and a user's `assign` included."""

    in_foreign_graph = False  # then it can change without anyone asking again

    @property
    def handle(self) -> Any:
        announce()
        if not (tf.executing_eagerly() or _announcing.get()):
            self.in_foreign_graph = True
        return super().handle


def announce() -> None:
    _count[0] += 1


@contextmanager
def announced_trace() -> Iterator[None]:
    """Around the tracing of a function that writes no variable, or whose every call will `announce`."""
    token = _announcing.set(True)
    try:
        yield
    finally:
        _announcing.reset(token)


class Watcher:
    """For whoever keeps a copy of some variables."""

    def __init__(self, variables: Iterable[tf.Variable]) -> None:
        self._variables, self._seen = list(variables), -1

    def is_stale(self) -> bool:
        return self._seen != _count[0]

    def mark_fresh(self) -> None:
        """Call this after reading them. A user's own variables, which announce nothing, are never fresh."""
        if not any(getattr(variable, "in_foreign_graph", True) for variable in self._variables):
            self._seen = _count[0]
