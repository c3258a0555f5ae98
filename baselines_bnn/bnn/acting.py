"""From K passes to the one number that a policy is improved on."""

import tensorflow as tf


def acting_value(passes: tf.Tensor, risk: float = 0.0, picks: tf.Tensor | None = None) -> tf.Tensor:
    """[B]: mean + risk · std of passes [K, B]. With picks [B], each example's picked pass replaces the mean."""
    value = mean = tf.reduce_mean(passes, axis=0)
    if picks is not None:
        value = tf.reduce_sum(passes * tf.one_hot(picks, passes.shape[0], axis=0), axis=0)
    if risk:
        variance = tf.reduce_mean(tf.square(passes - mean), axis=0)
        value += risk * tf.sqrt(variance + 1e-12)  # the root has an infinite slope at 0
    return value
