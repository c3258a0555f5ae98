"""The K passes in NumPy, for an agent that is asked about one state at a time. Training never uses this."""

from typing import Any

import numpy as np

from baselines_bnn.bnn.critic import Critic
from baselines_bnn.bnn.ensemble import Ensemble
from baselines_bnn.bnn.masks import Masks, by_layer
from baselines_bnn.nn.layers import ACTIVATIONS, Dense
from baselines_bnn.nn.numpy_network import layer_norm_in_place


def dense_layers(critic: Critic) -> list[Dense]:
    """The hidden layers and the output; none where a user's code computes any of them."""
    network = getattr(critic.network, "model", critic.network)
    layers = [*network.hidden, network.output] if network is critic.network or type(network) is Ensemble else []
    return layers if all(isinstance(layer, Dense) for layer in layers) else []


class NumpyPasses:
    """Under the weights and masks that the critic has when this is made."""

    def __init__(self, critic: Critic, masks: Masks, values: dict[int, np.ndarray]) -> None:
        """values: by the id of each variable."""

        def own(part: Any) -> dict[str, np.ndarray]:
            return {name: values[id(variable)] for name, variable in part.variables.items()}

        *hidden, output = dense_layers(critic)
        option = critic.alpha_bnn
        self._mask_first = bool(option and option.layer_norm_after_dropout)
        self._action_layer = getattr(critic.network, "model", critic.network).action_layer
        scaled = [
            keep if keep is None or not option else np.float32(keep[:, None, :] / option.keep_prob)
            for keep in by_layer(masks, len(hidden))
        ]
        self._hidden = [
            (own(layer), mask, ACTIVATIONS[str(layer.activation)].in_place)
            for layer, mask in zip(hidden, scaled, strict=True)
        ]
        self._output, self._prior = own(output), critic.prior and own(critic.prior)

    def __call__(self, obs: np.ndarray, action: np.ndarray | None) -> np.ndarray:
        """[K, B] in the critic's units."""
        x = obs
        for index, (weights, mask, activate) in enumerate(self._hidden):
            kernel, offset, size = weights["w"], weights["b"], x.shape[-1]
            if action is not None and index == self._action_layer:
                kernel, offset = kernel[..., :size, :], action @ kernel[..., size:, :] + offset
            x = _product(x, kernel) + offset
            if mask is not None and self._mask_first:
                x = x * mask
            if "gain" in weights:
                layer_norm_in_place(weights["gain"], weights["shift"], activate, x)
            else:
                activate(x)
            if mask is not None and not self._mask_first:
                x = x * mask
        passes = (_product(x, self._output["w"]) + self._output["b"]).reshape(-1, len(obs))
        if self._prior:
            inputs = obs if action is None else np.hstack([obs, action])
            passes += self._prior["mix"] @ np.cos(inputs @ self._prior["w"] + self._prior["b"]).T
        return passes


def _product(x: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    """NumPy would multiply [K, B, n] by one matrix in K calls."""
    return x @ kernel if kernel.ndim == 3 else x.reshape(-1, len(kernel)).dot(kernel).reshape(*x.shape[:-1], -1)
