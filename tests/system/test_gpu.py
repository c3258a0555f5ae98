"""These need a GPU, and run with `--device gpu`, which also moves the reference updates and the killed runs there."""

import json
import sys

import numpy as np
import pytest
from support import SMALL, succeed, training_command

import baselines_bnn

pytestmark = [pytest.mark.training, pytest.mark.skipif("config.option.device == 'cpu'", reason="needs --device gpu")]

OBSERVATIONS = np.linspace(-1, 1, 9)[:, None]
# Trains through the library, and prints the least of the ranks' peak bytes on the GPU.
PROGRAM = """
import json, sys, tensorflow as tf, baselines_bnn
from mpi4py import MPI
baselines_bnn.train(sys.argv[1], "tasks:Target", **json.loads(sys.argv[2]))
assert tf.config.experimental.tensor_float_32_execution_enabled(), "it changed its host"
peaks = MPI.COMM_WORLD.gather(tf.config.experimental.get_memory_info("GPU:0")["peak"])
if peaks:
    print(min(peaks))
"""


def assert_same_agent(first, second):
    agents = [baselines_bnn.load(folder) for folder in (first, second)]
    np.testing.assert_allclose(*(agent.posterior(OBSERVATIONS).mean for agent in agents), rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(*(agent.predict(OBSERVATIONS) for agent in agents), atol=1e-3)


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("preset", ["paper", "tuned"])
@pytest.mark.parametrize("algorithm", SMALL)
def test_a_gpu_learns_what_the_cpu_learns(algorithm, preset, ranks, tmp_path):
    short = {"num_env": 1, "preset": preset} | ({"random_steps": 16} if algorithm == "ddpg" else {})
    for device in ("cpu", "gpu"):
        succeed(training_command(algorithm, tmp_path / device, 64 * ranks, device=device, **short), ranks)
    assert_same_agent(tmp_path / "cpu", tmp_path / "gpu")


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("algorithm", SMALL)
def test_a_library_call_computes_where_it_is_told_and_in_float32(algorithm, ranks, tmp_path):
    for device in ("cpu", "gpu"):
        keywords = SMALL[algorithm] | {"num_hidden": 64, "num_timesteps": 64 * ranks, "device": device}
        keywords["log_dir"] = str(tmp_path / device)
        program = [sys.executable, "-c", PROGRAM, algorithm, json.dumps(keywords)]
        if device == "cpu" and ranks > 1:  # which hide the GPU
            succeed(training_command(algorithm, tmp_path / device, 64 * ranks, num_hidden=64), ranks)
        else:
            assert (int(succeed(program, ranks).stdout.split()[-1]) > 0) == (device == "gpu")
    assert_same_agent(tmp_path / "cpu", tmp_path / "gpu")
