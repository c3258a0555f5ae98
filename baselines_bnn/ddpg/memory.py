"""The replay buffer."""

from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from baselines_bnn.storage.archives import State
from baselines_bnn.system.capacity import require_memory


class RingBuffer:
    """The last `maxlen` items, oldest first."""

    def __init__(self, maxlen: int, shape: tuple[int, ...], dtype: str | type = "float32") -> None:
        self.maxlen, self.start, self.length = int(maxlen), 0, 0
        require_memory({"the replay buffer": self.maxlen * float(np.prod(shape)) * np.dtype(dtype).itemsize})
        self.data = np.zeros((self.maxlen, *shape), dtype)

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, idx: int) -> np.ndarray:
        if not 0 <= idx < self.length:
            raise KeyError(idx)
        return self.data[(self.start + idx) % self.maxlen]

    def get_batch(self, idxs: np.ndarray) -> np.ndarray:
        return self.data.take((self.start + np.asarray(idxs)) % self.maxlen, axis=0)

    def append(self, v: ArrayLike) -> None:
        self.extend(np.asarray(v)[None])

    def extend(self, items: np.ndarray) -> None:
        items = items[-self.maxlen :]
        self.data[(self.start + self.length + np.arange(len(items))) % self.maxlen] = items
        overflow = max(self.length + len(items) - self.maxlen, 0)
        self.start, self.length = (self.start + overflow) % self.maxlen, self.length + len(items) - overflow


def array_min2d(x: ArrayLike) -> np.ndarray:
    x = np.asarray(x)
    return x if x.ndim >= 2 else x.reshape(-1, 1)


class Memory:
    """Transitions, sampled uniformly with replacement. Each is one row, so that a sample is one gather."""

    rng: Any = np.random  # `learn` gives it the rank's own generator

    def __init__(self, limit: int, action_shape: tuple[int, ...], observation_shape: tuple[int, ...]) -> None:
        self.limit = int(limit)
        ob, ac = tuple(observation_shape), tuple(action_shape)
        self._shapes = {"obs0": ob, "actions": ac, "rewards": (1,), "obs1": ob, "terminals1": (1,)}
        self._ends = np.cumsum([int(np.prod(shape)) for shape in self._shapes.values()])
        self._rows = RingBuffer(self.limit, (self._ends[-1],))
        # Observations are kept less this, so that float32 loses no digit to an offset.
        self.origin: np.ndarray | None = None

    @property
    def nb_entries(self) -> int:
        return len(self._rows)

    def append(
        self,
        obs0: ArrayLike,
        action: ArrayLike,
        reward: ArrayLike,
        obs1: ArrayLike,
        terminal1: ArrayLike,
        training: bool = True,
    ) -> None:
        if training:
            self.extend(1, obs0, action, reward, obs1, terminal1)

    def sample(self, batch_size: int) -> dict[str, np.ndarray]:
        rows = self.sample_as_kept(batch_size)
        batch = {name: array_min2d(rows[name].reshape(batch_size, *shape)) for name, shape in self._shapes.items()}
        return batch if self.origin is None else batch | {name: batch[name] + self.origin for name in ("obs0", "obs1")}

    def sample_as_kept(self, batch_size: int) -> dict[str, np.ndarray]:
        """Flat columns, with the observations less `origin`."""
        if not self.nb_entries:
            raise ValueError("The replay buffer is empty.")
        rows = self._rows.get_batch(self.rng.choice(self.nb_entries, batch_size))
        return dict(zip(self._shapes, np.split(rows, self._ends[:-1], axis=1), strict=True))

    def extend(self, count: int, *columns: ArrayLike) -> None:
        rows = np.concatenate([np.reshape(column, (count, -1)) for column in columns], axis=1)
        for end in self._ends[[0, 3]] if self.origin is not None else ():
            rows[:, end - self._ends[0] : end] -= np.ravel(cast(np.ndarray, self.origin))
        self._rows.extend(rows)

    def get_state(self) -> State:
        return {"rows": self._rows.data[: self.nb_entries], "start": self._rows.start, "origin": self.origin}

    def set_state(self, state: State) -> None:
        self._rows.start, self._rows.length, self.origin = 0, 0, state.get("origin")
        for rows in (state["rows"][state["start"] :], state["rows"][: state["start"]]):
            self._rows.extend(rows)
