"""Adam on one flat vector, with gradients averaged over ranks."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from baselines_bnn.learners.overrides import refuse_replaced
from baselines_bnn.nn.compiled import Compiled, FlatView, unflatten
from baselines_bnn.system import mpi
from baselines_bnn.system.mpi import Comm


class MpiAdam:
    def __init__(
        self,
        var_list: Sequence[tf.Variable],
        *,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-08,
        scale_grad_by_procs: bool = True,
        comm: Comm | None = None,
    ) -> None:
        self.var_list = list(var_list)
        self.beta1, self.beta2, self.epsilon = beta1, beta2, epsilon
        self.scale_grad_by_procs = scale_grad_by_procs
        self.comm = mpi.or_world(comm)
        self.flat = FlatView(self.var_list)
        with tf.device(next((variable.device for variable in self.var_list), None)):
            self.m, self.v = (tf.Variable(np.zeros(self.flat.size, np.float32)) for _ in range(2))
            self.t = tf.Variable(0, dtype=tf.int64)
        # The constants are arguments, so that changing one traces the step again.
        self._compiled_apply = Compiled(lambda gradient, stepsize, *constants: self.apply(gradient, stepsize))

    @property
    def variables(self) -> list[tf.Variable]:
        """All that a step changes."""
        return [*self.var_list, self.m, self.v, self.t]

    def update(self, localg: np.ndarray, stepsize: float) -> None:
        """One step along the mean of the ranks' flat gradients. Every rank must call this."""
        if self.t.numpy() % 100 == 0:
            self.check_synced()
        combine = mpi.average if self.scale_grad_by_procs else mpi.total
        gradient = combine(self.comm, np.asarray(localg, np.float32))
        self._compiled_apply(gradient, np.asarray(stepsize, np.float32), self.beta1, self.beta2, self.epsilon)

    def require_own_update(self) -> None:
        """The compiled loops call `apply`, and would pass over a script's replacement of `update`."""
        refuse_replaced(
            self, ["update"], "its steps run inside a compiled loop, so use max_grad_norm, clip_norm or a callback"
        )

    def apply(self, gradient: tf.Tensor, stepsize: tf.Tensor | float) -> None:
        """The step itself, for a gradient that is already averaged. The compiled loops trace it."""
        t = tf.cast(self.t.assign_add(1), tf.float64)
        correction = tf.cast(tf.sqrt(1 - self.beta2**t) / (1 - self.beta1**t), tf.float32)
        m = self.m.assign(self.beta1 * self.m + (1 - self.beta1) * gradient)
        v = self.v.assign(self.beta2 * self.v + (1 - self.beta2) * tf.square(gradient))
        change = stepsize * correction * m / (tf.sqrt(v) + self.epsilon)  # ε meets the uncorrected moment
        for variable, piece in zip(self.var_list, unflatten(change, self.var_list), strict=True):
            variable.assign_sub(piece)

    def getflat(self) -> np.ndarray:
        return self.flat.get()

    def setfromflat(self, theta: np.ndarray) -> None:
        self.flat.set(theta)

    def sync(self) -> None:
        """Give every rank the variables of rank 0."""
        self.setfromflat(self.comm.bcast(self.getflat()))

    def check_synced(self) -> None:
        mpi.check_identical(self.comm, [self.getflat()])

    def get_state(self) -> dict[str, np.ndarray]:
        return {"m": self.m.numpy(), "v": self.v.numpy(), "t": self.t.numpy()}

    def set_state(self, state: dict[str, np.ndarray]) -> None:
        for name in ("m", "v", "t"):
            getattr(self, name).assign(state[name])
