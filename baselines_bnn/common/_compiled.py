"""Compiled loops over gradient steps, on one rank or many, and flat views of variables."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from baselines_bnn.common import _mpi


def xla(function: Callable[..., Any]) -> Any:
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

        self._assign = tf.function(assign, autograph=False)

    def get(self) -> np.ndarray:
        return np.concatenate([variable.numpy().ravel() for variable in self.variables])

    def set(self, flat: np.ndarray) -> None:
        self._assign(np.asarray(flat, np.float32))


class Stage(NamedTuple):
    """A part of a gradient step that ends in an average over ranks."""

    measure: Callable[[Any, tf.Tensor], tuple[tf.Tensor, tf.Tensor]]  # (inputs, step) -> this rank's vector, metrics
    apply: Callable[[Any, tf.Tensor], None]  # (inputs, the mean of the ranks' vectors)
    size: int  # of the vector
    metrics: int = 0  # their number


class StepLoop:
    """Runs many gradient steps in one call to TensorFlow.

    On one rank the whole loop is one XLA computation. On several, XLA cannot call MPI, so a graph loop alternates
    between an Allreduce and an XLA computation that applies the last average and measures the next vector.
    """

    def __init__(self, stages: Sequence[Stage], comm: Any) -> None:
        self._stages, self._comm = stages, comm
        self._run = xla(self._alone) if comm.size == 1 else tf.function(self._together, autograph=False)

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
                mean = tf.numpy_function(lambda vector: _mpi.average(self._comm, vector), [local], tf.float32)
                mean.set_shape([stage.size + stage.metrics])
            return step + 1, mean, history.write(step, mean[last.size :])

        start = (0, tf.zeros(last.size + last.metrics), tf.TensorArray(tf.float32, steps))
        _, mean, history = tf.while_loop(lambda step, *_: step < steps, body, start, parallel_iterations=1)
        xla(lambda vector: last.apply(inputs, vector))(mean[: last.size])
        return history.stack()
