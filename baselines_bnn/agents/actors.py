"""The acting half of an agent, in NumPy: from flat observations to the environment's actions."""

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from baselines_bnn.agents.sampling import Sampling, sampling_for
from baselines_bnn.envs.spaces import action_decoder, as_gymnasium_space
from baselines_bnn.envs.types import Space
from baselines_bnn.errors import UsageError
from baselines_bnn.nn.numpy_network import NumpyNetwork

_NO_BOUND = 1e18  # tasks write a type's largest number where they mean infinity


class Actions:
    """Converts between a network's flat actions and the environment's."""

    def __init__(self, space: Space, scaled: bool, clipped: bool = True) -> None:
        """With `scaled`, the network's −1 and 1 stand for the space's bounds, wherever it has both."""
        self.space, self.sampling = as_gymnasium_space(space), sampling_for(space)
        self.clipped = clipped and isinstance(self.space, spaces.Box)
        self._decode = action_decoder(self.space, clipped)
        self.centre, self.half_range = np.zeros(1, np.float32), np.ones(1, np.float32)
        if isinstance(self.space, spaces.Box):
            self.low, self.high = self.space.low.ravel(), self.space.high.ravel()
        if scaled and isinstance(self.space, spaces.Box):
            bounded = np.maximum(np.abs(self.low, dtype=float), np.abs(self.high, dtype=float)) < _NO_BOUND
            low, high = np.where(bounded, self.low / 2, -0.5), np.where(bounded, self.high / 2, 0.5)
            self.centre, self.half_range = (high + low).astype(np.float32), (high - low).astype(np.float32)
        self.rescaled = bool(np.any(self.centre) or np.any(self.half_range != 1))

    def in_task_units(self, flat: np.ndarray) -> np.ndarray:
        return flat * self.half_range + self.centre if self.rescaled else flat

    def for_runner(self, flat: np.ndarray) -> np.ndarray:
        """Still flat, but with the numbers that `for_step` gives."""
        flat = self.in_task_units(flat)
        return np.minimum(np.maximum(flat, self.low), self.high) if self.clipped else flat

    def for_step(self, flat: np.ndarray) -> np.ndarray:
        """As `env.step` takes them."""
        return self._decode(self.in_task_units(flat))

    def from_task(self, action: ArrayLike, rows: int) -> np.ndarray:
        if np.size(action) != rows * self.sampling.action_size or not np.isfinite(action).all():
            raise UsageError(f"Expected {rows} finite action(s) of shape {self.space.shape}.")
        return (np.reshape(action, (rows, -1)) - self.centre) / np.where(self.half_range, self.half_range, 1)


class StochasticActor:
    """PPO's and TRPO's actor. Its network gives a distribution's parameters, or only the means if σ is fixed."""

    def __init__(self, network: NumpyNetwork, sampling: Sampling) -> None:
        self.network, self._sampling, self._logstd = network, sampling, network.weights.get("logstd")

    def noise(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """For `choose`, one row for each action."""
        noise = self._sampling.noise(rng, count)
        return noise if self._logstd is None else noise * np.exp(self._logstd)

    def choose(self, flat: np.ndarray, noise: np.ndarray | float) -> np.ndarray:
        """This runs at every environment step."""
        outputs = self.network(flat)
        return self._sampling.choose(outputs, noise) if self._logstd is None else outputs + noise

    def __call__(self, flat: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        """The likeliest flat actions, or with `rng`, samples."""
        return self.choose(
            flat, self.noise(rng, flat.size // flat.shape[-1]).reshape(*flat.shape[:-1], -1) if rng else 0
        )

    def neglogp(self, flat: np.ndarray, actions: np.ndarray) -> np.ndarray:
        params = self.network(flat)
        if self._logstd is not None:
            params = np.hstack([params, np.zeros_like(params) + self._logstd])
        return self._sampling.neglogp(params, actions).astype(np.float32)


class DeterministicActor:
    """DDPG's actor, whose actions lie in [−1, 1]."""

    def __init__(self, network: NumpyNetwork) -> None:
        self.network = network

    def __call__(self, flat: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        return np.tanh(self.network(flat))
