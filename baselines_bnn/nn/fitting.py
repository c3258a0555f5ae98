"""Fitting a small perceptron to episodes, with the two losses that a calibration needs.

The gradients are written out, because importing TensorFlow would take longer than the fits do.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from baselines_bnn.nn.regression import Regression, Standard, layer_outputs

_WIDTH, _BATCH, _STEPS_PER_ROUND, _ROUNDS, _PATIENCE = 64, 128, 200, 60, 8
_STEP_SIZE = 4e-3
_NUMBERS_PER_FIT = 5e8  # wide inputs get fewer rounds, so that a fit stays within seconds
_PULL = 0.1  # on a log scale that is out of bounds


class Laplace(NamedTuple):
    """The negative log likelihood. The outputs are centres, followed by log scales, which are kept within bounds."""

    least: float
    most: float

    def losses(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        errors, bounded, excess = self._parts(outputs, targets)
        return np.abs(errors) * np.exp(-bounded) + bounded + _PULL * np.abs(excess)

    def slopes(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        errors, bounded, excess = self._parts(outputs, targets)
        of_centres = np.copysign(np.exp(-bounded), errors)
        return np.hstack([of_centres, np.where(excess, np.copysign(_PULL, excess), 1 - of_centres * errors)])

    def _parts(self, outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        centres, log_scales = np.hsplit(outputs, 2)
        bounded = log_scales.clip(self.least, self.most)
        return centres - targets, bounded, log_scales - bounded


class Pinball:
    """The loss of the quantiles at these normal scores, weighted so that the tails count like the centre."""

    def __init__(self, knots: np.ndarray) -> None:
        self._shares, self._weights = ndtr(knots).astype(np.float32), np.exp(knots**2 / 2, dtype=np.float32)

    def losses(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return self.slopes(outputs, targets) * (outputs - targets)

    def slopes(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return ((outputs > targets) - self._shares) * self._weights


Loss = Laplace | Pinball  # of outputs and standardised targets


class _Adam:
    """Its second moments start high, which stands in for the correction of their bias."""

    def __init__(self, start: Sequence[np.ndarray]) -> None:
        self._flat = np.concatenate(start, axis=None, dtype=np.float32)
        pieces = np.split(self._flat, np.cumsum([one.size for one in start])[:-1])
        self.weights = [piece.reshape(one.shape) for piece, one in zip(pieces, start, strict=True)]  # views
        self._first, self._second = np.zeros_like(self._flat), np.full_like(self._flat, 1e-2)

    def step(self, gradients: Sequence[np.ndarray], step_size: float) -> None:
        gradient = np.concatenate(gradients, axis=None) + 1e-15  # a dead unit's moments would become slow subnormals
        self._first += 0.1 * (gradient - self._first)
        self._second += 0.01 * (gradient * gradient - self._second)
        self._flat -= step_size * self._first / np.sqrt(self._second + 1e-16)


def gradients(loss: Loss, weights: Sequence[np.ndarray], x: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
    """Those of the summed losses per output, in the order of the weights."""
    first, second, outputs = layer_outputs(weights, x)
    at_outputs = loss.slopes(outputs, y) / outputs.size
    at_second = at_outputs @ weights[4].T * (second > 0)
    at_first = at_second @ weights[2].T * (first > 0)
    layers = (x, at_first), (first, at_second), (second, at_outputs)
    return [gradient for inputs, slopes in layers for gradient in (inputs.T @ slopes, slopes.sum(axis=0))]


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

    weights: list[np.ndarray] = []
    for fan_in, fan_out in pairwise([x.shape[1], _WIDTH, _WIDTH, size]):
        weights += [rng.normal(0, fan_in**-0.5, (fan_in, fan_out)), np.zeros(fan_out)]
    weights[-2] *= 0.1
    adam, check = _Adam(weights), draw(0, held or len(episodes), min(4096, 4 * len(x)))
    rounds = int(np.clip(_NUMBERS_PER_FIT / (_STEPS_PER_ROUND * _BATCH * (x.shape[1] + size)), 2, _ROUNDS))
    rounds, best, best_round = min(rounds, 10 + len(x) // 200), np.inf, 0
    for index in range(rounds):
        for rows in draw(held, len(episodes), _STEPS_PER_ROUND, _BATCH):
            adam.step(gradients(loss, adam.weights, x[rows], y[rows]), _STEP_SIZE * (1 - index / rounds))
        if (error := loss.losses(layer_outputs(adam.weights, x[check])[-1], y[check]).mean()) < best:
            best, best_round, weights = error, index, [one.copy() for one in adam.weights]
        if index >= best_round + _PATIENCE:
            break
    return Regression(inputs, targets, weights, bounds)
