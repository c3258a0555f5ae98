"""What the passes say about a value, and how well they predicted."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from baselines_bnn.base.errors import UsageError
from baselines_bnn.base.fields import LEVEL, check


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
        """Lower and upper ends, each [B], of the central interval that holds `level` of the mixture."""
        check("level", level, LEVEL)
        return self._quantile((1 - level) / 2), self._quantile((1 + level) / 2)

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

    def _quantile(self, probability: float) -> np.ndarray:
        # It lies between the same quantiles of the lowest and the highest component.
        offset = float(ndtri(probability)) * self._noise
        low, high = self.samples.min(axis=0).astype(float) + offset, self.samples.max(axis=0).astype(float) + offset
        for _ in range(40):
            middle = (low + high) / 2
            below = self.cdf(middle) < probability
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        return (low + high) / 2


def noise_from_moments(squared_error: float, pass_variance: float) -> float:
    """The noise that gives the mixture the variance of the residuals.

    squared_error: the mean of (target − posterior mean)². pass_variance: the mean of std².
    Where the passes alone are wider than the residuals, a floor keeps the mixture a smooth density.
    """
    return float(np.sqrt(max(squared_error - pass_variance, 0.1 * squared_error, 1e-30)))
