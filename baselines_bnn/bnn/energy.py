"""The α-divergence energy: the data term of Eq. 1 in Henderson et al. (2017)."""

import tensorflow as tf

_COARSE = 2.0**22  # from this α · loss on, float32's steps are no longer small beside the scale of exp


def alpha_energy(passes: tf.Tensor, targets: tf.Tensor, alpha: float, tau: float) -> tf.Tensor:
    """Data term of Eq. 1 with log K subtracted, one value per example.

    passes: [K, B] predictions under K dropout masks. targets: [B].
    """
    return _soft_minimum(tau / 2 * squared_errors(passes, targets), alpha)


def minibatch_energy(passes: tf.Tensor, targets: tf.Tensor, alpha: float, tau: float) -> tf.Tensor:
    """The scalar that the 2017 code minimised: each pass's errors are summed before the log-sum-exp."""
    return _soft_minimum(tau / 2 * tf.reduce_sum(squared_errors(passes, targets), axis=1), alpha)


def squared_errors(passes: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    """[K, B] from [K, B] and [B]. Any other ranks would broadcast to a wrong number, so they are refused."""
    passes, targets = tf.convert_to_tensor(passes), tf.convert_to_tensor(targets)
    if passes.shape.rank != 2 or not passes.shape[1:].is_compatible_with(targets.shape):
        raise ValueError(f"Expected passes [K, B] and targets [B], got {passes.shape} and {targets.shape}.")
    return tf.square(passes - targets)


def _soft_minimum(losses: tf.Tensor, alpha: float) -> tf.Tensor:
    """−(1/α) log mean exp(−α · loss) over axis 0, and its limit at α = 0, the mean."""
    if alpha == 0:
        return tf.reduce_mean(losses, axis=0)
    # The shift keeps exp in range for any size of error. expm1 and log1p keep the digits that a small α would cancel.
    least = tf.stop_gradient(tf.reduce_min(losses, axis=0))
    coarse, is_least = least > _COARSE / alpha, tf.one_hot(tf.argmin(losses, 0), tf.shape(losses)[0], True, False, 0)

    # XLA fuses a loss's last product with the subtraction, and does not round between them. The least loss then
    # differs from `least` by its rounding error, which exp would blow up where losses are large.
    @tf.grad_pass_through
    def settled(gaps: tf.Tensor) -> tf.Tensor:
        return tf.where(coarse & (is_least | ~(gaps > 0)), tf.zeros_like(gaps), gaps)

    return least - tf.math.log1p(tf.reduce_mean(tf.math.expm1(-alpha * settled(losses - least)), axis=0)) / alpha
