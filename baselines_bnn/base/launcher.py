"""What mpirun or srun tells a process through its environment. Reading it does not start MPI."""

import os
import sys
from pathlib import Path

_PREFIXES = ("PMI_", "PMIX_", "OMPI_", "HYDRA_", "MPI_LOCAL", "ORTE_", "PRTE_", "MPIR_CVAR_CH3_INTERFACE")


def launcher_rank() -> int:
    return _first_set("PMI_RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", default=0)


def launcher_size() -> int:
    return _first_set("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", default=1)


def ranks_on_this_host() -> int:
    return _first_set("MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE", default=1)


def rank_on_this_host() -> int:
    return _first_set("MPI_LOCALRANKID", "OMPI_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID", default=0)


def mpirun(ranks: int) -> list[str]:
    """What to put before a command to run it on that many ranks. It prefers the mpirun beside this Python."""
    if ranks == 1:
        return []
    own = Path(sys.executable).with_name("mpirun")
    return [str(own) if own.exists() and "MPI4PY_LIBMPI" not in os.environ else "mpirun", "-np", str(ranks)]


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def environment_outside_the_job() -> dict[str, str]:
    """An environment in which a child process starts its own MPI world instead of joining this one."""
    return {name: value for name, value in os.environ.items() if not name.startswith(_PREFIXES)}


def _first_set(*names: str, default: int) -> int:
    return next((int(os.environ[name]) for name in names if name in os.environ), default)
