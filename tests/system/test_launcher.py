"""What launchers and control groups tell a process."""

import os
import shutil
import sys

import pytest
from support import launch

from baselines_bnn.system import capacity, launcher

STEP = {"SLURM_STEP_NUM_TASKS": "11", "SLURM_PROCID": "9", "SLURM_STEP_TASKS_PER_NODE": "4(x2),3", "SLURM_NODEID": "2"}


@pytest.mark.parametrize(
    "variables, expected",
    [
        ({"SLURM_PROCID": "0", "SLURM_NTASKS": "8"}, (0, 1, 1)),  # a plain python inside sbatch
        (STEP | {"PMI_RANK": "9", "PMI_SIZE": "11"}, (9, 11, 3)),
        (STEP | {"PMI_RANK": "1", "PMI_SIZE": "6", "MPI_LOCALNRANKS": "2"}, (1, 6, 2)),  # Hydra's helpers are a step
    ],
)
def test_ranks_under_slurm(variables, expected, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(variables))
    assert (launcher.launcher_rank(), launcher.launcher_size(), launcher.ranks_on_this_host()) == expected


@pytest.mark.training
def test_tasks_of_srun_that_share_no_world_are_refused():
    command = [sys.executable, "-m", "baselines_bnn", "ppo", "--env=Hopper"]
    done = launch(command, SLURM_STEP_NUM_TASKS="2", SLURM_PROCID="0")
    assert done.returncode == 2 and "srun --mpi=pmi2" in done.stderr


def test_a_child_leaves_the_job_and_keeps_the_users_tuning(monkeypatch):
    mine = {"OMPI_MCA_btl": "self,tcp", "OMPI_ALLOW_RUN_AS_ROOT": "1", "SLURM_JOB_ID": "7"}
    job = {"OMPI_COMM_WORLD_SIZE": "3", "OMPI_MCA_orte_hnp_uri": "x", "PMIX_RANK": "1", "SLURM_NODELIST": "n", **STEP}
    monkeypatch.setattr(os, "environ", mine | job)
    assert launcher.environment_outside_the_job(2) == mine | {"SLURM_NODEID": "2"}


@pytest.mark.skipif(not shutil.which("mpirun.openmpi"), reason="needs the system package openmpi-bin")
def test_open_mpis_library_gets_its_own_launcher_unbound(monkeypatch):
    monkeypatch.setenv("PATH", os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]))
    monkeypatch.setenv("MPI4PY_LIBMPI", "libmpi.so.40")
    program, *flags = launcher.mpirun(2)
    assert os.path.samefile(program, shutil.which("mpirun.openmpi")) and flags[:2] == ["--bind-to", "none"]


@pytest.mark.parametrize(
    "membership, files",
    [
        ("0::/a/b", {"a/cpu.max": "150000 100000", "a/b/cpu.max": "max 100000", "memory.max": "4096"}),
        (
            "4:cpu,cpuacct:/a\n3:memory:/a",
            {
                "cpu/a/cpu.cfs_quota_us": "100000",
                "cpu/a/cpu.cfs_period_us": "100000",
                "memory/memory.limit_in_bytes": "4096",
            },
        ),
    ],
)
def test_a_containers_quota(membership, files, tmp_path, monkeypatch):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(capacity, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(capacity, "_GROUPS", tmp_path)
    assert (capacity.usable_cores(), capacity.memory_limit()) == (1, 4096)
