"""Fitting a small perceptron to episodes, with the two losses that a calibration needs."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import tensorflow as tf
from scipy.special import ndtr

from baselines_bnn.nn.compiled import Compiled
from baselines_bnn.nn.regression import Regression, Standard, perceptron

_WIDTH, _BATCH, _STEPS_PER_ROUND, _ROUNDS, _PATIENCE = 64, 128, 200, 60, 8
_STEP_SIZE = 4e-3
_NUMBERS_PER_FIT = 5e8  # wide inputs get fewer rounds, so that a fit stays within seconds
Loss = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]  # outputs and standardised targets to losses
_Adam = Sequence[Sequence[tf.Tensor]]  # the weights, and their first and second moments
_Batch = Sequence[tf.Tensor]  # inputs and targets


def fit(
    episodes: Sequence[tuple[np.ndarray, np.ndarray]], size: int, loss: Loss, rng: np.random.Generator
) -> Regression:
    """Episodes of inputs [T, n] and targets [T, m] count equally. A fifth of them decides when to stop."""
    x, y = (np.concatenate(column) for column in zip(*episodes, strict=True))
    inputs, targets, bounds = Standard.of(x), Standard.of(y), np.array([x.min(axis=0), x.max(axis=0)])
    x, y = inputs(x).astype(np.float32), targets(y).astype(np.float32)
    lengths = np.array([len(one) for one, _ in episodes])
    starts, held = np.cumsum(lengths) - lengths, len(episodes) // 5

    def draw(first: int, stop: int, *shape: int) -> np.ndarray:
        """Row numbers, since copies of wide rows would take far more memory than the data."""
        chosen = rng.integers(first, stop, shape)
        return starts[chosen] + rng.integers(lengths[chosen])

    weights: list[Any] = []
    for fan_in, fan_out in pairwise([x.shape[1], _WIDTH, _WIDTH, size]):
        weights += [np.float32(rng.normal(0, fan_in**-0.5, (fan_in, fan_out))), np.zeros(fan_out, np.float32)]
    weights[-2] *= 0.1
    state = weights, [0 * w for w in weights], [0 * w + 1e-2 for w in weights]
    one_round, check = Compiled(partial(_round, loss)), draw(0, held or len(episodes), min(4096, 4 * len(x)))
    rounds = int(np.clip(_NUMBERS_PER_FIT / (_STEPS_PER_ROUND * _BATCH * (x.shape[1] + size)), 2, _ROUNDS))
    rounds = min(rounds, 10 + len(x) // 200)
    data, best, best_round = (tf.constant(x), tf.constant(y)), np.inf, 0
    for index in range(rounds):
        step_size = np.array(_STEP_SIZE * (1 - index / rounds), np.float32)
        state, error = one_round(state, data, draw(held, len(episodes), _STEPS_PER_ROUND, _BATCH), check, step_size)
        if error < best:
            best, best_round, weights = float(error), index, [w.numpy() for w in state[0]]
        if index >= best_round + _PATIENCE:
            break
    return Regression(inputs, targets, weights, bounds)


def _round(
    loss: Loss, state: _Adam, data: _Batch, batches: tf.Tensor, check: tf.Tensor, step_size: tf.Tensor
) -> tuple[_Adam, tf.Tensor]:
    """Adam's steps. Its second moments start high, which stands in for the correction of their bias."""

    def mean_loss(weights: Sequence[tf.Tensor], rows: tf.Tensor) -> tf.Tensor:
        x, y = (tf.gather(column, rows) for column in data)
        return tf.reduce_mean(loss(perceptron(weights, x, tf.maximum), y))

    def step(state: _Adam, rows: tf.Tensor) -> _Adam:
        weights, first, second = state
        gradients = tf.gradients(mean_loss(weights, rows), weights)
        first = [0.9 * m + 0.1 * g for m, g in zip(first, gradients, strict=True)]
        second = [0.99 * v + 0.01 * g * g for v, g in zip(second, gradients, strict=True)]
        moves = (step_size * m * tf.math.rsqrt(v + 1e-16) for m, v in zip(first, second, strict=True))
        return [w - move for w, move in zip(weights, moves, strict=True)], first, second

    state = tf.foldl(step, batches, state)
    return state, mean_loss(state[0], check)


def laplace(log_scales: tuple[float, float], outputs: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    """The negative log likelihood. The outputs are centres, followed by log scales, which are kept within bounds."""
    centre, log_scale = tf.split(outputs, 2, axis=-1)
    bounded = tf.clip_by_value(log_scale, *log_scales)
    return tf.abs(targets - centre) * tf.exp(-bounded) + bounded + 0.1 * tf.abs(log_scale - bounded)


def pinball(knots: np.ndarray, outputs: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    """The loss of the quantiles at these normal scores, weighted so that the tails count like the centre."""
    errors, shares = targets - outputs, np.float32(ndtr(knots))
    return tf.maximum(shares * errors, (shares - 1) * errors) * np.float32(np.exp(knots**2 / 2))
