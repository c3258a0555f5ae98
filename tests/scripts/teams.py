"""Under mpirun: StepLoop and Pool must give the mean over all ranks, however those are teamed on the cores."""

import numpy as np

from baselines_bnn.system import mpi, runtime
from baselines_bnn.system.pooling import Pool

runtime.start_tensorflow(needs_keras=False)
import tensorflow as tf  # noqa: E402

from baselines_bnn.nn.step_loop import StepLoop  # noqa: E402

comm, weight = mpi.world(), tf.Variable([0.0])


def measure(inputs, step):
    error = weight - tf.gather(inputs["targets"], step)
    return error, error**2


def step(inputs, allmean):
    mean, loss = allmean(measure)
    weight.assign_sub(inputs["rate"] * mean)
    return loss


loop = StepLoop(step, [weight], comm)
targets, expected, losses = np.float32(np.arange(comm.size * 4).reshape(comm.size, 4) ** 2), 0.0, []
for index in range(4):
    losses.append(np.mean((expected - targets[:, index]) ** 2))
    expected -= 0.5 * np.mean(expected - targets[:, index])
np.testing.assert_allclose(loop(4, {"targets": targets[comm.rank], "rate": 0.5})[:, 0], losses, rtol=1e-5)
np.testing.assert_allclose(weight, [expected], rtol=1e-5)
pool = Pool(comm)
rows = pool.rows(targets[comm.rank])
np.testing.assert_allclose(pool.run(lambda: pool.mean(rows.mean(keepdims=True))), [targets.mean()], rtol=1e-6)
team = mpi.teams(comm)[0]
sizes = comm.allgather(team.size if team else 0)
if comm.rank == 0:
    print(sizes)
