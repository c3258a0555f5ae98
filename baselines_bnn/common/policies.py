"""The stochastic policy and value function that PPO and TRPO train."""

from typing import Any

import numpy as np
import tensorflow as tf
from gymnasium import spaces

from baselines_bnn.agents import registry
from baselines_bnn.agents.agent import Agent
from baselines_bnn.agents.value import ValueFunction
from baselines_bnn.bnn.critic import build_value_function
from baselines_bnn.bnn.option import AlphaBNN, one_option
from baselines_bnn.common import models
from baselines_bnn.common.distributions import make_pdtype
from baselines_bnn.common.mpi_running_mean_std import choose_normalizer
from baselines_bnn.console.messages import notice
from baselines_bnn.errors import NotPortedError, UsageError
from baselines_bnn.fields import FINITE, check
from baselines_bnn.nn.changes import Variable
from baselines_bnn.nn.layers import Network
from baselines_bnn.nn.numpy_network import NumpyNetwork
from baselines_bnn.system.runtime import placed


class PolicyWithValue(Agent):
    """An actor and a separate critic on one observation normaliser. Only the critic has dropout."""

    kind = "PPO/TRPO"
    recurrent = False
    initial_state = None
    scope = "pi"

    @placed()
    def __init__(
        self,
        ob_space: Any,
        ac_space: Any,
        *,
        network: Any = "mlp",
        value_network: Any = None,
        alpha_bnn: AlphaBNN | None = None,
        critic: Any = None,
        initializer: str = "orthogonal",
        normalize_observations: bool = False,
        gaussian_fixed_var: bool = True,
        initial_logstd: float = 0.0,
        exact_normalizer: bool = False,
    ) -> None:
        super().__init__(ob_space, ac_space, choose_normalizer(normalize_observations, exact_normalizer), (-5.0, 5.0))
        self.pdtype = make_pdtype(ac_space)
        if value_network == "shared":
            raise NotPortedError("Actor and critic cannot share layers, or dropout would reach the actor: use 'copy'.")
        self.choice = models.choose_network(network)
        self._value_choice = self.choice if value_network in (None, "copy") else models.choose_network(value_network)
        size, shape = self._observations.size, self.input_shape

        option = one_option(alpha_bnn, critic)
        self.critic = build_value_function(size, option, initializer=initializer, **self._value_choice.layers(shape))
        self.value_function = ValueFunction(self.critic)
        fixed = gaussian_fixed_var and isinstance(self.action_space, spaces.Box)
        check("initial_logstd", initial_logstd, FINITE)
        if initial_logstd and not fixed:
            notice("initial_logstd has no effect without continuous actions whose σ is the same in every state.")
        logstd = np.full(self.pdtype.action_size, initial_logstd, np.float32) if fixed else None
        self._logstd = None if logstd is None else Variable(logstd, name="logstd")
        self._actor = Network(
            size,
            self.pdtype.action_size if fixed else self.pdtype.param_size,
            initializer=initializer,
            output_initializer=initializer,
            output_scale=0.01,
            **self.choice.layers(shape),
        )
        self.actor_variables: list[Any] = [*self._actor.trainable.values(), *([self._logstd] if fixed else [])]
        self.numpy_actor = NumpyNetwork(self._actor, self, {"logstd": self._logstd} if fixed else {})
        self.scope = registry.add(self, self.scope)

    @staticmethod
    def from_architecture(ob_space: Any, ac_space: Any, **keywords: Any) -> "PolicyWithValue":
        return PolicyWithValue(ob_space, ac_space, **keywords)

    def act(self, stochastic: bool, ob: Any) -> tuple[Any, float]:
        """An action for one observation, inside the space's bounds, and the observation's value."""
        flat = self._flatten(ob)
        return self._act(flat, self._rng if stochastic else None), float(
            self.flat_passes(np.atleast_2d(flat))[:, 0].mean()
        )

    def step(self, observation: Any, **extra_feed: Any) -> tuple[np.ndarray, np.ndarray, None, np.ndarray]:
        """Batches of sampled actions, values, no state, and −log p of the samples before clipping."""
        flat = np.atleast_2d(self._flatten(observation))
        self.refresh_actor()
        params = self.numpy_actor(flat)
        if self._logstd is not None:
            params = np.hstack([params, np.zeros_like(params) + self.numpy_actor.get_state()["logstd"]])
        actions = self.pdtype.choose(params, self.pdtype.noise(self._rng, len(flat)))
        neglogp = self.pdtype.neglogp(params, actions).astype(np.float32)
        return self.decode_action(actions), self.flat_passes(flat).mean(axis=0), None, neglogp

    def value(self, ob: Any, *args: Any, **kwargs: Any) -> np.ndarray:
        return self.posterior(ob).mean

    def get_trainable_variables(self) -> list[tf.Variable]:
        return [*self.actor_variables, *self.critic.trainable_variables]

    get_variables = get_trainable_variables

    def get_initial_state(self) -> list[Any]:
        return []

    def pd_params(self, obs: tf.Tensor) -> tf.Tensor:
        """[B, param_size], the action distribution at normalised observations."""
        outputs = self._actor(obs)
        if self._logstd is None:
            return outputs
        return tf.concat([outputs, tf.zeros_like(outputs) + self._logstd], axis=-1)

    def draw_noise(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """For `choose_action`, under the weights of the last refresh."""
        noise = self.pdtype.noise(rng, count)
        return noise if self._logstd is None else noise * np.exp(self.numpy_actor.get_state()["logstd"])

    def choose_action(self, flat: np.ndarray, noise: Any) -> np.ndarray:
        """Flat, unclipped actions from flat observations and `_noise`. This runs at every environment step."""
        outputs = self.numpy_actor(flat)
        return self.pdtype.choose(outputs, noise) if self._logstd is None else outputs + noise

    def act_as_refreshed(self, flat: np.ndarray, rng: np.random.Generator | None) -> Any:
        noise = self.draw_noise(rng, flat.size // flat.shape[-1]).reshape(*flat.shape[:-1], -1) if rng else 0
        return self.decode_action(self.choose_action(flat, noise))

    def _critic_action(self, flat: np.ndarray, action: Any) -> None:
        if action is not None:
            raise UsageError("The critic of PPO and TRPO values states, so its posterior takes no action.")

    def _action_graph(self, obs: tf.Tensor) -> tuple[tf.Tensor, None]:
        return self.pdtype.mode(self.pd_params(obs)), None

    def _architecture(self) -> dict[str, Any]:
        return {
            "network": self.choice.describe(),
            "value_network": self._value_choice.describe(),
            "gaussian_fixed_var": self._logstd is not None,
        }

    def get_state(self) -> dict[str, Any]:
        logstd = {} if self._logstd is None else {"logstd": self._logstd.numpy()}
        return {**super().get_state(), "actor": self._actor.get_state() | logstd}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self._actor.set_state(state["actor"])
        if self._logstd is not None:
            self._logstd.assign(state["actor"]["logstd"])
