"""The critics behind one interface, and their builders."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from baselines_bnn.bnn.built import BuiltNetwork
from baselines_bnn.bnn.energy import alpha_energy, minibatch_energy, squared_errors
from baselines_bnn.bnn.masks import Masks, pack_masks, thin_groups
from baselines_bnn.bnn.option import AlphaBNN, CriticChoice, Option
from baselines_bnn.bnn.passes import dense_passes, has_thin_form, last_layer_passes, thin_passes
from baselines_bnn.bnn.prior import Prior
from baselines_bnn.bnn.protocol import CriticSpec
from baselines_bnn.console.messages import notice
from baselines_bnn.errors import UsageError
from baselines_bnn.fields import Flags, check
from baselines_bnn.nn.compiled import xla
from baselines_bnn.nn.convolution import Convolutions
from baselines_bnn.nn.layers import ACTIVATIONS, INITIALIZERS, Network, Trunk, ddpg_names

_ERROR_RATE = 0.01  # the newest minibatch's weight in the running error


class Critic:
    """The plain and L2 critics: one pass, no masks, mean squared error.

    obs is [B, n], and action, for a Q function, [B, m]. The penalty is l2 · Σw²/2 over `penalized`.
    """

    alpha_bnn: AlphaBNN | None = None
    prior: Prior | None = None
    mc_samples = 1
    running_error: tf.Variable | None = None  # each rank's own

    def __init__(self, network: Any, penalized: Sequence[tf.Variable]) -> None:
        self.network = network
        self.penalized = list(penalized)
        self.trainable_variables = list(network.trainable.values())
        self._compiled_passes, self._compiled_loss = xla(self.forward), xla(self.training_loss)

    @property
    def option(self) -> Option:
        """What it was built from; None for a critic with one pass."""
        return self.alpha_bnn

    @property
    def running_variables(self) -> list[tf.Variable]:
        """What a gradient step changes besides the weights."""
        return [] if self.running_error is None else [self.running_error]

    @property
    def risk(self) -> float:
        return self.option.risk if self.option else 0.0

    def draw_masks(self, rng: np.random.Generator, sets: int | None = None) -> Masks:
        """One set of K masks, or a stack of `sets`."""
        return Masks()

    def given_masks(self, keep: Sequence[np.ndarray]) -> Masks:
        """Masks from one [K, H] array of 0 and 1 per masked layer."""
        return Masks()

    def passes(self, obs: tf.Tensor, masks: Masks, action: tf.Tensor | None = None) -> tf.Tensor:
        """[K, B] predictions, one row per mask."""
        # The dense form, because the caller's tape cannot differentiate through the choice of forms.
        return self._compiled_passes(_float32(obs), Masks(masks.keep), _float32(action))

    def mean(self, obs: tf.Tensor, masks: Masks, action: tf.Tensor | None = None) -> tf.Tensor:
        """[B], the posterior mean."""
        return tf.reduce_mean(self.passes(obs, masks, action), axis=0)

    def loss(
        self, obs: tf.Tensor, targets: tf.Tensor, masks: Masks, action: tf.Tensor | None = None, l2: float = 0.0
    ) -> tf.Tensor:
        """The loss of one minibatch: the data term plus the penalty. targets: [B]."""
        return self._with_penalty(
            self._compiled_loss(_float32(obs), _float32(targets), Masks(masks.keep), _float32(action)), l2
        )

    # The methods below are traced into a caller's XLA computation.

    def forward(self, obs: tf.Tensor, masks: Masks, action: tf.Tensor | None) -> tf.Tensor:
        passes = self._trained_part(obs, masks, action)
        return passes + self.prior(obs, action) if self.prior else passes

    def _trained_part(self, obs: tf.Tensor, masks: Masks, action: tf.Tensor | None) -> tf.Tensor:
        return tf.transpose(self.network(obs, action))

    def unmasked(self, obs: tf.Tensor, action: tf.Tensor | None) -> tf.Tensor:
        """[B], the value without dropout."""
        return self.network(obs, action)[:, 0]

    def cautious(self, obs: tf.Tensor, masks: Masks, action: tf.Tensor | None) -> tf.Tensor:
        """[K, B] passes whose mean may lean low. Only a critic whose τ follows its error has such a lean."""
        return self.forward(obs, masks, action)

    def training_loss(self, obs: tf.Tensor, targets: tf.Tensor, masks: Masks, action: tf.Tensor | None) -> tf.Tensor:
        return self.data_term(self.forward(obs, masks, action), targets)

    def passes_in_either_form(self, obs: tf.Tensor, masks: Masks, action: tf.Tensor | None) -> tf.Tensor:
        return masks.choose_form(lambda chosen: self.forward(obs, chosen, action))

    def data_term(self, passes: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(squared_errors(passes, targets))

    def loss_of(self, passes: tf.Tensor, targets: tf.Tensor, l2: float | tf.Tensor) -> tf.Tensor:
        return self._with_penalty(self.data_term(passes, targets), l2)

    def _with_penalty(self, loss: tf.Tensor, l2: float | tf.Tensor) -> tf.Tensor:
        if tf.is_tensor(l2) or l2:
            loss += l2 * sum(tf.nn.l2_loss(variable) for variable in self.penalized)
        return loss

    def loss_and_gradients(
        self, obs: tf.Tensor, targets: tf.Tensor, masks: Masks, action: tf.Tensor | None, l2: float | tf.Tensor
    ) -> tuple[tf.Tensor, list[tf.Tensor]]:
        def compute(chosen: Masks) -> tuple[tf.Tensor, list[tf.Tensor]]:
            with tf.GradientTape() as tape:
                loss = self._with_penalty(self.training_loss(obs, targets, chosen, action), l2)
            return loss, tape.gradient(loss, self.trainable_variables, unconnected_gradients="zero")

        return masks.choose_form(compute)

    def rescale(self, old_mean: tf.Tensor, old_std: tf.Tensor, mean: tf.Tensor, std: tf.Tensor) -> None:
        """Keep output · std + mean as it was. Pop-Art: van Hasselt et al. (2016)."""
        for output in (layer.variables for layer in (self.network.output, self.network.centre) if layer):
            output["w"].assign(output["w"] * old_std / std)
            output["b"].assign((output["b"] * old_std + old_mean - mean) / std)
        if self.running_error is not None:
            self.running_error.assign(self.running_error * tf.square(old_std / std))

    def require_rescale(self) -> None:
        """Refuse now if `rescale` would fail later."""

    def draw_picks(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray | None:
        """Which pass stands for each state, or None where their mean does."""
        if self.option and self.option.sample_dropout:
            return rng.integers(self.mc_samples, size=shape, dtype=np.int32)
        return None


class _AlphaCritic(Critic):
    alpha_bnn: AlphaBNN

    def __init__(self, network: Network, penalized: Sequence[tf.Variable], alpha_bnn: AlphaBNN) -> None:
        super().__init__(network, penalized)
        self.alpha_bnn, self.mc_samples = alpha_bnn, alpha_bnn.mc_samples
        self._widths = [layer.width for layer in network.hidden][-1 if alpha_bnn.dropout_layers == "last" else 0 :]
        self._one_product = alpha_bnn.dropout_layers == "last" and not alpha_bnn.layer_norm_after_dropout
        thin = has_thin_form(network, alpha_bnn)
        self._groups = thin_groups(self._widths[0], alpha_bnn.keep_prob, self.mc_samples) if thin else ()

    def draw_masks(self, rng: np.random.Generator, sets: int | None = None) -> Masks:
        leading = (self.mc_samples,) if sets is None else (sets, self.mc_samples)
        keep = [rng.random((*leading, width), np.float32) < self.alpha_bnn.keep_prob for width in self._widths]
        return pack_masks(keep, self._groups)

    def given_masks(self, keep: Sequence[np.ndarray]) -> Masks:
        shapes, expected = [np.shape(layer) for layer in keep], [(self.mc_samples, width) for width in self._widths]
        if shapes != expected:
            raise ValueError(f"Expected masks of shapes {expected}, got {shapes}.")
        return pack_masks(keep, self._groups)

    def _trained_part(self, obs: tf.Tensor, masks: Masks, action: tf.Tensor | None) -> tf.Tensor:
        if masks.dropped is not None:
            return thin_passes(self.network, obs, action, masks, self.alpha_bnn, self._groups)
        if self._one_product:
            return last_layer_passes(self.network, self.network.features(obs, action), masks, self.alpha_bnn)
        return dense_passes(self.network, obs, action, masks, self.alpha_bnn)

    def data_term(self, passes: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        energy = alpha_energy if self.alpha_bnn.energy == "example" else minibatch_energy
        return tf.reduce_sum(
            energy(passes, targets, self.alpha_bnn.alpha, self.alpha_bnn.tau or self.alpha_bnn.relative_tau)
        )


class _UnitFreeCritic(_AlphaCritic):
    """The α-critic whose τ follows its running error, and whose passes are centred on the value.

    Where τ is large beside the error, each target moves only the nearest pass. Rare outcomes then get passes of their
    own, and the passes' mean leans towards them. So a second output, the centre, is fitted by squared error, and
    `forward` moves the passes to it.
    """

    running_error: tf.Variable

    def __init__(self, network: Network, penalized: Sequence[tf.Variable], alpha_bnn: AlphaBNN) -> None:
        network.add_centre()
        super().__init__(network, penalized, alpha_bnn)
        self.running_error = tf.Variable(0.0, trainable=False)

    def _heads(self, obs: tf.Tensor, masks: Masks, action: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor]:
        """The passes as they are fitted [K, B], and the centre [B]. Shared features are computed once."""
        if not self._one_product or self.prior:
            return super().forward(obs, masks, action), self.unmasked(obs, action)
        features = self.network.features(obs, action)
        passes = last_layer_passes(self.network, features, masks, self.alpha_bnn)
        return passes, self.network.centre.linear(features)[:, 0]

    def forward(self, obs: tf.Tensor, masks: Masks, action: tf.Tensor | None) -> tf.Tensor:
        passes, centre = self._heads(obs, masks, action)
        return passes - tf.reduce_mean(passes, axis=0) + centre

    def unmasked(self, obs: tf.Tensor, action: tf.Tensor | None) -> tf.Tensor:
        return self.network.centre.linear(self.network.features(obs, action))[:, 0]

    def cautious(self, obs: tf.Tensor, masks: Masks, action: tf.Tensor | None) -> tf.Tensor:
        """The passes keep their lean where it is downwards."""
        passes, centre = self._heads(obs, masks, action)
        return passes - tf.nn.relu(tf.reduce_mean(passes, axis=0) - centre)

    def training_loss(self, obs: tf.Tensor, targets: tf.Tensor, masks: Masks, action: tf.Tensor | None) -> tf.Tensor:
        """`targets` is [B], or [2, B] if the centre and the passes each have their own."""
        of_centre, of_passes = tf.unstack(targets) if targets.shape.rank == 2 else (targets, targets)
        passes, centre = self._heads(obs, masks, action)
        error = tf.reduce_mean(squared_errors(centre[None], of_centre))
        earlier, latest = tf.identity(self.running_error), tf.stop_gradient(error)
        self.running_error.assign(tf.where(earlier > 0, earlier + _ERROR_RATE * (latest - earlier), latest))
        return error + self.data_term(passes, of_passes)

    def data_term(self, passes: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        """The mean energy times 2/τ, which for a single pass is its squared error."""
        unit = tf.sqrt(tf.stop_gradient(self.running_error) + 1e-30)
        energy = super().data_term((passes - targets) / unit, tf.zeros_like(targets))
        return energy * 2 * unit**2 / self.alpha_bnn.relative_tau / tf.cast(tf.size(targets), tf.float32)


class _BuiltCritic(Critic):
    """A critic on the protocol of protocol.py. The penalty covers all that it trains."""

    def __init__(self, choice: CriticChoice, spec: CriticSpec) -> None:
        network = BuiltNetwork(choice, spec)
        super().__init__(network, list(network.trainable.values()))
        self._choice, self._model, self.mc_samples = choice, network.model, network.mc_samples

    @property
    def option(self) -> Option:
        return self._choice

    def _trained_part(self, obs: tf.Tensor, masks: Masks, action: tf.Tensor | None) -> tf.Tensor:
        return self._model.passes(obs, action)

    def data_term(self, passes: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        if self.network.has("loss"):
            return self._model.loss(passes, targets)
        return tf.reduce_sum(tf.reduce_mean(squared_errors(passes, targets), axis=1))  # each gets the plain gradient

    def rescale(self, old_mean: tf.Tensor, old_std: tf.Tensor, mean: tf.Tensor, std: tf.Tensor) -> None:
        self.require_rescale()
        self._model.rescale(old_std / std, (old_mean - mean) / std)

    def require_rescale(self) -> None:
        if not self.network.has("rescale"):
            raise UsageError(
                f"normalize_returns needs a method rescale(factor, offset) in the critic {self._choice.name}."
            )


def build_value_function(
    input_size: int,
    alpha_bnn: Option = None,
    *,
    hidden_sizes: Sequence[int] = (64, 64),
    activation: str = "relu",
    layer_norm: bool = False,
    initializer: str = "normc",
    trunk: Trunk | Convolutions | None = None,
    rng: np.random.Generator | None = None,
) -> Critic:
    """V(s), as PPO and TRPO use it. The penalty covers every weight and bias."""
    layers = _layers(alpha_bnn, activation, layer_norm, initializer)
    if isinstance(alpha_bnn, CriticChoice):
        return _built(alpha_bnn, input_size, 0, 0, hidden_sizes, trunk, rng, layers)
    network = Network(input_size, 1, hidden_sizes, output_initializer=initializer, trunk=trunk, rng=rng, **layers)
    return _critic(network, list(network.trainable.values()), alpha_bnn, rng)


def build_q_function(
    input_size: int,
    action_size: int,
    alpha_bnn: Option = None,
    *,
    hidden_sizes: Sequence[int] = (64, 64),
    action_layer: int = 1,
    activation: str = "relu",
    layer_norm: bool = False,
    initializer: str = "glorot",
    trunk: Trunk | Convolutions | None = None,
    rng: np.random.Generator | None = None,
) -> Critic:
    """Q(s, a), as DDPG uses it. The action joins at hidden layer `action_layer`; the penalty covers hidden matrices."""
    layers = _layers(alpha_bnn, activation, layer_norm, initializer)
    if isinstance(alpha_bnn, CriticChoice):
        return _built(alpha_bnn, input_size, action_size, action_layer, hidden_sizes, trunk, rng, layers)
    network = Network(
        input_size,
        1,
        hidden_sizes,
        output_initializer="small_uniform",
        trunk=trunk,
        action_size=action_size,
        action_layer=action_layer,
        rng=rng,
        name_of=ddpg_names,
        **layers,
    )
    matrices = [v for v in network.trainable.values() if v.shape.rank > 1 and v is not network.output.variables["w"]]
    return _critic(network, matrices, alpha_bnn, rng)


def _layers(option: Option, activation: str, layer_norm: bool, initializer: str) -> Flags:
    check("activation", activation, list(ACTIVATIONS))
    check("initializer", initializer, list(INITIALIZERS))
    layer_norm = layer_norm or getattr(option, "layer_norm_after_dropout", False)
    return {"activation": activation, "layer_norm": layer_norm, "initializer": initializer}


def _built(
    choice: CriticChoice,
    input_size: int,
    action_size: int,
    action_layer: int,
    hidden_sizes: Sequence[int],
    trunk: Trunk | Convolutions | None,
    rng: np.random.Generator | None,
    layers: Flags,
) -> Critic:
    if trunk:
        raise UsageError(f"The critic {choice.name} makes its own layers: give it value_network='mlp'.")
    rng = rng or np.random.default_rng(np.random.randint(2**31))
    sizes = input_size, action_size, action_layer, tuple(hidden_sizes)
    return _with_prior(_BuiltCritic(choice, CriticSpec(*sizes, **layers, mc_samples=choice.mc_samples, rng=rng)), rng)


def _critic(
    network: Network, penalized: list[tf.Variable], alpha_bnn: AlphaBNN | None, rng: np.random.Generator | None
) -> Critic:
    if alpha_bnn is None:
        return Critic(network, penalized)
    return _with_prior((_AlphaCritic if alpha_bnn.tau else _UnitFreeCritic)(network, penalized, alpha_bnn), rng)


def _with_prior(critic: Critic, rng: np.random.Generator | None) -> Critic:
    if not (critic.option and critic.option.prior_scale):
        return critic
    if critic.alpha_bnn and critic.alpha_bnn.mask_refresh != "never":
        notice("prior_scale has no effect without mask_refresh='never', or an ensemble.")
        return critic
    size, rng = (
        critic.network.input_size + critic.network.action_size,
        rng or np.random.default_rng(np.random.randint(2**31)),
    )
    critic.prior = Prior(size, critic.mc_samples, critic.option.prior_scale, rng)
    return critic


def _float32(values: ArrayLike | None) -> tf.Tensor | None:
    return None if values is None else tf.cast(values, tf.float32)
