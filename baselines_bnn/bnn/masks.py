"""Dropout masks: one vector per pass and hidden layer, shared by the whole batch."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import tensorflow as tf
from scipy.special import bdtr

_Result = TypeVar("_Result")

Groups = tuple[tuple[int, int], ...]  # of passes that are sorted by their dropped units: how many, and their slots

_OVERFLOW_RATE = 0.005  # Share of mask sets that may be too wide for each group; those cost the dense price.
_MAX_SLOTS = 32  # The thin form unrolls its slots, so compile time grows with them.
_GROUP_COST = 40  # A further group's operations take about as long as this many slots of one pass.
_PASS_COST = 4  # So does what a pass needs besides its slots.


class Masks(NamedTuple):
    """A set of K masks, or a stack of sets along one more leading axis. Empty for a critic without dropout."""

    keep: tuple[Any, ...] = ()  # per masked layer: [K, H] booleans
    dropped: Any = None  # [K, D] the units that the first layer's masks drop, padded with H; None: use the dense form
    fits: Any = None  # whether the groups' slots hold all dropped units; None once that is settled
    order: Any = None  # [K] the passes from the most dropped units to the fewest, as the rows of `dropped` have them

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
        return tf.cond(self.fits, lambda: compute(self._replace(fits=None)), lambda: compute(Masks(self.keep)))


def by_layer(masks: Masks, layers: int) -> list[Any]:
    """For each hidden layer its masks, or None. The masked layers are the last ones."""
    return [None] * (layers - len(masks.keep)) + list(masks.keep)


def pack_masks(keep: Sequence[np.ndarray], slots: int | Groups) -> Masks:
    """Masks from arrays of 0 and 1, with the index that the thin form needs if it has any slots."""
    keep = tuple(np.asarray(layer, dtype=bool) for layer in keep)
    if not slots:
        return Masks(keep)
    limits = slots if isinstance(slots, int) else np.repeat([d for _, d in slots], [n for n, _ in slots])
    counts = (~keep[0]).sum(axis=-1)
    order = np.argsort(-counts, axis=-1, kind="stable").astype(np.int32)
    first = np.take_along_axis(keep[0], order[..., None], axis=-2)
    units = np.argsort(first, axis=-1, kind="stable")[..., : np.max(limits)]
    dropped = np.where(np.take_along_axis(first, units, axis=-1), first.shape[-1], units).astype(np.int32)
    return Masks(keep, dropped, np.asarray((np.take_along_axis(counts, order, axis=-1) <= limits).all(axis=-1)), order)


def thin_slots(width: int, keep_prob: float, passes: int) -> int:
    """D, the fewest slots that nearly every mask set fits, or 0 where the dense form is as cheap."""
    for slots in range(1, min(width // 2, _MAX_SLOTS) + 1):
        if bdtr(slots, width, 1 - keep_prob) ** passes >= 1 - _OVERFLOW_RATE:
            return slots
    return 0


def thin_groups(width: int, keep_prob: float, passes: int) -> Groups:
    """The cheapest groups: one with all D slots, perhaps one with fewer, and perhaps one that drops nothing."""
    most = thin_slots(width, keep_prob, passes)

    def beyond(slots: int) -> int:  # how many passes may need more than these
        fewer = bdtr(np.arange(passes + 1), passes, 1 - bdtr(slots, width, 1 - keep_prob))
        return int(np.argmax(fewer >= 1 - _OVERFLOW_RATE))

    def groups(*cuts: int) -> Groups:
        counts = np.diff([0, *map(beyond, cuts), passes]).tolist()
        return tuple((count, slots) for count, slots in zip(counts, (most, *cuts), strict=True) if count)

    def cost(candidate: Groups) -> int:
        return sum(
            _GROUP_COST + count * (_PASS_COST + slots) if slots else _GROUP_COST // 4 for count, slots in candidate
        )

    splits = [groups(*cuts) for slots in range(1, most) for cuts in ((slots,), (slots, 0))]
    return min([groups(), groups(0), *splits], key=cost) if most and keep_prob < 1 else ((passes, most),) * bool(most)
