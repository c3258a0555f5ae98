"""Many gradient steps in one call to TensorFlow, on one rank or many."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from baselines_bnn.nn.compiled import Compiled, xla
from baselines_bnn.system import mpi


class Stage(NamedTuple):
    """A part of a gradient step that ends in an average over ranks."""

    measure: Callable[[Any, tf.Tensor], tuple[tf.Tensor, tf.Tensor]]  # (inputs, step) -> this rank's vector, metrics
    allmean: Callable[[np.ndarray, Any], np.ndarray]  # (vector, communicator) -> the ranks' mean; one rank skips it
    apply: Callable[[Any, tf.Tensor], None]  # (inputs, that mean)
    size: int  # of the vector
    metrics: int = 0  # their number


class StepLoop:
    """On one rank the whole loop is one XLA computation. On several, XLA cannot call MPI, so a graph loop alternates
    between an Allreduce and an XLA computation that applies the last average and measures the next vector.

    Where ranks outnumber cores, every meeting would cost each of them a switch of context and a cold cache. There one
    rank per core is sent its team's inputs, measures each member's vector, and sends back `variables` at the end.
    """

    def __init__(self, stages: Sequence[Stage], variables: Sequence[tf.Variable], comm: Any) -> None:
        """variables: all that the stages change."""
        self._team, self._comm = mpi.teams(comm)
        self._stages, self._variables = stages, list(variables)
        if self._team is not None and self._comm is not None:
            self._stages = [stage._replace(measure=self._for_team(stage, comm.size)) for stage in stages]
        if self._comm is not None:
            several = self._comm.size > 1
            self._run = Compiled(self._together if several else self._alone, jit_compile=not several, alone=True)
        self._read = Compiled(lambda: [tf.identity(v) for v in self._variables], jit_compile=False, writes=False)
        self._assign = Compiled(self._assign_all, jit_compile=False)

    def __call__(self, steps: int, inputs: Any) -> np.ndarray:
        """[steps, metrics] of the last stage, averaged over ranks."""
        if not steps:
            return np.zeros((0, self._stages[-1].metrics), np.float32)
        if self._team is None:
            return self._run(steps, inputs).numpy()
        own = [leaf.numpy() if isinstance(leaf, tf.Tensor) else leaf for leaf in tf.nest.flatten(inputs)]
        everyones = self._team.gather(own)
        if self._comm is None:
            history, values = self._team.bcast(None)
            self._assign(values)
            return history
        stacked = [
            np.stack(each) if isinstance(each[0], np.ndarray) else each[0] for each in zip(*everyones, strict=True)
        ]
        history = self._run(steps, tf.nest.pack_sequence_as(inputs, stacked)).numpy()
        self._team.bcast((history, [np.asarray(value) for value in self._read()]))
        return history

    def _assign_all(self, values: list[tf.Tensor]) -> None:
        for variable, value in zip(self._variables, values, strict=True):
            variable.assign(value)

    def _for_team(self, stage: Stage, ranks: int) -> Any:
        """`measure` on stacked inputs, weighted so that the mean over the teams is the mean over all ranks."""

        def measure(stacked: Any, step: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            def add(member: tf.Tensor, vector: tf.Tensor, metrics: tf.Tensor) -> Any:
                more = stage.measure(_member(stacked, member), step)
                return member + 1, vector + more[0], metrics + more[1]

            start = 0, tf.zeros(stage.size), tf.zeros(stage.metrics)
            _, vector, metrics = tf.while_loop(lambda member, *_: member < self._team.size, add, start)
            return vector * (self._comm.size / ranks), metrics * (self._comm.size / ranks)

        return measure

    def _apply(self, stage: Stage, inputs: Any, mean: tf.Tensor) -> None:
        stage.apply(inputs if self._team is None else _member(inputs, 0), mean)

    def _alone(self, steps: int, inputs: Any) -> tf.Tensor:
        def body(step: tf.Tensor, history: tf.TensorArray) -> Any:
            for stage in self._stages:
                vector, metrics = stage.measure(inputs, step)
                self._apply(stage, inputs, vector)
            return step + 1, history.write(step, metrics)

        history = tf.TensorArray(tf.float32, steps, element_shape=[self._stages[-1].metrics])
        return tf.while_loop(lambda step, _: step < steps, body, (0, history))[1].stack()

    def _together(self, steps: int, inputs: Any) -> tf.Tensor:
        stages, last = self._stages, self._stages[-1]

        def advance(index: int) -> Any:
            before, stage = stages[index - 1], stages[index]

            def apply_and_measure(step: tf.Tensor, mean: tf.Tensor) -> tf.Tensor:
                def apply() -> None:
                    self._apply(before, inputs, mean[: before.size])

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
                mean = tf.numpy_function(
                    lambda vector, stage=stage: stage.allmean(vector, self._comm), [local], tf.float32
                )
                mean.set_shape([stage.size + stage.metrics])
            return step + 1, mean, history.write(step, mean[last.size :])

        start = (0, tf.zeros(last.size + last.metrics), tf.TensorArray(tf.float32, steps))
        _, mean, history = tf.while_loop(lambda step, *_: step < steps, body, start, parallel_iterations=1)
        xla(lambda vector: self._apply(last, inputs, vector))(mean[: last.size])
        return history.stack()


def _member(stacked: Any, index: Any) -> Any:
    return tf.nest.map_structure(lambda leaf: tf.gather(leaf, index) if tf.is_tensor(leaf) else leaf, stacked)
