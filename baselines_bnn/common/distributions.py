"""Action distributions: TensorFlow Probability for learning, and NumPy for drawing an action at each step."""

import math
from typing import Any

import numpy as np
import tensorflow as tf
from gymnasium import spaces
from tensorflow_probability import distributions as tfd

from baselines_bnn.envs.spaces import as_gymnasium_space, categories, require_flat_actions


class PdType:
    """A family of distributions over flat actions [..., action_size], given parameters [..., param_size].

    An action is `choose(params, noise)`, so that a whole segment's noise is drawn at once. Zero noise gives the mode.
    """

    param_size: int
    action_size: int
    dtype: Any = np.int32

    def logp(self, params: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
        return sum(part.log_prob(a) for part, a in zip(self._parts(params), self._split(actions), strict=True))

    def entropy(self, params: tf.Tensor) -> tf.Tensor:
        return sum(part.entropy() for part in self._parts(params))

    def kl(self, params: tf.Tensor, others: tf.Tensor) -> tf.Tensor:
        """KL(params ‖ others)."""
        return sum(tfd.kl_divergence(p, q) for p, q in zip(self._parts(params), self._parts(others), strict=True))

    def noise(self, rng: np.random.Generator, count: int) -> np.ndarray:
        raise NotImplementedError

    def choose(self, params: np.ndarray, noise: Any) -> np.ndarray:
        raise NotImplementedError

    def neglogp(self, params: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """[B], −`logp` in NumPy, for an agent that is asked once per step."""
        raise NotImplementedError

    def mode(self, params: tf.Tensor) -> tf.Tensor:
        """`choose` without noise, as a graph for export."""
        return tf.concat([tf.reshape(part.mode(), [tf.shape(params)[0], -1]) for part in self._parts(params)], axis=1)

    def _parts(self, params: tf.Tensor) -> list[tfd.Distribution]:
        """The independent factors of the distribution."""
        raise NotImplementedError

    def _split(self, actions: tf.Tensor) -> list[tf.Tensor]:
        return [actions]


class _Gaussian(PdType):
    """Parameters: the means, then the log deviations."""

    dtype = np.float32

    def __init__(self, size: int) -> None:
        self.action_size, self.param_size = size, 2 * size

    def noise(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return rng.standard_normal((count, self.action_size), np.float32)

    def choose(self, params: np.ndarray, noise: Any) -> np.ndarray:
        return params[..., : self.action_size] + np.exp(params[..., self.action_size :]) * noise

    def neglogp(self, params: np.ndarray, actions: np.ndarray) -> np.ndarray:
        mean, logstd = params[:, : self.action_size], params[:, self.action_size :]
        return (0.5 * ((actions - mean) / np.exp(logstd)) ** 2 + logstd + 0.5 * math.log(2 * math.pi)).sum(axis=1)

    def _parts(self, params: tf.Tensor) -> list[tfd.Distribution]:
        mean, logstd = tf.split(params, 2, axis=-1)
        return [tfd.Independent(tfd.Normal(mean, tf.exp(logstd)), 1)]


class _Categoricals(PdType):
    """Parameters: the logits of each choice in turn. The largest logit plus Gumbel noise is a sample."""

    def __init__(self, counts: np.ndarray) -> None:
        self.action_size, self.param_size = len(counts), int(counts.sum())
        self._ranges = [slice(int(end - count), int(end)) for count, end in zip(counts, counts.cumsum(), strict=True)]

    def noise(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return rng.gumbel(size=(count, self.param_size))

    def choose(self, params: np.ndarray, noise: Any) -> np.ndarray:
        scores = params + noise
        return np.array([scores[..., choice].argmax(axis=-1) for choice in self._ranges]).T

    def neglogp(self, params: np.ndarray, actions: np.ndarray) -> np.ndarray:
        starts = [choice.start for choice in self._ranges]
        chosen = np.take_along_axis(params, actions + starts, axis=1)
        return (np.logaddexp.reduceat(params, starts, axis=1) - chosen).sum(axis=1)

    def _parts(self, params: tf.Tensor) -> list[tfd.Distribution]:
        return [tfd.Categorical(logits=params[..., choice]) for choice in self._ranges]

    def _split(self, actions: tf.Tensor) -> list[tf.Tensor]:
        return tf.unstack(actions, axis=-1)


class _Bernoullis(PdType):
    """Parameters: logits. A logit plus logistic noise is positive with the probability of a 1."""

    def __init__(self, size: int) -> None:
        self.action_size = self.param_size = size

    def noise(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return rng.logistic(size=(count, self.action_size))

    def choose(self, params: np.ndarray, noise: Any) -> np.ndarray:
        return (params + noise > 0).astype(np.int32)

    def neglogp(self, params: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return (np.logaddexp(0, params) - actions * params).sum(axis=1)

    def _parts(self, params: tf.Tensor) -> list[tfd.Distribution]:
        return [tfd.Independent(tfd.Bernoulli(logits=params), 1)]


def make_pdtype(ac_space: Any) -> PdType:
    require_flat_actions(ac_space)
    space = as_gymnasium_space(ac_space)
    if isinstance(space, spaces.Box):
        return _Gaussian(space.low.size)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return _Categoricals(categories(space)[0])
    return _Bernoullis(int(np.prod(space.shape)))
