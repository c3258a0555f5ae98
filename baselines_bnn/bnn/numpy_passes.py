"""The K passes of a saved critic, from its arrays. Training has its own, compiled forms in passes.py."""

from collections.abc import Sequence

import numpy as np

from baselines_bnn.bnn.option import AlphaBNN
from baselines_bnn.nn.convolution import Array, Convolutions, Ops
from baselines_bnn.nn.numpy_network import LAYER_NORM_EPSILON, LEAK, Arrays, layer_numbers


class Layers:
    """A perceptron's forward pass, written once for NumPy and for the graphs of an export."""

    def __init__(
        self, weights: Arrays, activation: str, convolutions: Convolutions | None, action_layer: int = 0
    ) -> None:
        self._convolutions = convolutions
        self.weights, self._activation, self._action_layer = weights, activation, action_layer
        *self.hidden, self.last = layer_numbers(weights)

    def __call__(self, ops: Ops, x: Array) -> Array:
        for index in self.hidden:
            x = self.activate(ops, index, self.linear(ops, index, x))
        return self.linear(ops, self.last, x)

    def linear(self, ops: Ops, index: int, x: Array, action: Array = None) -> Array:
        """x: [B, n] or [K, B, n]. An ensemble has one kernel for each of its K members."""
        if self._convolutions and index == 0:
            x = self._convolutions(ops, self.weights, x)
        kernel, offset, size = self.weights[f"w{index}"], self.weights[f"b{index}"], x.shape[-1]
        if action is not None and index == self._action_layer:
            kernel, offset = kernel[..., :size, :], action @ kernel[..., size:, :] + offset
        if len(x.shape) > kernel.ndim:  # NumPy would multiply the K matrices one by one
            return ops.reshape(ops.reshape(x, (-1, size)) @ kernel, (x.shape[0], -1, kernel.shape[-1])) + offset
        return x @ kernel + offset

    def activate(self, ops: Ops, index: int, x: Array) -> Array:
        if f"gain{index}" in self.weights:
            x = x - ops.mean(x, axis=-1, keepdims=True)
            x = x / ops.sqrt(ops.mean(x * x, axis=-1, keepdims=True) + LAYER_NORM_EPSILON)
            x = x * self.weights[f"gain{index}"] + self.weights[f"shift{index}"]
        if self._activation == "tanh":
            return ops.tanh(x)
        return ops.maximum(x, 0.0 if self._activation == "relu" else LEAK * x)


class SavedCritic:
    """A dropout network under fixed masks, an ensemble, or a plain network. It gives the critic's own units."""

    def __init__(
        self, layers: Layers, option: AlphaBNN | None, keep: Sequence[np.ndarray], prior: Arrays | None
    ) -> None:
        """`keep` has the [K, H] masks of the last hidden layers."""
        self._layers, self._prior = layers, prior
        self._mask_first = bool(option and option.layer_norm_after_dropout)
        scaled = [(one[:, None, :] / option.keep_prob).astype(np.float32) for one in keep] if option else []
        self._masks = dict(zip(layers.hidden[::-1], scaled[::-1], strict=False))
        self._readout = None
        if scaled and not self._mask_first and len(scaled) == 1:  # each mask then makes its own output weights
            self._readout = self._masks.popitem()[1][:, 0] * layers.weights[f"w{layers.last}"][:, 0]

    def __call__(self, ops: Ops, obs: Array, action: Array) -> Array:
        """[K, B] from standardised observations."""
        layers, x = self._layers, obs
        for index in layers.hidden:
            x = layers.linear(ops, index, x, action)
            if index not in self._masks:
                x = layers.activate(ops, index, x)
            elif self._mask_first:
                x = layers.activate(ops, index, x * self._masks[index])
            else:
                x = layers.activate(ops, index, x) * self._masks[index]
        if self._readout is None:
            passes = layers.linear(ops, layers.last, x)
            passes = passes[..., 0] if len(passes.shape) == 3 else ops.transpose(passes)
        else:
            passes = ops.transpose(x @ self._readout.T + layers.weights[f"b{layers.last}"])
        if self._prior:
            inputs = obs if action is None else ops.concat([obs, action], axis=1)
            passes += ops.transpose(ops.cos(inputs @ self._prior["w"] + self._prior["b"]) @ self._prior["mix"].T)
        if "centre_w" in layers.weights:
            features = obs
            for index in layers.hidden if self._readout is None else ():
                features = layers.activate(ops, index, layers.linear(ops, index, features, action))
            centre = (features if self._readout is None else x) @ layers.weights["centre_w"] + layers.weights[
                "centre_b"
            ]
            passes += ops.transpose(centre) - ops.mean(passes, axis=0, keepdims=True)
        return passes


def ensemble_weights(saved: Arrays, layer_norm: bool) -> Arrays:
    """An ensemble's variables are saved as v0, v1, … in the order of their use. This gives them a network's names."""
    parts = ("w", "b", "gain", "shift") if layer_norm else ("w", "b")
    return {f"{parts[i % len(parts)]}{i // len(parts)}": saved[f"v{i}"] for i in range(len(saved))}
