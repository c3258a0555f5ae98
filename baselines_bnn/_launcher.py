"""What mpirun or srun tells a process through its environment. Reading it does not start MPI."""

import os

_PREFIXES = ("PMI_", "PMIX_", "OMPI_", "HYDRA_", "MPI_LOCAL", "ORTE_", "PRTE_", "MPIR_CVAR_CH3_INTERFACE")


def launcher_rank() -> int:
    return _first_set("PMI_RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", default=0)


def launcher_size() -> int:
    return _first_set("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", default=1)


def ranks_on_this_host() -> int:
    return _first_set("MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE", default=1)


def rank_on_this_host() -> int:
    return _first_set("MPI_LOCALRANKID", "OMPI_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID", default=0)


def environment_outside_the_job() -> dict[str, str]:
    """An environment in which a child process starts its own MPI world instead of joining this one."""
    return {name: value for name, value in os.environ.items() if not name.startswith(_PREFIXES)}


def _first_set(*names: str, default: int) -> int:
    return next((int(os.environ[name]) for name in names if name in os.environ), default)
