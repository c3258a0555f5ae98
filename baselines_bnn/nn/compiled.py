"""Compiled loops over gradient steps, on one rank or many, and flat views of variables."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf


class Compiled:
    """A tf.function on nests of arrays, traced once per set of shapes and called without tf.function's dispatch.

    That dispatch (binding arguments to a signature, matching trace types) takes longer than most of our graphs run.
    Whatever is not an array, such as a number of steps, is a constant of the trace.
    """

    def __init__(self, function: Callable[..., Any], jit_compile: bool = True, any_length: bool = False) -> None:
        """any_length: one trace serves every length of the first array."""
        self._function, self._jit_compile, self._any_length = function, jit_compile, any_length
        self._traces: dict[tuple[Any, ...], Any] = {}
        self._device: str | None = None

    def __call__(self, *arguments: Any) -> Any:
        leaves = [tf.constant(leaf) if isinstance(leaf, np.ndarray) else leaf for leaf in tf.nest.flatten(arguments)]
        key = [(tuple(leaf.shape), leaf.dtype) if isinstance(leaf, tf.Tensor) else leaf for leaf in leaves]
        if self._any_length:
            key[0] = ((None, *key[0][0][1:]), key[0][1])
        concrete = self._traces.get(tuple(key)) or self._trace(arguments, tuple(key))
        tensors = [leaf for leaf in leaves if isinstance(leaf, tf.Tensor)]
        if self._device is None:
            return concrete._call_flat(tensors, concrete.captured_inputs)
        with tf.device(self._device):
            return concrete(*tensors)

    def _trace(self, structure: Any, key: tuple[Any, ...]) -> Any:
        def flat_function(*tensors: tf.Tensor) -> Any:
            supply = iter(tensors)
            leaves = [next(supply) if isinstance(entry, tuple) else entry for entry in key]
            return self._function(*tf.nest.pack_sequence_as(structure, leaves))

        function = tf.function(flat_function, jit_compile=self._jit_compile, autograph=False)
        self._traces[key] = function.get_concrete_function(*(tf.TensorSpec(*e) for e in key if isinstance(e, tuple)))
        if tf.config.get_visible_devices("GPU"):  # left alone, TensorFlow would run it there, away from its variables
            self._device = next((variable.device for variable in self._traces[key].variables), "/CPU:0")
        return self._traces[key]


def xla(function: Callable[..., Any]) -> Any:
    """One XLA computation inside a graph that is being traced."""
    return tf.function(function, jit_compile=True, autograph=False)


def flatten(tensors: Sequence[tf.Tensor]) -> tf.Tensor:
    return tf.concat([tf.reshape(tensor, [-1]) for tensor in tensors], axis=0)


def unflatten(flat: tf.Tensor, like: Sequence[tf.Variable]) -> list[tf.Tensor]:
    pieces = tf.split(flat, [variable.shape.num_elements() for variable in like])
    return [tf.reshape(piece, variable.shape) for piece, variable in zip(pieces, like, strict=True)]


def flat_gradient(tape: tf.GradientTape, target: tf.Tensor, variables: Sequence[tf.Variable]) -> tf.Tensor:
    return flatten(tape.gradient(target, variables, unconnected_gradients="zero"))


class FlatView:
    """Some variables read and written as one NumPy vector."""

    def __init__(self, variables: Sequence[tf.Variable]) -> None:
        self.variables = list(variables)
        self.size = sum(variable.shape.num_elements() for variable in self.variables)

        def assign(flat: tf.Tensor) -> None:
            for variable, value in zip(self.variables, unflatten(flat, self.variables), strict=True):
                variable.assign(value)

        self._assign = Compiled(assign, jit_compile=False)
        self._read = Compiled(lambda: [tf.identity(variable) for variable in self.variables], jit_compile=False)

    def arrays(self) -> list[np.ndarray]:
        """The variables' values, in one call to TensorFlow."""
        return [value.numpy() for value in self._read()]

    def get(self) -> np.ndarray:
        return np.concatenate([array.ravel() for array in self.arrays()])

    def set(self, flat: np.ndarray) -> None:
        self._assign(np.asarray(flat, np.float32))


class Stage(NamedTuple):
    """A part of a gradient step that ends in an average over ranks."""

    measure: Callable[[Any, tf.Tensor], tuple[tf.Tensor, tf.Tensor]]  # (inputs, step) -> this rank's vector, metrics
    allmean: Callable[[np.ndarray], np.ndarray]  # the mean of the ranks' vectors; one rank skips it
    apply: Callable[[Any, tf.Tensor], None]  # (inputs, that mean)
    size: int  # of the vector
    metrics: int = 0  # their number


class StepLoop:
    """Runs many gradient steps in one call to TensorFlow.

    On one rank the whole loop is one XLA computation. On several, XLA cannot call MPI, so a graph loop alternates
    between an Allreduce and an XLA computation that applies the last average and measures the next vector.
    """

    def __init__(self, stages: Sequence[Stage], ranks: int) -> None:
        self._stages = stages
        self._run = Compiled(self._alone) if ranks == 1 else Compiled(self._together, jit_compile=False)

    def __call__(self, steps: int, inputs: Any) -> np.ndarray:
        """[steps, metrics] of the last stage, averaged over ranks."""
        if not steps:
            return np.zeros((0, self._stages[-1].metrics), np.float32)
        return self._run(steps, inputs).numpy()

    def _alone(self, steps: int, inputs: Any) -> tf.Tensor:
        def body(step: tf.Tensor, history: tf.TensorArray) -> Any:
            for stage in self._stages:
                vector, metrics = stage.measure(inputs, step)
                stage.apply(inputs, vector)
            return step + 1, history.write(step, metrics)

        history = tf.TensorArray(tf.float32, steps, element_shape=[self._stages[-1].metrics])
        return tf.while_loop(lambda step, _: step < steps, body, (0, history))[1].stack()

    def _together(self, steps: int, inputs: Any) -> tf.Tensor:
        stages, last = self._stages, self._stages[-1]

        def advance(index: int) -> Any:
            before, stage = stages[index - 1], stages[index]

            def apply_and_measure(step: tf.Tensor, mean: tf.Tensor) -> tf.Tensor:
                def apply() -> None:
                    before.apply(inputs, mean[: before.size])

                if index:
                    apply()
                else:
                    tf.cond(step > 0, apply, lambda: None)
                return tf.concat(stage.measure(inputs, step), axis=0)

            return xla(apply_and_measure)

        advances = [advance(index) for index in range(len(stages))]

        def body(step: tf.Tensor, mean: tf.Tensor, history: tf.TensorArray) -> Any:
            for stage, apply_and_measure in zip(stages, advances, strict=True):
                local = apply_and_measure(step, mean)
                mean = tf.numpy_function(stage.allmean, [local], tf.float32)
                mean.set_shape([stage.size + stage.metrics])
            return step + 1, mean, history.write(step, mean[last.size :])

        start = (0, tf.zeros(last.size + last.metrics), tf.TensorArray(tf.float32, steps))
        _, mean, history = tf.while_loop(lambda step, *_: step < steps, body, start, parallel_iterations=1)
        xla(lambda vector: last.apply(inputs, vector))(mean[: last.size])
        return history.stack()
