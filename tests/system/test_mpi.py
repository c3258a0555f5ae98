"""Under a real mpirun."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from support import TESTS, launch, progress, script, succeed, training_command

from baselines_bnn import bench, load
from baselines_bnn.system.launcher import mpirun

OPEN_MPI = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "-np", "2"]
needs_open_mpi = pytest.mark.skipif(not shutil.which(OPEN_MPI[0]), reason="needs the system package openmpi-bin")


def short_run(folder, **settings):
    return training_command("trpo", folder, 384, critic="plain", **settings)


@pytest.mark.training
def test_two_ranks_follow_the_mean_of_their_gradients(tmp_path):
    for ranks in (1, 2):
        succeed([sys.executable, TESTS / "scripts" / "gradient_step.py", tmp_path / f"{ranks}.npz"], ranks)
    alone, together = np.load(tmp_path / "1.npz"), np.load(tmp_path / "2.npz")
    for name in ("ppo", "policy_gradient", "fisher_product", "value_fit", "actor", "q"):
        first, second = alone[f"{name}/0"], alone[f"{name}/1"]
        assert np.linalg.norm(first - second) > 0.01 * np.linalg.norm(first)
        assert np.linalg.norm(together[f"{name}/0"] - (first + second) / 2) < 1e-5 * np.linalg.norm(first), name
    pooled = np.array([0, 1, 0, 1, 2, 3, 4, 5])
    np.testing.assert_allclose(together["moments"], [pooled.mean(), pooled.std()] * 2 + [8], rtol=1e-6)
    assert "rank 1 differ" in str(together["complaint"])


@pytest.mark.training
def test_local_sgd_takes_the_mean_of_the_ranks_results():
    assert succeed([sys.executable, TESTS / "scripts" / "local_sgd.py"], 2).stdout == "1.414\n"


@pytest.mark.training
def test_episodes_of_one_step_beside_endless_ones(tmp_path):
    done = succeed(short_run(tmp_path, env="tasks:Uneven", eval_interval=3), ranks=2)
    rows = progress(tmp_path)
    assert rows.TimestepsSoFar.tolist() == [128, 256, 384]
    assert rows.EpisodesSoFar.tolist() == [64, 128, 192]
    assert len(bench.load_results(tmp_path)) == 192
    assert done.stdout.count("TRPO on") == 1 and "2 ranks, in 3 updates of 128" in done.stdout
    assert done.stderr == ""


@pytest.mark.training
@pytest.mark.parametrize("flag, cause", [("--gama=1", "did you mean --gamma?"), ("--env=Walker3d", "Walker2d?")])
def test_a_mistake_is_named_once(flag, cause):
    done = launch([*script("run_trpo"), "--env=Hopper", flag], ranks=3)
    assert done.returncode == 2
    assert len(done.stderr.splitlines()) == 1 and cause in done.stderr


@pytest.mark.training
@needs_open_mpi
def test_a_library_that_is_not_the_launchers_is_refused(tmp_path):
    for library, cause in [("libmpi.so.40", "each is alone"), ("libmissing.so", "cannot load")]:
        done = launch(short_run(tmp_path / "run"), ranks=2, MPI4PY_LIBMPI=library)
        assert done.returncode != 0 and done.stderr.count(cause) == 1
    assert not (tmp_path / "run").exists()


@pytest.mark.training
@needs_open_mpi
def test_open_mpis_launcher_brings_its_own_library(tmp_path):
    succeed([*OPEN_MPI, *short_run(tmp_path)])
    assert json.loads((tmp_path / "metadata.json").read_text())["ranks"] == 2
    assert progress(tmp_path).TimestepsSoFar.tolist() == [128, 256, 384]


@pytest.mark.training
def test_two_hosts(tmp_path):
    """Two network namespaces with their own host names, joined by a virtual cable."""
    private = ["unshare", "--user", "--map-root-user", "--net", "--mount"]
    probe = [*private, "ip", "link", "add", "type", "veth"]
    if not (shutil.which("unshare") and shutil.which("ip")) or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("needs iproute2, and a kernel that allows network namespaces")
    run = tmp_path / "run"
    succeed([*private, "bash", TESTS / "scripts" / "two_hosts.sh", tmp_path, mpirun(2)[0], *short_run(run)])
    assert int((tmp_path / "bytes_on_the_cable").read_text()) > 20_000
    assert progress(run).TimestepsSoFar.tolist() == [128, 256, 384]
    assert len(bench.get_monitor_files(run)) == 2
    assert load(run).predict([0.0]).shape == (1,)


@pytest.mark.training
def test_ranks_that_outnumber_the_cores_leave_their_steps_to_one_per_core():
    cores = sorted(os.sched_getaffinity(0))[:2]
    pinned = ["taskset", "-c", ",".join(map(str, cores)), *mpirun(3), sys.executable, TESTS / "scripts" / "teams.py"]
    assert succeed(pinned).stdout == ("[2, 1, 2]\n" if len(cores) == 2 else "[3, 3, 3]\n")


@pytest.mark.training
def test_the_cause_of_an_abort_outlasts_a_launcher_that_is_slow_to_read_it():
    program = """if True:
        import os, signal, sys, threading
        from baselines_bnn.system import mpi
        comm = mpi.world()
        if comm.rank == 0:
            os.kill(os.getppid(), signal.SIGSTOP)
            threading.Timer(0.1, os.kill, (os.getppid(), signal.SIGCONT)).start()
            print("the cause", file=sys.stderr)
            mpi.abort(comm, 3)
        comm.Barrier()"""
    done = launch([sys.executable, "-c", program], ranks=2)
    assert done.returncode and "the cause" in done.stderr
