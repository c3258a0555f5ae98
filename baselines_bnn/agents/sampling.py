"""Drawing actions from a policy's outputs, in NumPy. common/distributions.py adds what learning needs."""

import math

import numpy as np
from gymnasium import spaces

from baselines_bnn.envs.spaces import as_gymnasium_space, categories, require_flat_actions
from baselines_bnn.envs.types import Space


class Sampling:
    """A family of distributions over flat actions [..., action_size], given parameters [..., param_size].

    An action is `choose(params, noise)`, so that a whole segment's noise is drawn at once. Zero noise gives the mode.
    """

    param_size: int
    action_size: int
    dtype: type = np.int32

    def noise(self, rng: np.random.Generator, count: int) -> np.ndarray:
        raise NotImplementedError

    def choose(self, params: np.ndarray, noise: np.ndarray | float) -> np.ndarray:
        raise NotImplementedError

    def neglogp(self, params: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """[B], the negative log probability of each action."""
        raise NotImplementedError


class Gaussian(Sampling):
    """Parameters: the means, then the log deviations."""

    dtype = np.float32

    def __init__(self, size: int) -> None:
        self.action_size, self.param_size = size, 2 * size

    def noise(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return rng.standard_normal((count, self.action_size), np.float32)

    def choose(self, params: np.ndarray, noise: np.ndarray | float) -> np.ndarray:
        return params[..., : self.action_size] + np.exp(params[..., self.action_size :]) * noise

    def neglogp(self, params: np.ndarray, actions: np.ndarray) -> np.ndarray:
        mean, logstd = params[:, : self.action_size], params[:, self.action_size :]
        return (0.5 * ((actions - mean) / np.exp(logstd)) ** 2 + logstd + 0.5 * math.log(2 * math.pi)).sum(axis=1)


class Categoricals(Sampling):
    """Parameters: the logits of each choice in turn. The largest logit plus Gumbel noise is a sample."""

    def __init__(self, counts: np.ndarray) -> None:
        self.action_size, self.param_size = len(counts), int(counts.sum())
        self.ranges = [slice(int(end - count), int(end)) for count, end in zip(counts, counts.cumsum(), strict=True)]

    def noise(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return rng.gumbel(size=(count, self.param_size))

    def choose(self, params: np.ndarray, noise: np.ndarray | float) -> np.ndarray:
        scores = params + noise
        return np.array([scores[..., choice].argmax(axis=-1) for choice in self.ranges]).T

    def neglogp(self, params: np.ndarray, actions: np.ndarray) -> np.ndarray:
        starts = [choice.start for choice in self.ranges]
        chosen = np.take_along_axis(params, actions + starts, axis=1)
        return (np.logaddexp.reduceat(params, starts, axis=1) - chosen).sum(axis=1)


class Bernoullis(Sampling):
    """Parameters: logits. A logit plus logistic noise is positive with the probability of a 1."""

    def __init__(self, size: int) -> None:
        self.action_size = self.param_size = size

    def noise(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return rng.logistic(size=(count, self.action_size))

    def choose(self, params: np.ndarray, noise: np.ndarray | float) -> np.ndarray:
        return (params + noise > 0).astype(np.int32)

    def neglogp(self, params: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return (np.logaddexp(0, params) - actions * params).sum(axis=1)


def sampling_for(ac_space: Space) -> Sampling:
    require_flat_actions(ac_space)
    space = as_gymnasium_space(ac_space)
    if isinstance(space, spaces.Box):
        return Gaussian(space.low.size)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return Categoricals(categories(space)[0])
    return Bernoullis(int(np.prod(space.shape)))
