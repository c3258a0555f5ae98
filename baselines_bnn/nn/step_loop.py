"""Many gradient steps in one call to TensorFlow, on one rank or many."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np
import tensorflow as tf

from baselines_bnn.nn.compiled import Compiled, assign_all, xla
from baselines_bnn.system.mpi import Comm
from baselines_bnn.system.pooling import Pool

Inputs = TypeVar("Inputs")  # a nest of arrays and constants
Measure = Callable[[Any, tf.Tensor], Sequence[tf.Tensor]]  # from the inputs and the step's number to float32 vectors
AllMean = Callable[[Measure], Sequence[tf.Tensor]]  # measures on every rank, and gives each vector's mean over them


class StepLoop(Generic[Inputs]):
    """Repeats `step(inputs, allmean)`, which measures, averages, applies, and returns a vector of metrics.

    On one rank the whole loop is one XLA computation. XLA cannot call MPI, so on several ranks a graph loop alternates
    between XLA and an Allreduce; `step` should then wrap what it applies in `xla`.

    Where ranks outnumber cores, every Allreduce would cost each of them a switch of context and a cold cache. So they
    form one team per core, whose first rank measures for all its members, and sends them `variables` at the end.
    """

    rate_factor = 1.0  # by which `step` should multiply Adam's learning rates

    def __init__(
        self, step: Callable[[Inputs, AllMean], tf.Tensor], variables: Sequence[tf.Variable], comm: Comm
    ) -> None:
        """`variables` lists all that `step` changes."""
        self._step, self._variables, self._pool = step, list(variables), Pool(comm)
        self._on_one_core = self._pool.members == comm.size
        self._run = Compiled(self._loop, jit_compile=self._on_one_core)
        self._read = Compiled(lambda: [tf.identity(v) for v in self._variables], jit_compile=False)
        self._assign = Compiled(partial(assign_all, self._variables), jit_compile=False)

    def __call__(self, steps: int, inputs: Inputs) -> np.ndarray:
        """The metrics of each step, [steps, metrics]."""
        team = self._pool.team
        if team is None:
            return self._run(steps, inputs).numpy()
        everyones = team.gather([leaf.numpy() if tf.is_tensor(leaf) else leaf for leaf in tf.nest.flatten(inputs)])

        def for_everyone() -> tuple[np.ndarray, list[np.ndarray]]:
            leaves = zip(*everyones, strict=True)
            stacked = [np.stack(each) if isinstance(each[0], np.ndarray) else each[0] for each in leaves]
            history = self._run(steps, tf.nest.pack_sequence_as(inputs, stacked))
            return history.numpy(), [np.asarray(value) for value in self._read()]

        history, values = self._pool.run(for_everyone)
        self._assign(values)
        return history

    def _loop(self, steps: int, inputs: Inputs) -> tf.Tensor:
        own = inputs if self._pool.team is None else _member(inputs, 0)

        def one(index: tf.Tensor) -> tf.Tensor:
            return self._step(own, partial(self._allmean, inputs, index))

        return tf.map_fn(one, tf.range(steps), fn_output_signature=tf.float32, parallel_iterations=1)

    def _allmean(self, inputs: Inputs, index: tf.Tensor, measure: Measure) -> Sequence[tf.Tensor]:
        pool, sizes = self._pool, list[int]()
        if pool.ranks == 1:
            return measure(inputs, index)

        def joined(own: Inputs, index: tf.Tensor) -> tf.Tensor:
            vectors = measure(own, index)
            sizes[:] = [vector.shape[0] for vector in vectors]
            return tf.concat(vectors, axis=0)

        def of_the_team(index: tf.Tensor) -> tf.Tensor:
            members = tf.function(lambda member: joined(_member(inputs, member), index), autograph=False)
            of_member = members.get_concrete_function(tf.TensorSpec([], tf.int32))
            total = tf.foldl(
                lambda total, member: total + of_member(member), tf.range(pool.members), tf.zeros(sum(sizes))
            )
            return total / pool.members

        mean = xla(lambda index: joined(inputs, index) if pool.team is None else of_the_team(index))(index)
        if not self._on_one_core:
            mean = tf.numpy_function(pool.mean, [mean], tf.float32)
            mean.set_shape([sum(sizes)])
        return tf.split(mean, sizes)


def _member(stacked: Inputs, index: int | tf.Tensor) -> Inputs:
    return tf.nest.map_structure(lambda leaf: tf.gather(leaf, index) if tf.is_tensor(leaf) else leaf, stacked)
