"""What mpirun or srun tells a process through its environment, and starting ranks of our own. No MPI is loaded."""

import functools
import os
import re
import subprocess
import sys
from pathlib import Path

from baselines_bnn.errors import UsageError

# What makes a process a member of the job that started it. A user's own tuning, such as OMPI_MCA_btl, is not here.
_MEMBERSHIP = re.compile(
    r"PMI_|PMIX_(?!MCA)|HYDI_|MPI_LOCAL|ORTE_|PRTE_(?!MCA)|MPIR_CVAR_CH3_INTERFACE|OMPI_(?!MCA_|ALLOW_)"
    r"|OMPI_MCA_(orte_|ess|pmix$|initial_wdir|num_procs|cpu_type|shmem_RUNTIME|mpi_oversubscribe|hwloc_base_binding)"
    r"|SLURM_(STEP_|PROCID|LOCALID)"
)
# By these a launcher finds the scheduler's allocation. It would spread each run over the job's hosts, or under Slurm
# start it as a job step, of which only one runs at a time.
_ALLOCATION = (
    "SLURM_JOBID", "SLURM_NODELIST", "SLURM_JOB_NODELIST", "PBS_NODEFILE", "PBS_ENVIRONMENT", "PBS_JOBID",
    "LSB_JOBID", "LSB_HOSTS", "LSB_MCPU_HOSTS", "LSB_DJOB_HOSTFILE", "LSF_BINDIR", "PE_HOSTFILE", "SGE_ROOT",
    "LOADL_HOSTFILE", "COBALT_NODEFILE",
)  # fmt: skip


def launcher_rank() -> int:
    in_step = ["SLURM_PROCID"] if "SLURM_STEP_NUM_TASKS" in os.environ else []  # sbatch sets it too, without a step
    return _first_set("PMI_RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", *in_step, default=0)


def launcher_size() -> int:
    return _first_set("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS", default=1)


def started_by_srun() -> bool:
    return "SLURM_STEP_NUM_TASKS" in os.environ and not {"MPI_LOCALNRANKS", "OMPI_COMM_WORLD_SIZE"} & set(os.environ)


def ranks_on_this_host() -> int:
    if started_by_srun():  # such as 4(x2),3 for 4, 4 and 3
        groups = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get("SLURM_STEP_TASKS_PER_NODE", "1"))
        counts = [int(count) for count, repeats in groups for _ in range(int(repeats or 1))]
        return counts[min(_first_set("SLURM_NODEID", default=0), len(counts) - 1)]
    return _first_set("MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE", default=1)


def rank_on_this_host() -> int:
    return _first_set("MPI_LOCALRANKID", "OMPI_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID", default=0)


def mpirun(ranks: int) -> list[str]:
    """What to put before a command to run it on that many ranks of this host, with the MPI that this process uses."""
    if ranks == 1:
        return []
    own = Path(sys.executable).with_name("mpirun")
    library = os.environ.get("MPI4PY_LIBMPI", "libmpi.so.40" if "OMPI_COMM_WORLD_SIZE" in os.environ else "")
    if own.exists() and not library:
        return [str(own), "-np", str(ranks)]
    folders = [folder for folder in os.get_exec_path() if Path(folder) != own.parent] + [str(own.parent)]
    found = [
        path for folder in folders for name in ("mpirun", "mpirun.openmpi") if (path := Path(folder, name)).exists()
    ]
    matching = (
        path for path in found if not library or _is_open_mpi(path) == bool(re.search(r"so\.40|openmpi|ompi", library))
    )
    if (launcher := next(matching, next(iter(found), None))) is None:
        raise UsageError("There is no mpirun on the PATH.")
    # Unbound, because each of Open MPI's jobs would otherwise take the same first cores.
    return [
        str(launcher),
        *(["--bind-to", "none", "--oversubscribe"] if _is_open_mpi(launcher) else []),
        "-np",
        str(ranks),
    ]


def environment_outside_the_job(ranks: int = 1) -> dict[str, str]:
    """An environment in which a child of that many ranks starts its own MPI world, on this host."""
    inside = any(
        name in os.environ for name in ("PMI_SIZE", "PMIX_RANK", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")
    )
    kept = {name: value for name, value in os.environ.items() if not (inside and _MEMBERSHIP.match(name))}
    if ranks == 1:
        return kept
    return {name: value for name, value in kept.items() if name not in _ALLOCATION and not name.startswith("HYDRA_")}


@functools.cache
def _is_open_mpi(launcher: Path) -> bool:
    version = subprocess.run([launcher, "--version"], capture_output=True, text=True, check=False).stdout
    return "Open MPI" in version or "OpenRTE" in version


def _first_set(*names: str, default: int) -> int:
    return next((int(os.environ[name]) for name in names if name in os.environ), default)
