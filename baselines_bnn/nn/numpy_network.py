"""A copy of an actor's weights that acts without TensorFlow: one call to that costs more than a MuJoCo step."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from baselines_bnn.nn.changes import Watcher
from baselines_bnn.nn.compiled import Compiled, FlatView
from baselines_bnn.nn.layers import ACTIVATIONS, LAYER_NORM_EPSILON, Dense, Network


class NumpyNetwork:
    """Computes `network` on an agent's raw, flat observations, with the weights of the last `refresh` or `set_state`.

    At this size the number of NumPy calls is the whole cost. So each bias is the last row of its matrix and meets a
    constant 1, and the observation normaliser is folded into the first matrix, in float64 so that no digits cancel.
    """

    def __init__(self, network: Network, agent: Any, more: Mapping[str, Any] | None = None) -> None:
        """more: further variables, whose values `get_state` gives too."""
        self._agent, self._variables = agent, {**network.variables, **(more or {})}
        self._flat, self._watcher = FlatView(list(self._variables.values())), Watcher(self._variables.values())
        self._dense = {
            i: layer for i, layer in enumerate([*network.hidden, network.output]) if isinstance(layer, Dense)
        }
        self._trunk = network.trunk.twin() if network.trunk else None
        if self._trunk:  # a user's network has no NumPy form, so it runs as a concrete function
            self._features = Compiled(self._trunk.linear, jit_compile=False, any_length=True, writes=False)
        self._weights: dict[str, np.ndarray] = {}

    def __call__(self, flat: np.ndarray) -> np.ndarray:
        """Outputs for [n] or [B, n]."""
        if self._agent.ob_rms and self._agent.ob_rms.mean is not self._folded_mean:
            self._prepare()
        if self._trunk:
            rows = self._features(np.atleast_2d(self._agent.normalize(flat))).numpy()
            flat = rows.reshape(*flat.shape[:-1], -1)
        inputs, hidden, last_inputs, last_matrix = self._by_shape.get(flat.shape) or self._buffers(flat.shape)
        product: Any = np.ndarray.dot if flat.ndim == 1 else np.matmul  # dot is quicker, but needs a contiguous output
        np.minimum(np.maximum(flat, self._low), self._high, out=inputs)
        for with_one, matrix, outputs, in_place in hidden:
            product(with_one, matrix, outputs)
            in_place(outputs)
        return last_inputs.dot(last_matrix)

    def refresh(self) -> None:
        """Take the network's present weights."""
        if self._watcher.is_stale():
            self.set_state(dict(zip(self._variables, self._flat.arrays(), strict=True)))
            self._watcher.mark_fresh()

    def get_state(self) -> dict[str, np.ndarray]:
        return self._weights

    def set_state(self, weights: dict[str, np.ndarray]) -> None:
        self._weights = weights
        for name, variable in self._trunk.variables.items() if self._trunk else ():
            variable.assign(weights[f"{name}0"])
        self._matrices = [np.vstack([weights[f"w{i}"], weights[f"b{i}"]], dtype=np.float64) for i in self._dense]
        self._unfolded = self._matrices[0]
        self._prepare()

    def _prepare(self) -> None:
        rms = self._agent.ob_rms
        self._folded_mean = rms and rms.mean
        self._low, self._high = np.array(-np.inf), np.array(np.inf)
        if rms and not self._trunk:
            mean, std = rms.mean.astype(np.float64), rms.std.astype(np.float64)
            self._low, self._high = (mean + bound * std for bound in self._agent.ob_clip)
            kernel = self._unfolded[:-1] / std[:, None]
            self._matrices[0] = np.vstack([kernel, self._unfolded[-1] - mean @ kernel])
        self._by_shape: dict[tuple[int, ...], tuple[Any, ...]] = {}

    def _buffers(self, shape: tuple[int, ...]) -> tuple[Any, ...]:
        """Each layer writes into all but the last entry of the next one's input."""
        inputs = [np.ones((*shape[:-1], len(matrix))) for matrix in self._matrices]
        steps = zip(inputs, self._matrices, inputs[1:], self._dense.items(), strict=False)
        hidden = [(x, matrix, following[..., :-1], self._activation(*layer)) for x, matrix, following, layer in steps]
        self._by_shape = {shape: (inputs[0][..., :-1], hidden, inputs[-1], self._matrices[-1])}  # the next call's too
        return self._by_shape[shape]

    def _activation(self, index: int, layer: Dense) -> Callable[[np.ndarray], object]:
        assert layer.activation
        activate = ACTIVATIONS[layer.activation].in_place
        if layer.layer_norm:
            return partial(layer_norm_in_place, self._weights[f"gain{index}"], self._weights[f"shift{index}"], activate)
        return activate


def layer_norm_in_place(
    gain: np.ndarray, shift: np.ndarray, activate: Callable[[np.ndarray], object], x: np.ndarray
) -> None:
    width = x.shape[-1]
    x -= x.sum(axis=-1, keepdims=True) / width
    x *= gain / np.sqrt((x * x).sum(axis=-1, keepdims=True) / width + LAYER_NORM_EPSILON)
    x += shift
    activate(x)
