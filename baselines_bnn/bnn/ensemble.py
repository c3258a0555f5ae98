"""K separate networks, evaluated in one batched product per layer. A builder on the protocol of protocol.py."""

import numpy as np
import tensorflow as tf

from baselines_bnn.bnn.protocol import CriticSpec
from baselines_bnn.nn.layers import INITIALIZERS, Dense, ppo_names, require_action_layer


class Ensemble:
    """The members start from their own draws of the plain critic's initial weights, and see the same minibatches."""

    def __init__(self, spec: CriticSpec) -> None:
        def kernels(initializer: str, fan_in: int, width: int, scale: float) -> np.ndarray:
            draw = INITIALIZERS[initializer][0]
            return np.stack([draw(spec.rng, (fan_in, width), scale) for _ in range(spec.mc_samples)])

        require_action_layer(spec.action_layer, len(spec.hidden_sizes))
        self.action_layer, self.hidden, fan_in = spec.action_layer, [], spec.input_size
        for index, width in enumerate(spec.hidden_sizes):
            fan_in += spec.action_size if index == spec.action_layer else 0
            weights = kernels(spec.initializer, fan_in, width, INITIALIZERS[spec.initializer][1])
            self.hidden.append(Dense(weights, spec.activation, spec.layer_norm, ppo_names(index)))
            fan_in = width
        self.output = Dense(
            kernels("small_uniform" if spec.action_size else spec.initializer, fan_in, 1, 1.0), name="final"
        )

    def passes(self, obs: tf.Tensor, action: tf.Tensor | None) -> tf.Tensor:
        x = obs
        for index, layer in enumerate(self.hidden):
            x = layer.activate(layer.stacked_linear(x, action if index == self.action_layer else None))
        return self.output.stacked_linear(x)[..., 0]

    def rescale(self, factor: tf.Tensor, offset: tf.Tensor) -> None:
        weights = self.output.variables
        weights["w"].assign(weights["w"] * factor)
        weights["b"].assign(weights["b"] * factor + offset)
