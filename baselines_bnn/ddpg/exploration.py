"""How DDPG leaves its actor's actions while it collects: a perturbed copy of the actor, action noise, or both."""

from copy import copy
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
        self._more_noises: list[ActionNoise] = []  # for the second and later copies of a task
        self.perturbed_actor, self._probe = (NumpyNetwork(self._actor, self) if param_noise else None for _ in range(2))

    def _use_noise_stream(self, rng: np.random.Generator) -> None:
        self._noise_rng = rng
        for noise in self._noises():
            if isinstance(noise, ActionNoise):
                noise.rng = rng

    def _noises(self, copies: int = 0) -> list[ActionNoise]:
        """One process for each copy, at least `copies` of them. They draw from one generator in turn."""
        if not self.action_noise:
            return []
        while len(self._more_noises) + 1 < copies:
            self._more_noises.append(copy(self.action_noise))
            self._more_noises[-1].reset()
        return [self.action_noise, *self._more_noises]

    def step(self, obs: Any, apply_noise: bool = True, compute_Q: bool = True) -> tuple[Any, Any, None, None]:
        """Actions [B, m] in [−1, 1], and Q [B, 1] at the noise-free ones."""
        x = np.atleast_2d(self._flatten(obs))
        self.refresh_actor()
        if self.perturbed_actor and not self.perturbed_actor.get_state():
            self._perturb(self.perturbed_actor)
        noise_free = self.noise_free(x)
        q = self.value_function.few_passes(self.normalize(x), noise_free).mean(axis=0)[:, None] if compute_Q else None
        return self.explore(x) if apply_noise else np.clip(noise_free, *self.action_range), q, None, None

    def explore(self, flat: np.ndarray) -> np.ndarray:
        """`step`'s actions alone, under the weights of the last refresh. This runs at every environment step."""
        action = np.tanh((self.perturbed_actor or self.numpy_actor)(flat))
        if self.action_noise:
            action += self.action_noise() if flat.ndim == 1 else self._noise_rows(action)
        if self.action_noise or self.action_range != (-1, 1):
            action = action.clip(*self.action_range)
        return action

    def act_at_random(self, flat: np.ndarray) -> np.ndarray:
        return self._noise_rng.uniform(*self.action_range, (*flat.shape[:-1], self.actor.nb_actions))

    def _noise_rows(self, actions: np.ndarray) -> np.ndarray:
        first, *others = self._noises(len(actions))[: len(actions)]
        drawn = first()
        if np.ndim(drawn) == 2:  # a noise that was made with a row for each copy
            return drawn
        return np.reshape([drawn, *(noise() for noise in others)], (len(actions), -1))

    def reset(self) -> None:
        """Start an episode: reset the action noise, and perturb the present actor anew."""
        for noise in self._noises():
            noise.reset()
        self.perturb_actor()

    def reset_action_noise(self, ended: np.ndarray) -> None:
        """For those copies whose episode has ended."""
        for noise, has_ended in zip(self._noises(), ended, strict=False):
            if has_ended:
                noise.reset()

    def perturb_actor(self) -> None:
        if self.perturbed_actor:
            self.refresh_actor()
            self._perturb(self.perturbed_actor)

    def _perturbation_distance(self, flat: np.ndarray) -> float:
        """How far a new perturbation moves the actions, as a root mean square."""
        assert self._probe
        self.refresh_actor()
        self._perturb(self._probe)
        return np.sqrt(np.mean(np.square(np.tanh(self._probe(flat)) - self.noise_free(flat))))

    def _perturb(self, network: NumpyNetwork) -> None:
        assert self.param_noise
        weights, stddev = dict(self.numpy_actor.get_state()), np.float32(self.param_noise.current_stddev)
        for name in self.actor.perturbable():
            weights[name] = weights[name] + stddev * self._noise_rng.standard_normal(weights[name].shape, np.float32)
        network.set_state(weights)

    def _get_noise_state(self) -> dict[str, Any]:
        return {
            "param_noise_stddev": self.param_noise and self.param_noise.current_stddev,
            "perturbed_actor": self.perturbed_actor and self.perturbed_actor.get_state(),
            "ou_noise": getattr(self.action_noise, "x_prev", None),
            "more_ou_noises": [getattr(noise, "x_prev", None) for noise in self._more_noises],
        }

    def _set_noise_state(self, state: dict[str, Any]) -> None:
        if self.param_noise and self.perturbed_actor:
            self.param_noise.current_stddev = state["param_noise_stddev"]
            self.perturbed_actor.set_state(state["perturbed_actor"])
        positions = [state["ou_noise"], *state.get("more_ou_noises", ())]
        for noise, position in zip(self._noises(len(positions)), positions, strict=False):
            if position is not None:
                noise.x_prev = position  # type: ignore[attr-defined]
