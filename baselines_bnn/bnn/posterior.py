"""What the passes say about a value, and how well they predicted."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from baselines_bnn.errors import UsageError
from baselines_bnn.fields import LEVEL, check

_PEAK = (2 * np.pi) ** -0.5  # of the standard normal density


@dataclass(frozen=True, eq=False)
class Posterior:
    """The K passes on B inputs. With `noise_std`, they are the centres of a mixture that predicts a target."""

    samples: np.ndarray  # [K, B]
    noise_std: float | None = None

    @property
    def mean(self) -> np.ndarray:
        return self.samples.mean(axis=0)

    @property
    def std(self) -> np.ndarray:
        """[B], the spread of the passes, without the noise."""
        return (self.samples - self.samples[0]).std(axis=0)  # the shift makes equal passes give exactly 0

    def interval(self, level: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """Lower and upper ends, each [B], of the central interval that holds `level` of the mixture.

        It is an interval for the critic's own training targets, which rest on the critic. It is not one for the return
        that really follows, which often lies outside it: for that, use the agent's `return_interval`.
        """
        check("level", level, LEVEL)
        low, high = self._quantiles(np.array([[(1 - level) / 2], [(1 + level) / 2]]))
        return low, high

    def distribution(self) -> Any:
        """The mixture as a TensorFlow Probability distribution with batch shape [B]."""
        from tensorflow_probability import distributions as tfd

        centres = np.asarray(self.samples.T, np.float32)
        components = tfd.Normal(centres, np.float32(self._noise))
        return tfd.MixtureSameFamily(tfd.Categorical(logits=np.zeros_like(centres)), components)

    def cdf(self, targets: np.ndarray) -> np.ndarray:
        """[B], the mixture's probability of a value below each target."""
        return ndtr(self._scores(targets)).mean(axis=0)

    def log_likelihood(self, targets: np.ndarray) -> np.ndarray:
        """[B], the mixture's log density at each target."""
        exponents = -0.5 * self._scores(targets) ** 2
        largest = exponents.max(axis=0)
        return largest + np.log(np.exp(exponents - largest).mean(axis=0)) - np.log(self._noise * np.sqrt(2 * np.pi))

    @property
    def _noise(self) -> float:
        if not self.noise_std:
            raise UsageError("This posterior has no noise estimate yet: that takes one batch of training.")
        return self.noise_std

    def _scores(self, targets: np.ndarray) -> np.ndarray:
        if np.shape(targets) != self.samples.shape[1:]:
            raise ValueError(f"Expected targets of shape {self.samples.shape[1:]}, got {np.shape(targets)}.")
        return (targets - self.samples) / self._noise

    def _quantiles(self, probabilities: np.ndarray) -> np.ndarray:
        """[2, B] from [2, 1], by Newton's method, which bisects wherever it would leave the bracket."""
        centres, wanted = self.samples.astype(float) / self._noise, ndtri(probabilities)
        # A quantile lies between the same quantiles of the lowest and the highest component.
        low, high = centres.min(axis=0) + wanted, centres.max(axis=0) + wanted
        count, centres = len(centres), centres[:, None, :]
        mean = centres.sum(axis=0) / count
        x = mean + wanted * np.sqrt(1 + ((centres - mean) ** 2).sum(axis=0) / count)
        for _ in range(200):
            scores = x - centres
            excess = ndtr(scores).sum(axis=0) - count * probabilities
            step = excess / (np.exp(-0.5 * scores * scores).sum(axis=0) * _PEAK + 1e-100)
            if np.abs(step).max(initial=0) < 1e-4:  # the error after such a step is near its square
                return (x - step) * self._noise
            low, high = np.where(excess < 0, x, low), np.where(excess < 0, high, x)
            x = x - step
            x = np.where((low <= x) & (x <= high), x, (low + high) / 2)
        return x * self._noise


def noise_from_moments(squared_error: float, pass_variance: float) -> float:
    """The noise that gives the mixture the variance of the residuals.

    squared_error: the mean of (target − posterior mean)². pass_variance: the mean of std².
    Where the passes alone are wider than the residuals, a floor keeps the mixture a smooth density.
    """
    return max(squared_error - pass_variance, 0.1 * squared_error, 1e-30) ** 0.5
