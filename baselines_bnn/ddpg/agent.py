"""The part of a DDPG agent that acts and is saved. ddpg_learner.py adds training to it."""

from typing import Any

import numpy as np
import tensorflow as tf

from baselines_bnn.agents import registry
from baselines_bnn.agents.agent import Agent
from baselines_bnn.agents.value import ValueFunction
from baselines_bnn.common.mpi_running_mean_std import choose_normalizer
from baselines_bnn.ddpg.models import Actor, Critic
from baselines_bnn.envs.spaces import require_bounded_actions
from baselines_bnn.errors import UsageError
from baselines_bnn.nn.numpy_network import NumpyNetwork
from baselines_bnn.system.runtime import placed


class ActorCritic(Agent):
    """The networks have actions in [−1, 1]; `predict` and `posterior` have the environment's."""

    kind = "DDPG"
    initial_state = None

    @placed()
    def __init__(
        self,
        actor: Actor,
        critic: Critic,
        ob_space: Any,
        ac_space: Any,
        normalize_observations: bool,
        observation_range: tuple[float, float],
        reward_scale: float,
        exact_normalizer: bool = False,
    ) -> None:
        super().__init__(
            ob_space, ac_space, choose_normalizer(normalize_observations, exact_normalizer), observation_range
        )
        self.actor, self.critic = actor, critic
        self.observation_range, self.reward_scale = observation_range, reward_scale
        self._centre, self._half_range = _centre_and_half_range(self.action_space)
        self._unit_range = not self._centre.any() and (self._half_range == 1).all()
        self._actor = actor.build(self.input_shape)
        self.value_function = ValueFunction(critic.build(self.input_shape, actor.nb_actions))
        self.numpy_actor = NumpyNetwork(self._actor, self)
        registry.add(self, "ddpg")

    def get_trainable_variables(self) -> list[tf.Variable]:
        return [*self.actor.trainable_vars, *self.critic.trainable_vars]

    def noise_free(self, flat: np.ndarray) -> np.ndarray:
        return np.tanh(self.numpy_actor(flat))

    def to_env(self, action: np.ndarray) -> Any:
        return self.decode_action(action if self._unit_range else action * self._half_range + self._centre)

    def act_as_refreshed(self, flat: np.ndarray, rng: np.random.Generator | None) -> Any:
        return self.to_env(self.noise_free(flat))

    def _critic_action(self, flat: np.ndarray, action: Any) -> np.ndarray:
        if action is None:
            self.refresh_actor()
            return self.noise_free(flat)
        if np.size(action) != len(flat) * self.actor.nb_actions or not np.isfinite(action).all():
            raise UsageError(f"Expected {len(flat)} finite action(s) of shape {self.action_space.shape}.")
        return (np.reshape(action, (len(flat), -1)) - self._centre) / np.where(self._half_range, self._half_range, 1)

    def _action_graph(self, obs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        action = self.actor(obs)
        return action * self._half_range + self._centre, action

    def _architecture(self) -> dict[str, Any]:
        return {
            "network": self.actor.choice.describe(),
            "critic_network": self.critic.choice.describe(),
            "action_layer": self.critic.action_layer,
            "observation_range": list(self.observation_range),
            "reward_scale": self.reward_scale,
        }

    def get_state(self) -> dict[str, Any]:
        return {**super().get_state(), "actor": self._actor.get_state()}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self._actor.set_state(state["actor"])


def _centre_and_half_range(space: Any) -> tuple[np.ndarray, np.ndarray]:
    require_bounded_actions(space)
    low, high = space.low.ravel() / 2, space.high.ravel() / 2
    return (high + low).astype(np.float32), (high - low).astype(np.float32)
