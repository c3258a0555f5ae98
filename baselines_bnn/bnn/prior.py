"""Randomised prior functions, after Osband et al. (2018)."""

import numpy as np
import tensorflow as tf

from baselines_bnn.nn.layers import Weights

_FEATURES = 64
_FREQUENCY = 1.0  # the deviation of a feature's phase over standardised inputs


class Prior(Weights):
    """For each pass, a fixed random mix of shared random waves. The passes' priors sum to zero, so the mean has none.

    Training makes each pass cancel its own prior where there are data, and nothing does so elsewhere.
    """

    def __init__(self, input_size: int, passes: int, scale: float, rng: np.random.Generator) -> None:
        mix = rng.standard_normal((passes, _FEATURES))
        initial = {
            "w": _FREQUENCY * rng.standard_normal((input_size, _FEATURES)) / np.sqrt(input_size),
            "b": rng.uniform(0, 2 * np.pi, _FEATURES),
            "mix": scale * np.sqrt(2 / _FEATURES) * (mix - mix.mean(axis=0)),
        }
        self.variables = {
            name: tf.Variable(np.float32(value), trainable=False, name=name) for name, value in initial.items()
        }

    def __call__(self, obs: tf.Tensor, action: tf.Tensor | None) -> tf.Tensor:
        """[K, B]."""
        obs = tf.cast(obs, tf.float32)
        inputs, v = obs if action is None else tf.concat([obs, action], axis=1), self.variables
        return tf.matmul(v["mix"], tf.cos(inputs @ v["w"] + v["b"]), transpose_b=True)
