"""What DDPG's compiled loop takes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from baselines_bnn.bnn.masks import Masks
from baselines_bnn.nn.numpy_network import Arrays


class Transitions(NamedTuple):
    """Observations are normalised. The leading axes are [B], or [steps, B] for a loop."""

    obs0: tf.Tensor
    actions: tf.Tensor
    rewards: tf.Tensor
    obs1: tf.Tensor
    terminals1: tf.Tensor
    noise1: tf.Tensor | None = None  # on the target's action

    @staticmethod
    def of(rows: Arrays, normalize: Callable[[np.ndarray], np.ndarray], *leading: int) -> "Transitions":
        """From the replay buffer's columns."""
        obs0, obs1 = (normalize(rows[name]).reshape(*leading, -1) for name in ("obs0", "obs1"))
        rewards, terminals = (rows[name].astype(np.float32).reshape(leading) for name in ("rewards", "terminals1"))
        return Transitions(obs0, rows["actions"].astype(np.float32).reshape(*leading, -1), rewards, obs1, terminals)

    def at(self, step: tf.Tensor) -> "Transitions":
        return Transitions(*(None if column is None else tf.gather(column, step) for column in self))


class Inputs(NamedTuple):
    """Each use of the critic has masks of its own."""

    batches: Transitions
    critic_masks: Masks
    actor_masks: Masks
    target_masks: Masks  # empty for the unmasked target
    picks: np.ndarray | None
    l2: np.ndarray | float
    actor_lr: np.ndarray
    critic_lr: np.ndarray
    move_targets: bool
    constants: tuple[object, ...]  # the loop is traced again if a script changes one of them
