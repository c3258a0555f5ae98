"""Under mpirun: LocalLoop's result must be the mean of where the ranks would each have got alone."""

import numpy as np

from baselines_bnn.system import mpi, runtime

runtime.start_tensorflow(needs_keras=False)
import tensorflow as tf  # noqa: E402

from baselines_bnn.nn.local_loop import step_loop  # noqa: E402

comm = mpi.world()
weight, total, count = tf.Variable([1.0]), tf.Variable(np.array([1e9])), tf.Variable(0, dtype=tf.int64)


def step(factor, allmean):
    [mean] = allmean(lambda factor, _: [factor[None]])
    total.assign_add(tf.cast(mean, tf.float64))
    count.assign_add(1)
    return weight.assign(weight * mean)


loop = step_loop(step, [weight, total, count], comm, local_sgd=True)
assert loop(3, np.array(1 + 2 * comm.rank, np.float32))[:, 0].tolist() == [2, 5, 14]  # and not 2, 4, 8
assert [weight.numpy().item(), total.numpy().item(), count.numpy()] == [14, 1e9 + 6, 3]
if comm.rank == 0:
    print(f"{loop.rate_factor:.3f}")
