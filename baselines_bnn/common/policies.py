"""The stochastic policy and value function that PPO and TRPO train."""

import numpy as np
import tensorflow as tf
from gymnasium import spaces

from baselines_bnn.agents.actors import Actions
from baselines_bnn.agents.agent import Observations
from baselines_bnn.agents.model import POLICY_KIND
from baselines_bnn.bnn.critic import build_value_function
from baselines_bnn.bnn.option import AlphaBNN, CriticName, one_option
from baselines_bnn.common import models
from baselines_bnn.common.distributions import make_pdtype
from baselines_bnn.common.models import NetworkName
from baselines_bnn.common.mpi_running_mean_std import choose_normalizer
from baselines_bnn.envs.protocols import as_in_old_numpy
from baselines_bnn.envs.types import Space
from baselines_bnn.errors import NotPortedError, UsageError
from baselines_bnn.fields import FINITE, check
from baselines_bnn.learners import registry
from baselines_bnn.learners.learner import Learner
from baselines_bnn.learners.value import ValueFunction
from baselines_bnn.nn.layers import Network
from baselines_bnn.storage.archives import State
from baselines_bnn.system.runtime import placed


class PolicyWithValue(Learner):
    """An actor and a separate critic on one observation normaliser. Only the critic has dropout."""

    kind = POLICY_KIND
    recurrent = False
    scope = "pi"

    @placed()
    def __init__(
        self,
        ob_space: Space,
        ac_space: Space,
        *,
        network: NetworkName = "mlp",
        value_network: NetworkName | None = None,
        alpha_bnn: AlphaBNN | None = None,
        critic: CriticName | None = None,
        initializer: str = "orthogonal",
        normalize_observations: bool = False,
        gaussian_fixed_var: bool = True,
        initial_logstd: float = 0.0,
        exact_normalizer: bool = False,
        unit_free: bool = False,
    ) -> None:
        if value_network == "shared":
            raise NotPortedError("Actor and critic cannot share layers, or dropout would reach the actor: use 'copy'.")
        self.choice = models.choose_network(network)
        self._value_choice = self.choice if value_network in (None, "copy") else models.choose_network(value_network)
        self._sees_images = bool(self.choice.convolutions)  # which convolutions scale themselves
        if self._sees_images != bool(self._value_choice.convolutions):
            raise UsageError("Actor and critic must both be convolutional, or neither.")
        normalizer = choose_normalizer(normalize_observations and not self._sees_images, exact_normalizer, unit_free)
        super().__init__(ob_space, ac_space, normalizer, (-5.0, 5.0))
        self.pdtype, self.actions, self.unit_free = (
            make_pdtype(ac_space),
            Actions(ac_space, scaled=unit_free),
            unit_free,
        )
        size, shape = self.observations.size, self.input_shape

        option = one_option(alpha_bnn, critic)
        self.critic = build_value_function(
            size, option, initializer=initializer, **self._value_choice.layers(shape, ob_space)
        )
        self.value_function = ValueFunction(self.critic, unit_free)
        fixed = gaussian_fixed_var and isinstance(self.action_space, spaces.Box)
        check("initial_logstd", initial_logstd, FINITE)
        logstd = np.full(self.pdtype.action_size, initial_logstd, np.float32) if fixed else None
        self._logstd = None if logstd is None else tf.Variable(logstd, name="logstd")
        self.actor_network = Network(
            size,
            self.pdtype.action_size if fixed else self.pdtype.param_size,
            initializer=initializer,
            output_initializer=initializer,
            output_scale=0.01,
            **self.choice.layers(shape, ob_space),
        )
        self.actor_variables: list[tf.Variable] = [
            *self.actor_network.trainable.values(),
            *([self._logstd] if fixed else []),
        ]
        self.scope = registry.add(self, self.scope)

    def act(self, stochastic: bool, ob: Observations) -> tuple[np.ndarray, float]:
        """An action for one observation, and the observation's value."""
        action, value = (agent := self.current_agent()).act(stochastic, ob)
        return action if agent.actions.clipped else as_in_old_numpy(action), value * agent.reward_scale

    def step(
        self, observation: Observations, **extra_feed: object
    ) -> tuple[np.ndarray, np.ndarray, None, np.ndarray | None]:
        """Batches of sampled actions, values, no state, and −log p of the samples before any clipping."""
        actions, values, _, neglogp = (agent := self.current_agent()).step(observation)
        return actions, values * agent.reward_scale, None, neglogp

    def value(self, ob: Observations, *args: object, **kwargs: object) -> np.ndarray:
        """As in baselines, these three give values in the units of the rewards that training saw."""
        return (agent := self.current_agent()).value(ob) * agent.reward_scale

    def get_trainable_variables(self) -> list[tf.Variable]:
        return [*self.actor_variables, *self.critic.trainable_variables]

    get_variables = get_trainable_variables

    def get_initial_state(self) -> list[object]:
        return []

    def normalize(self, flat: np.ndarray) -> np.ndarray:
        return flat if self._sees_images and flat.dtype == np.uint8 else super().normalize(flat)

    def pd_params(self, obs: tf.Tensor) -> tf.Tensor:
        """[B, param_size], the action distribution at normalised observations."""
        outputs = self.actor_network(obs)
        if self._logstd is None:
            return outputs
        return tf.concat([outputs, tf.zeros_like(outputs) + self._logstd], axis=-1)

    def _architecture(self) -> State:
        return {
            "network": self.choice.describe(),
            "value_network": self._value_choice.describe(),
            "gaussian_fixed_var": self._logstd is not None,
        }

    @property
    def actor_weights(self) -> dict[str, tf.Variable]:
        return self.actor_network.variables | ({} if self._logstd is None else {"logstd": self._logstd})

    def set_state(self, state: State) -> None:
        super().set_state(state)
        if self._logstd is not None:
            self._logstd.assign(state["actor"]["logstd"])
