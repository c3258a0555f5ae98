"""How DDPG leaves its actor's actions while it collects: a perturbed copy of the actor, action noise, or both."""

from typing import Any

import numpy as np

from baselines_bnn.ddpg.agent import ActorCritic
from baselines_bnn.ddpg.noise import ActionNoise, AdaptiveParamNoiseSpec
from baselines_bnn.nn.numpy_network import NumpyNetwork


class ExploringAgent(ActorCritic):
    def _setup_exploration(
        self,
        param_noise: AdaptiveParamNoiseSpec | None,
        action_noise: ActionNoise | None,
        action_range: tuple[float, float],
    ) -> None:
        self.param_noise, self.action_noise, self.action_range = param_noise, action_noise, action_range
        self.perturbed_actor, self._probe = (NumpyNetwork(self._actor, self) if param_noise else None for _ in range(2))

    def _use_noise_stream(self, rng: np.random.Generator) -> None:
        self._noise_rng = rng
        if isinstance(self.action_noise, ActionNoise):
            self.action_noise.rng = rng

    def step(self, obs: Any, apply_noise: bool = True, compute_Q: bool = True) -> tuple[Any, Any, None, None]:
        """Actions [B, m] in [−1, 1], and Q [B, 1] at the noise-free ones."""
        x = np.atleast_2d(self._flatten(obs))
        self.refresh_actor()
        if self.perturbed_actor and not self.perturbed_actor.get_state():
            self._perturb(self.perturbed_actor)
        noise_free = self.noise_free(x)
        q = self.value_function.passes(self.normalize(x), noise_free).mean(axis=0)[:, None] if compute_Q else None
        return self.explore(x) if apply_noise else np.clip(noise_free, *self.action_range), q, None, None

    def explore(self, flat: np.ndarray) -> np.ndarray:
        """`step`'s actions alone, under the weights of the last refresh. This runs at every environment step."""
        action = np.tanh((self.perturbed_actor or self.numpy_actor)(flat))
        if self.action_noise:
            action += self.action_noise()
        if self.action_noise or self.action_range != (-1, 1):
            action = action.clip(*self.action_range)
        return action

    def reset(self) -> None:
        """Start an episode: reset the action noise, and perturb the present actor anew."""
        if self.action_noise:
            self.action_noise.reset()
        if self.perturbed_actor:
            self.refresh_actor()
            self._perturb(self.perturbed_actor)

    def _perturbation_distance(self, flat: np.ndarray) -> float:
        """How far a new perturbation moves the actions, as a root mean square."""
        assert self._probe
        self.refresh_actor()
        self._perturb(self._probe)
        return np.sqrt(np.mean(np.square(np.tanh(self._probe(flat)) - self.noise_free(flat))))

    def _perturb(self, copy: NumpyNetwork) -> None:
        assert self.param_noise
        weights, stddev = dict(self.numpy_actor.get_state()), np.float32(self.param_noise.current_stddev)
        for name in self.actor.perturbable():
            weights[name] = weights[name] + stddev * self._noise_rng.standard_normal(weights[name].shape, np.float32)
        copy.set_state(weights)

    def _get_noise_state(self) -> dict[str, Any]:
        return {
            "param_noise_stddev": self.param_noise and self.param_noise.current_stddev,
            "perturbed_actor": self.perturbed_actor and self.perturbed_actor.get_state(),
            "ou_noise": getattr(self.action_noise, "x_prev", None),
        }

    def _set_noise_state(self, state: dict[str, Any]) -> None:
        if self.param_noise and self.perturbed_actor:
            self.param_noise.current_stddev = state["param_noise_stddev"]
            self.perturbed_actor.set_state(state["perturbed_actor"])
        if state["ou_noise"] is not None:
            self.action_noise.x_prev = state["ou_noise"]  # type: ignore[union-attr]
