"""DDPG's actor and critic. They get their variables when they first learn the size of an observation."""

import copy
from typing import Any, Self

import numpy as np
import tensorflow as tf

from baselines_bnn.bnn.critic import Critic as QFunction
from baselines_bnn.bnn.critic import build_q_function
from baselines_bnn.bnn.option import AlphaBNN, CriticName, one_option
from baselines_bnn.common import models
from baselines_bnn.common.models import NetworkName
from baselines_bnn.ddpg.defaults import NO_IMAGES
from baselines_bnn.errors import UsageError
from baselines_bnn.fields import Flags
from baselines_bnn.nn.layers import Network, ddpg_names
from baselines_bnn.system.runtime import placed


class Model:
    network: Network | None = None

    def __init__(
        self, name: str, network: NetworkName = "mlp", *, initializer: str = "orthogonal", **network_kwargs: Any
    ) -> None:
        if isinstance(network, bool):  # until mid-2018 this place was layer_norm's
            network, network_kwargs = "mlp", {"layer_norm": network}
        self.name, self._initializer = name, initializer
        self._unspecified = network == "mlp" and network_kwargs.keys() <= {"layer_norm"}
        self._layer_norm = network_kwargs.get("layer_norm", True)
        self.choice = models.choose_network(network, **network_kwargs)
        if self.choice.convolutions:
            raise UsageError(NO_IMAGES)

    def as_until_2018(self) -> None:
        """Unless a network was chosen or built: 2 × 64 ReLU, Glorot weights, and by default layer norm."""
        if self._unspecified and self.network is None:
            self.choice, self._initializer = models.mlp(2, 64, "relu", self._layer_norm), "glorot"
            self.action_layer = 1

    @property
    def vars(self) -> list[tf.Variable]:
        return list(self.network.variables.values()) if self.network else []

    @property
    def trainable_vars(self) -> list[tf.Variable]:
        return list(self.network.trainable.values()) if self.network else []

    @property
    def hidden_matrices(self) -> list[tf.Variable]:
        """Told by their shapes, which also serves an ensemble's stacked layers and a user's own critic."""
        output = self.network.output.variables["w"] if isinstance(self.network, Network) else None
        return [v for v in self.trainable_vars if v.shape.rank > 1 and min(v.shape[-2:]) > 1 and v is not output]

    @property
    def perturbable_vars(self) -> list[tf.Variable]:
        return list(self.perturbable().values())

    def perturbable(self) -> dict[str, tf.Variable]:
        """All but the layer norms', ours or Keras's."""
        trainable = self.network.trainable if self.network else {}
        return {name: v for name, v in trainable.items() if not v.name.rpartition("/")[2].startswith(("gamma", "beta"))}

    def unbuilt_copy(self) -> Self:
        twin = copy.copy(self)
        twin.network = None
        return twin


class Actor(Model):
    """Normalised observations to actions in [−1, 1]."""

    def __init__(
        self, nb_actions: int, name: str = "actor", network: NetworkName = "mlp", **network_kwargs: Any
    ) -> None:
        super().__init__(name, network, **network_kwargs)
        self.nb_actions = nb_actions

    def __call__(self, obs: tf.Tensor, reuse: bool = False) -> tf.Tensor:
        return tf.tanh(self.build(tuple(obs.shape[1:]))(_rows(obs)))

    @placed()
    def build(self, shape: tuple[int, ...]) -> Network:
        if self.network is None:
            initializers: Flags = {
                "name_of": ddpg_names,
                "initializer": self._initializer,
                "output_initializer": "small_uniform",
            }
            self.network = Network(int(np.prod(shape)), self.nb_actions, **initializers, **self.choice.layers(shape))
        return self.network


class Critic(Model):
    """Q. The action is a further input of hidden layer `action_layer`: 0 in baselines, 1 in the paper."""

    def __init__(
        self,
        name: str = "critic",
        network: NetworkName = "mlp",
        *,
        alpha_bnn: AlphaBNN | None = None,
        critic: CriticName | None = None,
        action_layer: int = 0,
        **network_kwargs: Any,
    ) -> None:
        super().__init__(name, network, **network_kwargs)
        self.separate_masks = False  # the 2017 code drew fixed masks anew for each use of the critic
        self.alpha_bnn, self.action_layer = alpha_bnn, int(action_layer)
        self.built_from = None if critic is None else one_option(alpha_bnn, critic)

    def __call__(self, obs: tf.Tensor, action: tf.Tensor, reuse: bool = False) -> tf.Tensor:
        """[B, 1], without dropout."""
        return self.build(tuple(obs.shape[1:]), action.shape[-1]).network(_rows(obs), _rows(action))

    @property
    def output_vars(self) -> list[tf.Variable]:
        return list(self.network.output.variables.values()) if isinstance(self.network, Network) else []

    @placed()
    def build(self, shape: tuple[int, ...], action_size: int) -> QFunction:
        if self.network is None:
            size = int(np.prod(shape))
            layers = self.choice.layers(shape if self.action_layer else (size + action_size,))
            if "trunk" in layers and self.action_layer:  # the action needs a hidden layer after the user's trunk
                layers["hidden_sizes"] = [64]
            self._critic = build_q_function(
                size,
                action_size,
                self.built_from or self.alpha_bnn,
                action_layer=self.action_layer,
                initializer=self._initializer,
                **layers,
            )
            self.network = self._critic.network
        return self._critic


def _rows(values: tf.Tensor) -> tf.Tensor:
    return tf.reshape(tf.cast(values, tf.float32), [-1, int(np.prod(values.shape[1:]))])
