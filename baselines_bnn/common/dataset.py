"""Minibatches from arrays of equal length."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from baselines_bnn.errors import UsageError


class Dataset:
    """Named arrays, served in minibatches. Shuffling draws from NumPy's global generator, as in baselines."""

    def __init__(self, data_map: Mapping[str, np.ndarray], deterministic: bool = False, shuffle: bool = True) -> None:
        self.data_map = dict(data_map)
        self.deterministic, self.enable_shuffle = deterministic, shuffle
        self.n = _common_length(list(self.data_map.values()))
        self._position = 0
        if shuffle:
            self.shuffle()

    def shuffle(self) -> None:
        if not self.deterministic:
            order = np.random.permutation(self.n)
            self.data_map = {name: array[order] for name, array in self.data_map.items()}
        self._position = 0

    def next_batch(self, batch_size: int) -> dict[str, np.ndarray]:
        if self._position >= self.n and self.enable_shuffle:
            self.shuffle()
        rows = slice(self._position, self._position + batch_size)
        self._position = min(rows.stop, self.n)
        return {name: array[rows] for name, array in self.data_map.items()}

    def iterate_once(self, batch_size: int) -> Iterator[dict[str, np.ndarray]]:
        """One epoch of whole minibatches; the remainder is dropped."""
        self._position = 0
        if self.enable_shuffle:
            self.shuffle()
        for _ in range(self.n // batch_size):
            yield self.next_batch(batch_size)
        self._position = 0

    def subset(self, num_elements: int, deterministic: bool = True) -> "Dataset":
        return Dataset({name: array[:num_elements] for name, array in self.data_map.items()}, deterministic)


def iterbatches(
    arrays: Sequence[np.ndarray],
    *,
    num_batches: int | None = None,
    batch_size: int | None = None,
    shuffle: bool = True,
    include_final_partial_batch: bool = True,
) -> Iterator[tuple[np.ndarray, ...]]:
    if (num_batches is None) == (batch_size is None):
        raise UsageError("Give exactly one of num_batches and batch_size.")
    count = _common_length(arrays)
    order = np.random.permutation(count) if shuffle else np.arange(count)
    for rows in np.array_split(order, num_batches or np.arange(0, count, batch_size)[1:]):
        if include_final_partial_batch or batch_size is None or len(rows) == batch_size:
            yield tuple(np.asarray(array)[rows] for array in arrays)


def _common_length(arrays: Sequence[np.ndarray]) -> int:
    lengths = {len(array) for array in arrays}
    if len(lengths) != 1:
        raise UsageError(f"The arrays must have one length, not {sorted(lengths)}.")
    return lengths.pop()
