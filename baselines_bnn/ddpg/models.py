"""DDPG's actor and critic. They get their variables when they first learn the size of an observation."""

import copy
from typing import Any, Self

import numpy as np
import tensorflow as tf

from baselines_bnn.base.runtime import limit_tensorflow
from baselines_bnn.bnn.critic import build_q_function
from baselines_bnn.bnn.option import AlphaBNN
from baselines_bnn.common import models
from baselines_bnn.nn.layers import Network


class Model:
    _network: Network | None = None

    def __init__(
        self, name: str, network: Any = "mlp", *, initializer: str = "orthogonal", **network_kwargs: Any
    ) -> None:
        limit_tensorflow()
        self.name, self._initializer = name, initializer
        self._choice = models._choose(network, **network_kwargs)

    @property
    def vars(self) -> list[tf.Variable]:
        return list(self._network.variables.values()) if self._network else []

    @property
    def trainable_vars(self) -> list[tf.Variable]:
        return list(self._network.trainable.values()) if self._network else []

    @property
    def perturbable_vars(self) -> list[tf.Variable]:
        return list(self._perturbable().values())

    def _perturbable(self) -> dict[str, tf.Variable]:
        """All but the layer norms', ours or Keras's."""
        trainable = self._network.trainable if self._network else {}
        norms = ("gain", "shift", "gamma", "beta")
        return {name: v for name, v in trainable.items() if not v.name.rpartition("/")[2].startswith(norms)}

    def _unbuilt_copy(self) -> Self:
        twin = copy.copy(self)
        twin._network = None
        return twin


class Actor(Model):
    """Normalised observations to actions in [−1, 1]."""

    def __init__(self, nb_actions: int, name: str = "actor", network: Any = "mlp", **network_kwargs: Any) -> None:
        super().__init__(name, network, **network_kwargs)
        self.nb_actions = nb_actions

    def __call__(self, obs: tf.Tensor, reuse: bool = False) -> tf.Tensor:
        return tf.tanh(self._build(tuple(obs.shape[1:]))(_rows(obs)))

    def _build(self, shape: tuple[int, ...]) -> Network:
        if self._network is None:
            initializers: dict[str, Any] = {"initializer": self._initializer, "output_initializer": "small_uniform"}
            self._network = Network(int(np.prod(shape)), self.nb_actions, **initializers, **self._choice.layers(shape))
        return self._network


class Critic(Model):
    """Q. The action is a further input of hidden layer `action_layer`: 0 in baselines, 1 in the paper."""

    def __init__(
        self,
        name: str = "critic",
        network: Any = "mlp",
        *,
        alpha_bnn: AlphaBNN | None = None,
        action_layer: int = 0,
        **network_kwargs: Any,
    ) -> None:
        super().__init__(name, network, **network_kwargs)
        self.alpha_bnn, self.action_layer = alpha_bnn, int(action_layer)

    def __call__(self, obs: tf.Tensor, action: tf.Tensor, reuse: bool = False) -> Any:
        """[B, 1], without dropout."""
        return self._build(tuple(obs.shape[1:]), action.shape[-1])._network(_rows(obs), _rows(action))

    @property
    def output_vars(self) -> list[tf.Variable]:
        return list(self._network.output.variables.values()) if self._network else []

    def _build(self, shape: tuple[int, ...], action_size: int) -> Any:
        if self._network is None:
            size = int(np.prod(shape))
            layers = self._choice.layers(shape if self.action_layer else (size + action_size,))
            if "trunk" in layers and self.action_layer:  # the action needs a hidden layer after the user's trunk
                layers["hidden_sizes"] = [64]
            self._critic = build_q_function(
                size,
                action_size,
                self.alpha_bnn,
                action_layer=self.action_layer,
                initializer=self._initializer,
                **layers,
            )
            self._network = self._critic._network
        return self._critic


def _rows(values: tf.Tensor) -> tf.Tensor:
    return tf.reshape(tf.cast(values, tf.float32), [-1, int(np.prod(values.shape[1:]))])
