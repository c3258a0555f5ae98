"""A critic of one's own: one network with K outputs, each fitted to a quantile of the target."""

from itertools import pairwise

import numpy as np
import tensorflow as tf

from baselines_bnn.bnn.protocol import CriticSpec


class Quantiles:
    def __init__(self, spec: CriticSpec) -> None:
        sizes = [spec.input_size + spec.action_size, *spec.hidden_sizes, spec.mc_samples]
        self.kernels = [tf.Variable(np.float32(spec.rng.normal(0, n**-0.5, (n, m)))) for n, m in pairwise(sizes)]
        self.biases = [tf.Variable(tf.zeros(size)) for size in sizes[1:]]
        self.activation = getattr(tf.nn, spec.activation)
        self.levels = np.float32((np.arange(spec.mc_samples)[:, None] + 0.5) / spec.mc_samples)

    def passes(self, obs: tf.Tensor, action: tf.Tensor | None) -> tf.Tensor:  # [K, B]
        x = obs if action is None else tf.concat([obs, action], axis=1)
        for kernel, bias in zip(self.kernels[:-1], self.biases[:-1], strict=True):
            x = self.activation(x @ kernel + bias)
        return tf.transpose(x @ self.kernels[-1] + self.biases[-1])

    def loss(self, passes: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:  # optional
        errors = targets - passes
        return tf.reduce_mean(tf.maximum(self.levels * errors, (self.levels - 1) * errors))

    def rescale(self, factor: tf.Tensor, offset: tf.Tensor) -> None:  # optional, for normalize_returns
        self.kernels[-1].assign(self.kernels[-1] * factor)
        self.biases[-1].assign(self.biases[-1] * factor + offset)
