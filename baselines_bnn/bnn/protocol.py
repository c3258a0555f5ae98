"""The protocol on which users write critics. docs/critics.md has an example."""

from typing import NamedTuple, Protocol

import numpy as np
import tensorflow as tf


class CriticSpec(NamedTuple):
    """What a builder is given: the sizes of the task, and the run's settings for the critic."""

    input_size: int
    action_size: int  # 0 for PPO's and TRPO's V(s)
    action_layer: int  # the hidden layer at which a Q function takes the action
    hidden_sizes: tuple[int, ...]
    activation: str  # the name of a function in tf.nn
    layer_norm: bool
    initializer: str
    mc_samples: int  # K
    rng: np.random.Generator  # for the initial weights


class CriticModel(Protocol):
    """What a builder returns. The tf.Variables that its methods use are found, trained, saved and averaged over ranks.

    It may also have `loss(passes, targets)`, a scalar in place of the sum of each pass's mean squared error, and
    `rescale(factor, offset)`, which turns every pass into pass · factor + offset and which normalize_returns needs.
    """

    def passes(self, obs: tf.Tensor, action: tf.Tensor | None) -> tf.Tensor:
        """[K, B] from normalised observations [B, input_size], and for DDPG actions [B, action_size] in [−1, 1]."""
