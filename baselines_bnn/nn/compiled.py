"""Compiled functions that are cheap to call, and flat views of variables."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf


class Compiled:
    """A tf.function on nests of arrays, traced once per set of shapes and called without tf.function's dispatch.

    That dispatch (binding arguments to a signature, matching trace types) takes longer than most of our graphs run.
    Whatever is not an array, such as a number of steps, is a constant of the trace.
    """

    def __init__(
        self,
        function: Callable[..., object],
        jit_compile: bool = True,
        any_length: bool = False,
    ) -> None:
        """With `any_length`, one trace serves every length of the first array."""
        self._function, self._jit_compile, self._any_length = function, jit_compile, any_length
        self._traces: dict[tuple[object, ...], tf.types.experimental.ConcreteFunction] = {}
        self._device: str | None = None

    def __call__(self, *arguments: object) -> Any:
        leaves = [tf.constant(leaf) if isinstance(leaf, np.ndarray) else leaf for leaf in tf.nest.flatten(arguments)]
        key = [(tuple(leaf.shape), leaf.dtype) if isinstance(leaf, tf.Tensor) else leaf for leaf in leaves]
        if self._any_length:
            key[0] = ((None, *key[0][0][1:]), key[0][1])
        tensors = [leaf for leaf in leaves if isinstance(leaf, tf.Tensor)]
        concrete = self._traces.get(tuple(key)) or self._trace(arguments, tuple(key))
        if self._device is None:
            return concrete._call_flat(tensors, concrete.captured_inputs)
        with tf.device(self._device):
            return concrete(*tensors)

    def _trace(self, structure: object, key: tuple[object, ...]) -> tf.types.experimental.ConcreteFunction:
        def flat_function(*tensors: tf.Tensor) -> object:
            supply = iter(tensors)
            leaves = [next(supply) if isinstance(entry, tuple) else entry for entry in key]
            return self._function(*tf.nest.pack_sequence_as(structure, leaves))

        function = tf.function(flat_function, jit_compile=self._jit_compile, autograph=False)
        specs = [tf.TensorSpec(*entry) for entry in key if isinstance(entry, tuple)]
        self._traces[key] = function.get_concrete_function(*specs)
        if tf.config.get_visible_devices("GPU"):  # left alone, TensorFlow would run it there, away from its variables
            self._device = next((variable.device for variable in self._traces[key].variables), "/CPU:0")
        return self._traces[key]


def xla(function: Callable[..., object]) -> tf.types.experimental.PolymorphicFunction:
    """One XLA computation inside a graph that is being traced."""
    return tf.function(function, jit_compile=True, autograph=False)


def flatten(tensors: Sequence[tf.Tensor]) -> tf.Tensor:
    return tf.concat([tf.reshape(tensor, [-1]) for tensor in tensors], axis=0)


def unflatten(flat: tf.Tensor, like: Sequence[tf.Variable]) -> list[tf.Tensor]:
    pieces = tf.split(flat, [variable.shape.num_elements() for variable in like])
    return [tf.reshape(piece, variable.shape) for piece, variable in zip(pieces, like, strict=True)]


def assign_all(variables: Sequence[tf.Variable], values: Sequence[tf.Tensor]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)


def flat_gradient(tape: tf.GradientTape, target: tf.Tensor, variables: Sequence[tf.Variable]) -> tf.Tensor:
    return flatten(tape.gradient(target, variables, unconnected_gradients="zero"))


def change_detector(variables: Sequence[tf.Variable]) -> Callable[[], bool]:
    """A function that says whether any of these variables has changed since its last call."""
    with tf.device(variables[0].device):
        copies = [tf.Variable(variable, trainable=False) for variable in variables]
    differs = Compiled(lambda: tf.reduce_any([tf.reduce_any(a != b) for a, b in zip(variables, copies, strict=True)]))
    update = Compiled(partial(assign_all, copies, variables), jit_compile=False)
    return lambda: bool(differs().numpy()) and update() is None


class FlatView:
    """Some variables read and written as one NumPy vector."""

    def __init__(self, variables: Sequence[tf.Variable]) -> None:
        self.variables = list(variables)
        self.size = sum(variable.shape.num_elements() for variable in self.variables)

        self._assign = Compiled(
            lambda flat: assign_all(self.variables, unflatten(flat, self.variables)), jit_compile=False
        )
        self._read = Compiled(lambda: [tf.identity(variable) for variable in self.variables], jit_compile=False)

    def arrays(self) -> list[np.ndarray]:
        """The variables' values, in one call to TensorFlow."""
        return [value.numpy() for value in self._read()]

    def get(self) -> np.ndarray:
        return np.concatenate([array.ravel() for array in self.arrays()])

    def set(self, flat: np.ndarray) -> None:
        self._assign(np.asarray(flat, np.float32))
