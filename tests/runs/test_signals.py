import signal
import sys
import time
from pathlib import Path

import pytest
from support import SMALL, TIMEOUT, script, start, wait_until

from baselines_bnn.runs.signals import ECHO_SECONDS, StopRequest
from baselines_bnn.system.launcher import mpirun

# Rank 0 waits inside MPI and rank 1 inside C, so Python runs no handler on either.
HANGING = """
import ctypes, pathlib, sys
from baselines_bnn.system import mpi
from baselines_bnn.runs.signals import StopRequest
with StopRequest().listening(owns_process=True):
    mpi.world().Barrier()
    pathlib.Path(sys.argv[1]).touch()
    if mpi.world().rank:
        lock = ctypes.create_string_buffer(64)
        for _ in range(2):
            ctypes.CDLL(None).pthread_mutex_lock(lock)
    mpi.world().Barrier()
"""


@pytest.mark.training
def test_a_repeated_signal_ends_ranks_that_hang(tmp_path):
    with start([*mpirun(2), sys.executable, "-c", HANGING, tmp_path / "ready"]) as process:
        wait_until((tmp_path / "ready").exists)
        process.terminate()
        time.sleep(1)
        assert process.poll() is None
        process.terminate()
        assert process.wait(TIMEOUT) != 0


def test_in_a_notebook_the_second_interrupt_is_pythons():
    request, previous = StopRequest(), signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt), request.listening(owns_process=False):
        signal.raise_signal(signal.SIGINT)
        time.sleep(2 * ECHO_SECONDS)
        signal.raise_signal(signal.SIGINT)
    assert request.number == signal.SIGINT and signal.signal(signal.SIGINT, previous) is signal.default_int_handler


@pytest.mark.training
def test_a_sweep_outlives_a_hangup_and_a_repeated_signal_ends_its_hung_run(tmp_path):
    command = [*script("run_sweep"), "--algorithms", "trpo", "--envs", "tasks:Eventful", "--critics", "plain"]
    command += [word for name, value in SMALL["trpo"].items() for word in ("--set", name, value)]
    mark = tmp_path / "pid"
    command = ["env", "--default-signal=HUP", *command, "--seeds", 1, "--log_dir", tmp_path]  # even under nohup
    with start(command, EVENT="hang:0:5", HANGING=str(mark)) as process:
        wait_until(lambda: mark.exists() and mark.read_text())
        process.send_signal(signal.SIGHUP)
        time.sleep(1)
        process.send_signal(signal.SIGTERM)
        assert process.wait(TIMEOUT) == 128 + signal.SIGHUP
    assert not Path("/proc", mark.read_text()).exists()
