"""Transitions that span several steps."""

import numpy as np

from baselines_bnn.nn.numpy_network import Arrays
from baselines_bnn.storage.archives import State


class NStep:
    """Joins each step with the n − 1 that follow it in its episode. A step waits here until those have been taken.

    A joined transition over k steps has the discounted sum of their rewards, and the last one's observation. Its
    `terminals1` is 1 − γ^(k − 1), or 1 after an ending. So r + γ · (1 − terminals1) · Q′ is its target, and the replay
    buffer needs no order.
    """

    def __init__(self, n: int) -> None:
        self._n, self._waiting = n, dict[str, np.ndarray]()

    def join(self, fresh: Arrays, copies: np.ndarray, ended: np.ndarray, gamma: float, flush: bool) -> Arrays:
        """`copies` and `ended` give each fresh row's copy, and whether its episode ended. With `flush`, none waits."""
        if self._n == 1:
            return fresh
        rows = fresh | {"copies": copies, "ended": ended}
        rows = {name: np.concatenate([self._waiting.get(name, column[:0]), column]) for name, column in rows.items()}
        order = np.argsort(rows["copies"], kind="stable")
        rows = {name: column[order] for name, column in rows.items()}

        has_next = np.append(rows["copies"][1:] == rows["copies"][:-1], False)
        # A vector's steps beyond a batch are left out, which breaks the chain as a time limit does.
        goes_on = has_next & ~rows["ended"] & (rows["obs1"] == np.roll(rows["obs0"], -1, axis=0)).all(axis=1)
        last, rewards = np.arange(len(order)), rows["rewards"].copy()
        for step in range(1, self._n):
            going = goes_on[last]
            last = last + going
            rewards += going[:, None] * gamma**step * rows["rewards"][last]
        further = last - np.arange(len(order))

        waits = (further < self._n - 1) & ~has_next[last] & ~rows["ended"][last] & (not flush)
        self._waiting = {name: column[waits] for name, column in rows.items()}
        terminals = 1 - gamma ** further[:, None] * ~rows["terminals1"][last]
        joined = rows | {"rewards": rewards, "obs1": rows["obs1"][last], "terminals1": terminals}
        return {name: joined[name][~waits] for name in fresh}

    def get_state(self) -> State:
        return self._waiting

    def set_state(self, state: State) -> None:
        self._waiting = state
