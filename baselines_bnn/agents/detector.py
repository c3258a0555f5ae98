"""Telling a changed task from the errors of a model of the next observation and the reward."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from baselines_bnn.agents.conformal import Scores, halves
from baselines_bnn.envs.returns import discounted_sums
from baselines_bnn.nn import fitting
from baselines_bnn.nn.regression import Regression, Standard

RATE = 1 / 30  # the newest step's weight in the running mean of the signals
_DIRECTIONS = 128  # of the signals' covariance that are kept; the others share one variance
_SHRINKAGE = 0.05
_LEAST_DEVIATION = 0.03  # of a signal's running mean; that of independent errors is about 0.13
_LOG_SCALES = (-5.0, 2.0)

Steps = tuple[np.ndarray, np.ndarray]  # see `as_steps`


def as_steps(obs: np.ndarray, actions: np.ndarray, rewards: np.ndarray, next_obs: np.ndarray) -> Steps:
    """The model's inputs and targets, from flat rows or from one of each."""
    return np.concatenate([obs, actions], axis=-1), np.concatenate([next_obs - obs, rewards[..., None]], axis=-1)


class Detector(NamedTuple):
    """The score is the squared Mahalanobis distance of the signals' running mean, per dimension."""

    model: Regression  # the centre and log scale of a Laplace distribution for each target
    usual: Standard  # the signals' mean, and the deviation of their running mean
    directions: np.ndarray
    gains: np.ndarray  # 1 / variance along each direction, less `rest`
    rest: float
    peaks: Scores
    peaks_without_rewards: Scores | None = None  # format 2 has none

    @staticmethod
    def fit(episodes: Sequence[Steps], rng: np.random.Generator) -> "Detector":
        first, second = halves(episodes)
        model = fitting.fit(first, 2 * first[0][1].shape[1], fitting.Laplace(*_LOG_SCALES), rng)
        mean: Any = sum(Errors.of(model, *one).signals().sum(axis=0) for one in first) / sum(len(x) for x, _ in first)
        each = int(np.clip(2e6 / len(mean), 200, 20_000) / len(first)) + 1
        rows = np.concatenate([rng.choice(_running(Errors.of(model, *one).signals() - mean), each) for one in first])
        # A target that mostly stands still, such as a contact flag, moves in bursts that no small model foresees.
        moves = sum((y != np.median(y, axis=0)).sum(axis=0) for _, y in first) / sum(len(y) for _, y in first)
        deviation = np.maximum(np.sqrt(np.mean(rows**2, axis=0)), _LEAST_DEVIATION)
        usual = Standard(mean, np.where(np.tile((moves > 0) & (moves < 0.5), 3), np.inf, deviation))
        _, lengths, directions = np.linalg.svd(rows / usual.std, full_matrices=False)
        variances = lengths**2 / len(rows)
        rest = 1 / (variances[_DIRECTIONS:].sum() / max(len(mean) - _DIRECTIONS, 1) + _SHRINKAGE)
        gains = 1 / (variances[:_DIRECTIONS] + _SHRINKAGE) - rest
        unset = Detector(model, usual, directions[:_DIRECTIONS].T.copy(), gains, rest, Scores(0, np.zeros(0)))
        full, blind = (
            Scores.of([unset.scores(one, seen).max(keepdims=True) for one in second]) for seen in (True, False)
        )
        return unset._replace(peaks=full, peaks_without_rewards=blind)

    @staticmethod
    def rebuild(saved: Sequence[Any]) -> "Detector":
        model, usual, directions, gains, rest, *peaks = saved
        return Detector(
            Regression.rebuild(model),
            Standard(*usual),
            directions,
            gains,
            rest,
            *(one and Scores(*one) for one in peaks),
        )

    def threshold(self, false_alarms: float, with_rewards: bool = True) -> float:
        """A little above the limit, since one step and a whole episode round differently."""
        peaks = self.peaks if with_rewards else self.peaks_without_rewards or self.peaks
        return 1.001 * peaks.limit(false_alarms, f"false_alarms={false_alarms:g}") + 1e-6

    def scores(self, episode: Steps, with_rewards: bool = True) -> np.ndarray:
        """[T]."""
        return self.distance(_running(self.standardized(Errors.of(self.model, *episode), with_rewards)))

    def standardized(self, errors: "Errors", with_rewards: bool) -> np.ndarray:
        """The reward is the last target, and without it its signals count as ordinary."""
        signals, size = self.usual(errors.signals()), errors.error.shape[-1]
        signals[..., size - 1 :: size] *= with_rewards
        return signals

    def distance(self, means: np.ndarray) -> Any:
        along = means @ self.directions
        return (along * along @ self.gains + self.rest * (means * means).sum(axis=-1)) / means.shape[-1]


class Errors(NamedTuple):
    """In units of the standardised targets."""

    error: np.ndarray
    scale: np.ndarray  # that was predicted for it
    centre: np.ndarray

    @staticmethod
    def of(model: Regression, x: np.ndarray, y: np.ndarray) -> "Errors":
        outputs, size = model(x), y.shape[-1]
        centre, log_scale = outputs[..., :size], outputs[..., size:]
        scale = np.exp(np.minimum(np.maximum(log_scale, _LOG_SCALES[0]), _LOG_SCALES[1]))
        return Errors(model.targets(y) - centre, scale, centre)

    def signals(self) -> np.ndarray:
        """For each target: its error, the error's size, and the error along the prediction, which shows a new gain.

        They are in units of the predicted scale, and compressed, so that one hard contact is not yet a change.
        """
        z = np.arcsinh(self.error / self.scale)
        return np.concatenate([z, np.abs(z), z * np.tanh(self.centre)], axis=-1)


def _running(rows: np.ndarray) -> np.ndarray:
    return RATE * discounted_sums(rows[::-1], 1 - RATE)[::-1]
