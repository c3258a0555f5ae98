"""The networks that actors and critics are made of."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from baselines_bnn.errors import UsageError
from baselines_bnn.nn.compiled import Compiled
from baselines_bnn.nn.convolution import Convolutions
from baselines_bnn.nn.numpy_network import LAYER_NORM_EPSILON, LEAK, Arrays, NumpyNetwork, Standardizer
from baselines_bnn.storage.user_code import Builder


class Activation(NamedTuple):
    forward: Callable[[tf.Tensor], tf.Tensor]
    backward: Callable[[tf.Tensor, tf.Tensor], tf.Tensor]  # (output, its gradient) -> the input's gradient


ACTIVATIONS = {
    "relu": Activation(tf.nn.relu, lambda y, g: tf.where(y > 0, g, 0.0)),
    "tanh": Activation(tf.tanh, lambda y, g: g * (1 - y * y)),
    "leaky_relu": Activation(lambda x: tf.nn.leaky_relu(x, LEAK), lambda y, g: tf.where(y > 0, g, LEAK * g)),
}


def normc(rng: np.random.Generator, shape: tuple[int, int], scale: float) -> np.ndarray:
    """Gaussian weights, with each output unit's rescaled to norm `scale`."""
    weights = rng.standard_normal(shape)
    return scale * weights / np.linalg.norm(weights, axis=0)


def orthogonal(rng: np.random.Generator, shape: tuple[int, int], scale: float) -> np.ndarray:
    left, _, right = np.linalg.svd(rng.standard_normal(shape), full_matrices=False)
    return scale * (left if left.shape == shape else right)


def glorot(rng: np.random.Generator, shape: tuple[int, int], scale: float) -> np.ndarray:
    return scale * np.sqrt(6 / sum(shape)) * rng.uniform(-1, 1, shape)


def small_uniform(rng: np.random.Generator, shape: tuple[int, int], scale: float) -> np.ndarray:
    return scale * rng.uniform(-3e-3, 3e-3, shape)


# Name -> the draw, and its scale in hidden layers.
INITIALIZERS = {
    "normc": (normc, 1.0),
    "orthogonal": (orthogonal, 2**0.5),
    "glorot": (glorot, 1.0),
    "small_uniform": (small_uniform, 1.0),
}


_NAMES = {"w": "kernel", "b": "bias", "gain": "LayerNorm/gamma", "shift": "LayerNorm/beta"}  # as in baselines


class Dense:
    """x · w + b, then an optional layer norm, then an optional activation. A kernel [K, n, H] makes K such layers."""

    def __init__(
        self, kernel: np.ndarray, activation: str | None = None, layer_norm: bool = False, name: str = "dense"
    ) -> None:
        self.width = kernel.shape[-1]
        self.activation = activation
        self.layer_norm = layer_norm
        row = (len(kernel), 1, self.width) if kernel.ndim == 3 else (self.width,)
        initial = {"w": kernel, "b": np.zeros(row)}
        if layer_norm:
            initial |= {"gain": np.ones(row), "shift": np.zeros(row)}
        self.variables = {
            key: tf.Variable(np.float32(value), name=f"{name}/{_NAMES[key]}") for key, value in initial.items()
        }

    def linear(self, inputs: tf.Tensor, joined: tf.Tensor | None = None) -> tf.Tensor:
        """inputs: [B, n] or [K, B, n]. joined: [B, m] further inputs, the same in every pass."""
        kernel, offset = self.variables["w"], self.variables["b"]
        size = inputs.shape[-1]
        if joined is not None:
            kernel, offset = kernel[:size], joined @ kernel[size:] + offset
        if inputs.shape.rank == 2:
            return inputs @ kernel + offset
        return tf.reshape(tf.reshape(inputs, [-1, size]) @ kernel, [inputs.shape[0], -1, self.width]) + offset

    def stacked_linear(self, inputs: tf.Tensor, joined: tf.Tensor | None = None) -> tf.Tensor:
        """[K, B, H] from K kernels, on inputs as `linear` takes them."""
        kernel, offset = self.variables["w"], self.variables["b"]
        size = inputs.shape[-1]
        if joined is not None:
            kernel, offset = kernel[:, :size], joined @ kernel[:, size:] + offset
        return inputs @ kernel + offset

    def activate(self, x: tf.Tensor) -> tf.Tensor:
        if self.layer_norm:
            centred = x - tf.reduce_mean(x, axis=-1, keepdims=True)
            variance = tf.reduce_mean(tf.square(centred), axis=-1, keepdims=True)
            x = centred * tf.math.rsqrt(variance + LAYER_NORM_EPSILON) * self.variables["gain"]
            x += self.variables["shift"]
        return ACTIVATIONS[self.activation].forward(x) if self.activation else x


class ConvolvedDense(Dense):
    """A first layer on images: convolutions, and a dense layer on their features."""

    def __init__(
        self, convolutions: Convolutions, draw: Callable[[tuple[int, int]], np.ndarray], width: int, *layer: Any
    ) -> None:
        shapes, features = convolutions.shapes()
        super().__init__(draw((features, width)), *layer)
        self.convolutions = convolutions
        for index, shape in enumerate(shapes):
            own = Dense(draw(shape), name=f"c{index + 1}").variables
            self.variables |= {f"conv{index}{key}": variable for key, variable in own.items()}

    def linear(self, inputs: tf.Tensor, joined: tf.Tensor | None = None) -> tf.Tensor:
        weights = {f"{name}0": variable for name, variable in self.variables.items()}
        return super().linear(self.convolutions(tf, weights, tf.cast(inputs, tf.float32)))


class Trunk:
    """A user's Keras model or tf.Module in the place of a first hidden layer."""

    def __init__(self, build: Builder, input_shape: tuple[int, ...]) -> None:
        self._build, self.input_shape = build, input_shape
        self.module = build(input_shape)
        self._copies: dict[str, tuple[Trunk, Compiled]] = {}
        self.width = int(np.prod(self.module(tf.zeros([1, *input_shape])).shape[1:]))
        # A Keras 3 variable wraps the tf.Variable in `value`; on a tf.Variable, `value` is a method.
        own = [v if isinstance(v, tf.Variable) else v.value for v in self.module.variables]
        self.variables = {f"trunk{index}_": variable for index, variable in enumerate(own)}
        trainable = {id(v if isinstance(v, tf.Variable) else v.value) for v in self.module.trainable_variables}
        self.frozen = {name for name, variable in self.variables.items() if id(variable) not in trainable}

    def on_arrays(self, weights: Arrays, role: str) -> Callable[[np.ndarray], np.ndarray]:
        """The trunk with other weights, as a function on arrays. Each role, such as "perturbed", has one copy."""
        if role not in self._copies:
            copy = Trunk(self._build, self.input_shape)
            if {id(v) for v in copy.variables.values()} & {id(v) for v in self.variables.values()}:
                raise UsageError(
                    "The network builder must make a new model on each call, but two calls shared variables."
                )
            self._copies[role] = copy, Compiled(copy.linear, jit_compile=False, any_length=True)
        copy, features = self._copies[role]
        for name, variable in copy.variables.items():
            variable.assign(weights[f"{name}0"])
        return lambda x: features(x).numpy()

    def linear(self, inputs: tf.Tensor, joined: tf.Tensor | None = None) -> tf.Tensor:
        if joined is not None:
            inputs = tf.concat([inputs, joined], axis=-1)
        return tf.reshape(self.module(tf.reshape(inputs, [-1, *self.input_shape])), [-1, self.width])

    def activate(self, x: tf.Tensor) -> tf.Tensor:
        return x


class Weights:
    """Variables by the names under which they are saved."""

    variables: dict[str, tf.Variable]
    trainable: dict[str, tf.Variable]

    def get_state(self) -> Arrays:
        return {name: variable.numpy() for name, variable in self.variables.items()}

    def set_state(self, state: Arrays) -> None:
        if len(state.keys() - {"logstd"}) > len(self.variables):
            raise ValueError("it has more variables than this network")
        for name, variable in self.variables.items():
            variable.assign(state[name])


LayerNames = Callable[..., str]  # from a layer's number, and whether it is the output layer, to its name


def ppo_names(index: int, is_output: bool = False) -> str:
    return "final" if is_output else f"fc{index + 1}"


def ddpg_names(index: int, is_output: bool = False) -> str:
    return "output" if is_output else f"mlp_fc{index}"


def require_action_layer(action_layer: int, layers: int) -> None:
    if action_layer >= layers:
        raise UsageError(f"action_layer must be below the {layers} hidden layers, not {action_layer}.")


class Network(Weights):
    """Hidden layers and a linear output. A Q network takes the action as a further input of one hidden layer."""

    def __init__(
        self,
        input_size: int,
        output_size: int,
        hidden_sizes: Sequence[int],
        *,
        activation: str,
        layer_norm: bool,
        initializer: str,
        output_initializer: str,
        output_scale: float = 1.0,
        trunk: Trunk | Convolutions | None = None,
        action_size: int = 0,
        action_layer: int = 0,
        rng: np.random.Generator | None = None,
        name_of: LayerNames = ppo_names,
    ) -> None:
        # As in baselines, NumPy's global seed decides the initial weights.
        rng = rng or np.random.default_rng(np.random.randint(2**31))
        self.input_size, self.action_size, self.action_layer = input_size, action_size, action_layer
        self.convolutions = trunk if isinstance(trunk, Convolutions) else None
        trunk = None if isinstance(trunk, Convolutions) else trunk
        self.trunk, self.activation = trunk, activation
        self.centre: Dense | None = None
        self.hidden: list[Dense | Trunk] = [trunk] if trunk else []
        draw, scale = INITIALIZERS[initializer]
        for width in hidden_sizes:
            fan_in = self.hidden[-1].width if self.hidden else input_size
            fan_in += action_size if len(self.hidden) == action_layer else 0
            layer = activation, layer_norm, name_of(len(self.hidden))
            if self.convolutions and not self.hidden:
                self.hidden.append(ConvolvedDense(self.convolutions, partial(draw, rng, scale=scale), width, *layer))
            else:
                self.hidden.append(Dense(draw(rng, (fan_in, width), scale), *layer))
        require_action_layer(action_layer, len(self.hidden))
        draw, _ = INITIALIZERS[output_initializer]
        self.output = Dense(
            draw(rng, (self.hidden[-1].width, output_size), output_scale), name=name_of(len(self.hidden), True)
        )

        layers = [*self.hidden, self.output]
        self.variables = {f"{name}{i}": v for i, layer in enumerate(layers) for name, v in layer.variables.items()}
        frozen = {f"{name}0" for name in trunk.frozen} if trunk else set()
        self.trainable = {name: variable for name, variable in self.variables.items() if name not in frozen}

    def __call__(self, inputs: tf.Tensor, action: tf.Tensor | None = None) -> tf.Tensor:
        """[B, outputs] without dropout."""
        return self.output.linear(self.features(inputs, action))

    def features(self, inputs: tf.Tensor, action: tf.Tensor | None) -> tf.Tensor:
        for index, layer in enumerate(self.hidden):
            inputs = layer.activate(layer.linear(inputs, self.joined_at(index, action)))
        return inputs

    def add_centre(self) -> None:
        """A second linear output on the same features, which starts equal to the first."""
        self.centre = Dense(self.output.variables["w"].numpy(), name="centre")
        own = {f"centre_{name}": variable for name, variable in self.centre.variables.items()}
        self.variables, self.trainable = self.variables | own, self.trainable | own

    def joined_at(self, index: int, action: tf.Tensor | None) -> tf.Tensor | None:
        return action if index == self.action_layer else None

    def on_arrays(self, weights: Arrays, standardizer: Standardizer | None, role: str = "actor") -> NumpyNetwork:
        """This network with those weights, in NumPy."""
        trunk = self.trunk.on_arrays(weights, role) if self.trunk else self.convolutions
        return NumpyNetwork(weights, self.activation, standardizer, trunk)
