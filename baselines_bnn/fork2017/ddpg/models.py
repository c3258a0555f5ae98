"""The fork's actor and critic: ReLU, Glorot weights, and the action joined at the second layer."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from baselines_bnn.bnn.option import AlphaBNN
from baselines_bnn.common.models import Mlp, mlp
from baselines_bnn.ddpg import models as current
from baselines_bnn.ddpg.models import Model
from baselines_bnn.training.settings import PAPER_TAU

__all__ = ["Actor", "Critic", "Model"]


class Actor(current.Actor):
    def __init__(self, nb_actions: int, name: str = "actor", layer_norm: bool = True) -> None:
        super().__init__(nb_actions, name, mlp(2, 64, "relu", layer_norm), initializer="glorot")


class Critic(current.Critic):
    """τ is not known here: `train` sets it. Its masks are drawn once."""

    def __init__(
        self,
        hidden_layers: Sequence[int] = (64, 64),
        merge_layer: int = 1,
        name: str = "critic",
        layer_norm: bool = False,
        mc_samples: int = 50,
        keep_prob: float = 0.95,
        dropout_on_v: bool | None = None,
    ) -> None:
        option = (
            AlphaBNN(tau=PAPER_TAU, keep_prob=keep_prob, mc_samples=mc_samples, mask_refresh="never")
            if dropout_on_v
            else None
        )
        network = Mlp(tuple(hidden_layers), "relu", layer_norm)
        super().__init__(name, network, alpha_bnn=option, action_layer=merge_layer, initializer="glorot")
        self.separate_masks = True
        self._mask_seed = np.random.randint(2**31)

    def __call__(self, obs: tf.Tensor, action: tf.Tensor, reuse: bool = False) -> Any:
        """Q [B, 1]; with dropout, also the mean of the passes and their list."""
        unmasked = super().__call__(obs, action)
        if self.alpha_bnn is None:
            return unmasked
        masks = self._critic.draw_masks(np.random.default_rng(self._mask_seed))
        passes = self._critic.passes(obs, masks, action)[..., None]
        return unmasked, tf.reduce_mean(passes, axis=0), tf.unstack(passes)
