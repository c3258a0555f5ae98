"""The global random generators, which users' environments and networks may draw from."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np


class GlobalStreams:
    """The state of NumPy's and Python's global generators, which an environment may draw from."""

    def get_state(self) -> dict[str, Any]:
        version, words, gauss = random.getstate()
        return {"numpy": np.random.get_state(legacy=False), "python": [version, np.array(words), gauss]}

    def set_state(self, state: dict[str, Any]) -> None:
        np.random.set_state(state["numpy"])
        version, words, gauss = state["python"]
        random.setstate((version, tuple(words.tolist()), gauss))

    @contextmanager
    def preserved(self) -> Iterator[None]:
        state = self.get_state()
        try:
            yield
        finally:
            self.set_state(state)

    @contextmanager
    def seeded(self, *entropy: int) -> Iterator[None]:
        """Within it they are seeded, and afterwards as they were."""
        with self.preserved():
            seed = int(np.random.SeedSequence(entropy).generate_state(1)[0])
            np.random.seed(seed)
            random.seed(seed)
            yield
