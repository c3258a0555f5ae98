"""A small fitted perceptron. fitting.py makes one."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np


class Standard(NamedTuple):
    mean: np.ndarray
    std: np.ndarray

    @staticmethod
    def of(rows: np.ndarray) -> "Standard":
        """A constant column gets a deviation above the rounding of float32."""
        mean = rows.mean(axis=0, dtype=float)
        return Standard(mean, np.maximum(rows.std(axis=0, dtype=float), 1e-5 * np.abs(mean) + 1e-12))

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return (rows - self.mean) / self.std


class Regression(NamedTuple):
    inputs: Standard
    targets: Standard
    weights: list[np.ndarray]
    bounds: np.ndarray  # [2, n], of the inputs that it has seen: beyond them a perceptron is wrong about everything

    @staticmethod
    def rebuild(saved: Sequence[Any]) -> "Regression":
        return Regression(Standard(*saved[0]), Standard(*saved[1]), *saved[2:])

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """The outputs, which are in the units of the standardised targets."""
        x = self.inputs(np.minimum(np.maximum(x, self.bounds[0]), self.bounds[1]))
        return layer_outputs(self.weights, x.astype(np.float32))[-1]


def layer_outputs(weights: Sequence[np.ndarray], x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    w0, b0, w1, b1, w2, b2 = weights
    first = np.maximum(x @ w0 + b0, 0.0)
    second = np.maximum(first @ w1 + b1, 0.0)
    return first, second, second @ w2 + b2
