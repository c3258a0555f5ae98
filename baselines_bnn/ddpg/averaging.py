"""The running mean of the actor's weights, which is a better and steadier policy than the latest weights are."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from baselines_bnn.nn.compiled import FlatView
from baselines_bnn.storage.archives import State


class Averaging:
    """Between epochs the actor's variables hold the mean, so that is what is evaluated, saved and returned.

    The weights that explore and learn are kept as their lead over the mean. What a callback assigns thus reaches both.
    """

    def __init__(self, actor: FlatView, share: float) -> None:
        """The mean remembers about this `share` of the epochs so far, and so never lags far behind a young policy."""
        self._actor, self._share, self._lead = actor, share, np.zeros(actor.size, np.float32)

    @contextmanager
    def latest_weights(self, epoch: int) -> Iterator[None]:
        """Train within this. Epochs count from 0."""
        mean = self._actor.get()
        self._actor.set(mean + self._lead)
        yield
        latest, memory = self._actor.get(), max(self._share * (epoch + 1), 1)
        self._lead = np.float32(1 - 1 / memory) * (latest - mean)
        self._actor.set(latest - self._lead)

    def get_state(self) -> State:
        return {"lead": self._lead}

    def set_state(self, state: State) -> None:
        self._lead = state.get("lead", self._lead)
