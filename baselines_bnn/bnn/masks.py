"""Dropout masks: one vector per pass and hidden layer, shared by the whole batch."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import tensorflow as tf
from scipy.special import bdtr

_Result = TypeVar("_Result")

_OVERFLOW_RATE = 0.03  # Share of mask sets that may be too wide for the thin form; those cost the dense price.
_MAX_SLOTS = 32  # The thin form unrolls its slots, so compile time grows with them.


class Masks(NamedTuple):
    """A set of K masks, or a stack of sets along one more leading axis. Empty for a critic without dropout."""

    keep: tuple[Any, ...] = ()  # per hidden layer: [K, H] booleans
    dropped: Any = None  # [K, D] the units that the first layer's masks drop, padded with H; None: use the dense form
    fits: Any = None  # whether D slots hold all dropped units; None once that is settled

    def at(self, step: tf.Tensor) -> "Masks":
        """The set for one gradient step: a row of a stack, or this set itself."""
        if not self.keep or len(self.keep[0].shape) == 2:
            return self
        return tf.nest.map_structure(lambda part: None if part is None else tf.gather(part, step), self)

    def choose_form(self, compute: Callable[["Masks"], _Result]) -> _Result:
        """`compute` in the thin form if these masks fit it, else in the dense one, decided inside the graph.

        Take gradients inside `compute`: differentiating through the choice copies the [K, B, H] tensors.
        """
        if self.fits is None:
            return compute(self)
        return tf.cond(self.fits, lambda: compute(Masks(self.keep, self.dropped)), lambda: compute(Masks(self.keep)))


def pack_masks(keep: Sequence[np.ndarray], slots: int) -> Masks:
    """Masks from arrays of 0 and 1, with the index that the thin form needs if `slots` is positive."""
    keep = tuple(np.asarray(layer, dtype=bool) for layer in keep)
    if not slots:
        return Masks(keep)
    first = keep[0]
    order = np.argsort(first, axis=-1, kind="stable")[..., :slots]
    dropped = np.where(np.take_along_axis(first, order, axis=-1), first.shape[-1], order).astype(np.int32)
    return Masks(keep, dropped, np.asarray((~first).sum(axis=-1).max(axis=-1) <= slots))


def thin_slots(width: int, keep_prob: float, passes: int) -> int:
    """D, the fewest slots that nearly every mask set fits, or 0 where the dense form is as cheap."""
    for slots in range(1, min(width // 2, _MAX_SLOTS) + 1):
        if bdtr(slots, width, 1 - keep_prob) ** passes >= 1 - _OVERFLOW_RATE:
            return slots
    return 0
