"""A copy of an actor's weights that acts without TensorFlow: one call to it costs more than a MuJoCo step."""

import functools
from collections.abc import Callable

import numpy as np

from baselines_bnn.bnn._layers import ACTIVATIONS, LAYER_NORM_EPSILON, Dense, Network
from baselines_bnn.common._compiled import Compiled


class NumpyNetwork:
    """Computes what `network` would with the weights last given to `set_state`, on [n] or [B, n] float32."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._trunk = network.trunk.twin() if network.trunk else None
        if self._trunk:  # a user's network has no NumPy form, so it runs as a concrete function
            self._features = Compiled(self._trunk.linear, jit_compile=False, any_length=True)
        self.set_state(network.get_state())

    def __call__(self, x: np.ndarray) -> np.ndarray:
        if self._trunk:
            x = self._features(np.atleast_2d(x)).numpy().reshape(*x.shape[:-1], -1)
        for kernel, bias, in_place in self._layers:
            x = x.dot(kernel)
            x += bias
            for operation in in_place:
                operation(x)
        return x

    def get_state(self) -> dict[str, np.ndarray]:
        return self._weights

    def set_state(self, weights: dict[str, np.ndarray]) -> None:
        self._weights = weights
        self._layers = []
        for index, layer in enumerate([*self._network.hidden, self._network.output]):
            if isinstance(layer, Dense):
                in_place: list[Callable[[np.ndarray], object]] = []
                if layer.layer_norm:
                    in_place.append(functools.partial(_layer_norm, weights[f"gain{index}"], weights[f"shift{index}"]))
                if layer.activation:
                    in_place.append(ACTIVATIONS[layer.activation].in_place)
                self._layers.append((weights[f"w{index}"], weights[f"b{index}"], in_place))
        for name, variable in self._trunk.variables.items() if self._trunk else ():
            variable.assign(weights[f"{name}0"])


def _layer_norm(gain: np.ndarray, shift: np.ndarray, x: np.ndarray) -> None:
    width = x.shape[-1]
    x -= x.sum(axis=-1, keepdims=True) / width
    x *= gain / np.sqrt((x * x).sum(axis=-1, keepdims=True) / width + LAYER_NORM_EPSILON)
    x += shift
