"""Networks as arrays: they act without TensorFlow, one call to which costs more than a MuJoCo step."""

from collections.abc import Callable
from functools import partial
from threading import get_ident
from typing import Any, NamedTuple

import numpy as np

from baselines_bnn.nn.convolution import Convolutions

LEAK = 0.2
LAYER_NORM_EPSILON = 1e-12  # as in TensorFlow 1's layer_norm
Arrays = dict[str, np.ndarray]  # w0, b0, w1, …, and for a layer norm gain0, shift0, …
_InPlace = Callable[[np.ndarray], object]
_ZERO = np.zeros(())  # NumPy converts a Python 0 anew on every call
_IN_PLACE: dict[str, _InPlace] = {
    "relu": lambda x: np.maximum(x, _ZERO, out=x),
    "tanh": lambda x: np.tanh(x, out=x),
    "leaky_relu": lambda x: np.maximum(x, LEAK * x, out=x),
}


class Standardizer(NamedTuple):
    """Turns flat observations into what the networks see."""

    mean: np.ndarray
    std: np.ndarray
    low: float
    high: float

    def __call__(self, flat: np.ndarray) -> np.ndarray:
        x = np.subtract(flat, self.mean, dtype=self.mean.dtype)
        x /= self.std
        return np.minimum(np.maximum(x, self.low, out=x), self.high, out=x).astype(np.float32, copy=False)

    def counting_from(self, origin: np.ndarray) -> "Standardizer":
        """For observations less `origin`. With the offset gone, float32 is exact enough, and twice as fast."""
        return self._replace(mean=(self.mean - origin).astype(np.float32), std=self.std.astype(np.float32))


def standardize(flat: np.ndarray, standardizer: Standardizer | None) -> np.ndarray:
    return standardizer(flat) if standardizer else flat.astype(np.float32)


def layer_numbers(weights: Arrays) -> list[int]:
    """The numbers of the dense layers. They start at 1 where a user's trunk is layer 0."""
    return sorted(int(name[1:]) for name in weights if name[0] == "w")


class NumpyNetwork:
    """An actor on raw, flat observations. Its weights never change, and threads may share it.

    At this size the number of NumPy calls is the whole cost. So each bias is the last row of its matrix and meets a
    constant 1, and the observation normaliser is folded into the first matrix, in float64 so that no digits cancel.
    """

    def __init__(
        self,
        weights: Arrays,
        activation: str,
        standardizer: Standardizer | None,
        trunk: Callable[[np.ndarray], np.ndarray] | Convolutions | None = None,
    ) -> None:
        """`trunk` comes before the dense layers: convolutions, or a user's network."""
        self.convolutions = trunk if isinstance(trunk, Convolutions) else None
        self._trunk = partial(trunk, np, weights) if isinstance(trunk, Convolutions) else trunk
        self.weights, self._standardizer = weights, standardizer
        self._dtype = np.float32 if self.convolutions else np.float64  # with large matrices, their size is the cost
        layers = layer_numbers(weights)
        self._matrices: list[np.ndarray] = [
            np.vstack([weights[f"w{i}"], weights[f"b{i}"]], dtype=self._dtype) for i in layers
        ]
        self._activations = [
            partial(_layer_norm, weights[f"gain{i}"], weights[f"shift{i}"], _IN_PLACE[activation])
            if f"gain{i}" in weights
            else _IN_PLACE[activation]
            for i in layers[:-1]
        ]
        self._low, self._high = np.array(-np.inf), np.array(np.inf)
        if standardizer and not trunk:
            mean, std = standardizer.mean.astype(np.float64), standardizer.std.astype(np.float64)
            self._low, self._high = mean + standardizer.low * std, mean + standardizer.high * std
            kernel = self._matrices[0][:-1] / std[:, None]
            self._matrices[0] = np.vstack([kernel, self._matrices[0][-1] - mean @ kernel])
        self._buffers: dict[int, tuple[Any, ...]] = {}  # by thread

    def __call__(self, flat: np.ndarray) -> np.ndarray:
        """The outputs for one observation [n], or for a batch [B, n]."""
        if one_row := flat.ndim == 2 and len(flat) == 1:  # a vector is quicker than a matrix of one row
            flat = flat[0]
        if self._trunk:
            flat = self._trunk(np.atleast_2d(standardize(flat, self._standardizer))).reshape(*flat.shape[:-1], -1)
        buffers = self._buffers.get(get_ident())
        if buffers is None or buffers[0].shape != flat.shape:
            buffers = self._buffers[get_ident()] = self._new_buffers(flat.shape)
        inputs, hidden, last_inputs, product = buffers
        np.minimum(np.maximum(flat, self._low), self._high, out=inputs)
        for with_one, matrix, outputs, activate in hidden:
            product(with_one, matrix, outputs)
            activate(outputs)
        outputs = last_inputs.dot(self._matrices[-1])
        return outputs[None] if one_row else outputs

    def _new_buffers(self, shape: tuple[int, ...]) -> tuple[Any, ...]:
        """Each layer writes into all but the last entry of the next layer's input."""
        inputs = [np.ones((*shape[:-1], len(matrix)), self._dtype) for matrix in self._matrices]
        outputs = [following[..., :-1] for following in inputs[1:]]
        hidden = list(zip(inputs, self._matrices, outputs, self._activations, strict=False))
        product = np.ndarray.dot if len(shape) == 1 else np.matmul  # dot is quicker, but needs a contiguous output
        return inputs[0][..., :-1], hidden, inputs[-1], product


def _layer_norm(gain: np.ndarray, shift: np.ndarray, activate: _InPlace, x: np.ndarray) -> None:
    width = x.shape[-1]
    x -= x.sum(axis=-1, keepdims=True) / width
    x *= gain / np.sqrt((x * x).sum(axis=-1, keepdims=True) / width + LAYER_NORM_EPSILON)
    x += shift
    activate(x)
