"""Local SGD: gradient steps that the ranks take apart, and one average of the results."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import tensorflow as tf

from baselines_bnn.nn.compiled import Compiled, assign_all, flatten, unflatten
from baselines_bnn.nn.step_loop import AllMean, Inputs, StepLoop
from baselines_bnn.system import mpi
from baselines_bnn.system.mpi import Comm

_MOST_RANKS_MADE_UP_FOR = 8  # larger steps would carry the ranks far apart between two means


class LocalLoop(StepLoop[Inputs]):
    """Each rank runs the loop as if it were alone, and then all take the mean of their variables (Stich, 2019).

    To leave XLA for an Allreduce costs about as much as a small network's gradient step, so a mean after every step
    leaves further ranks nothing to gain.
    """

    def __init__(
        self, step: Callable[[Inputs, AllMean], tf.Tensor], variables: Sequence[tf.Variable], comm: Comm
    ) -> None:
        super().__init__(step, variables, mpi.alone())
        by_type = ([one for one in variables if one.dtype == dtype] for dtype in (tf.float32, tf.float64))
        groups = list(filter(None, by_type))  # the integers count steps, and are equal on all ranks
        self._comm = comm
        # Adam divides by the noise of one rank's gradient, which is √R times that of the mean over R ranks.
        self.rate_factor = min(comm.size, _MOST_RANKS_MADE_UP_FOR) ** 0.5
        self._get_flat = Compiled(lambda: list(map(flatten, groups)))
        self._set_flat = Compiled(partial(_assign_groups, groups))

    def __call__(self, steps: int, inputs: Inputs) -> np.ndarray:
        history = super().__call__(steps, inputs)
        self._set_flat([mpi.average(self._comm, np.asarray(flat)) for flat in self._get_flat()])
        return mpi.average(self._comm, history)


def step_loop(
    step: Callable[[Inputs, AllMean], tf.Tensor], variables: Sequence[tf.Variable], comm: Comm, local_sgd: bool
) -> StepLoop[Inputs]:
    return (LocalLoop if local_sgd and comm.size > 1 else StepLoop)(step, variables, comm)


def _assign_groups(groups: Sequence[Sequence[tf.Variable]], flats: Sequence[tf.Tensor]) -> None:
    for variables, flat in zip(groups, flats, strict=True):
        assign_all(variables, unflatten(flat, variables))
