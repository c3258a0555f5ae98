"""Starting MPI safely, and the few collective operations that training needs."""

import functools
import hashlib
import os
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any, Protocol, TypeVar, cast

import numpy as np

from baselines_bnn.errors import BaselinesError, DivergenceError, TrainingError, UsageError
from baselines_bnn.system.capacity import own_cores, usable_cores
from baselines_bnn.system.launcher import launcher_size, started_by_srun
from baselines_bnn.system.runtime import default_variables


class Comm(Protocol):
    """What this package uses of an mpi4py communicator. Importing mpi4py starts MPI, so its own type is not named."""

    @property
    def rank(self) -> int: ...
    @property
    def size(self) -> int: ...
    def __getattr__(self, operation: str) -> Callable[..., Any]: ...


_Result = TypeVar("_Result")
_SECONDS_TO_FORWARD = 1.0  # on an abort, mpirun drops the output that it has not yet passed on, such as the cause


@functools.cache
def world() -> Comm:
    """COMM_WORLD. From the first call on, an exception that ends one rank ends them all."""
    # mpi4py asks for THREAD_MULTIPLE. The compiled loops need only THREAD_SERIALIZED, but at that level MPICH waits
    # without yielding the core, and ranks that outnumber the cores run five times slower.
    try:  # left to itself, mpi4py loads the MPICH beside Python even under Open MPI's launcher
        with default_variables({"MPI4PY_LIBMPI": "libmpi.so.40"} if "OMPI_COMM_WORLD_SIZE" in os.environ else {}):
            from mpi4py import MPI
            from mpi4py.util import pkl5
    except RuntimeError as error:
        cause = " ".join(str(error).split())
        raise UsageError(f"mpi4py failed ({cause}): set MPI4PY_LIBMPI to the library of your mpirun.") from error

    comm = cast(Comm, MPI.COMM_WORLD)
    if comm.size < launcher_size() and started_by_srun():
        raise UsageError(
            f"srun started {launcher_size()} tasks, but each is alone, and all would do the same work: use "
            "srun --mpi=pmi2, or mpirun. For tasks that are meant to be separate, unset SLURM_STEP_NUM_TASKS."
        )
    if comm.size < launcher_size():
        raise UsageError(
            f"mpirun started {launcher_size()} processes, but each is alone, because mpi4py loaded another MPI "
            f"({MPI.get_vendor()[0]}): use the mpirun beside {sys.executable}, or set MPI4PY_LIBMPI to the "
            "launcher's own library."
        )
    if comm.size > 1:
        report = sys.excepthook

        def report_and_abort(*error: Any) -> None:
            report(*error)
            abort(comm)

        sys.excepthook = report_and_abort
        if any(comm.allgather(_place(comm)[2])):
            from baselines_bnn.system.sleeping_comm import SleepingComm

            return cast(Comm, SleepingComm(MPI.COMM_WORLD))
    return cast(Comm, pkl5.Intracomm(MPI.COMM_WORLD))  # before MPI-4, a plain pickled message ends at 2 GiB


def or_world(comm: Comm | None) -> Comm:
    return world() if comm is None else comm


def alone() -> Comm:
    """This rank by itself."""
    from mpi4py import MPI

    return cast(Comm, MPI.COMM_SELF)


def abort(comm: Comm, status: int = 1) -> None:
    """End every rank. A normal exit would wait in MPI_Finalize for ranks that are waiting for this one."""
    sys.stdout.flush()
    sys.stderr.flush()
    time.sleep(_SECONDS_TO_FORWARD)
    comm.Abort(status)
    os._exit(status)


def total(comm: Comm, values: np.ndarray) -> np.ndarray:
    """The sum over ranks."""
    if comm.size == 1:
        return values
    summed = np.empty(values.shape, values.dtype)
    comm.Allreduce(np.ascontiguousarray(values), summed)
    return summed


def average(comm: Comm, values: np.ndarray) -> np.ndarray:
    """The mean over ranks."""
    return total(comm, values) / comm.size


def teams(comm: Comm) -> tuple[Comm | None, Comm | None]:
    """Where ranks outnumber cores, one team per core. Gives this rank's team, and for its first rank, all the firsts.

    Where every rank has a core, there are no teams, and every rank gets `comm`.
    """
    if comm.size == 1:
        return None, comm
    from mpi4py import MPI

    host, core, crowded = _place(comm)
    if not any(comm.allgather(crowded)):
        return None, comm
    team = comm.Split(host * comm.size + core)
    firsts = comm.Split(MPI.UNDEFINED if team.rank else 0)
    return cast(type, type(comm))(team), None if team.rank else cast(Comm, MPI.Intracomm(firsts))


def _place(comm: Comm) -> tuple[int, int, bool]:
    """The first rank on this host, this rank's turn among the host's cores, and whether its ranks outnumber those."""
    from mpi4py import MPI

    host = comm.Split_type(MPI.COMM_TYPE_SHARED)
    cores = usable_cores(set().union(*host.allgather(own_cores())))
    place = host.bcast(comm.rank), host.rank % cores, host.size > cores
    host.Free()
    return place


def gather_lists(comm: Comm, values: list[_Result]) -> list[_Result]:
    """All ranks' items, in rank order, on every rank."""
    return [item for part in comm.allgather(values) for item in part]


def on_first_rank(comm: Comm, action: Callable[[], _Result]) -> _Result:
    """Do `action` on rank 0. Every rank gets its result, or raises its error."""
    result, failure = None, None
    if comm.rank == 0:
        try:
            result = action()
        except (BaselinesError, OSError) as error:
            failure = error
    result, failure = comm.bcast((result, failure))
    if failure:
        raise failure
    return result


def check_identical(comm: Comm, arrays: Iterable[np.ndarray]) -> None:
    """Raise on every rank unless all hold the same, finite, weights."""
    flat = np.concatenate([np.ravel(array) for array in arrays])
    findings = comm.allgather((bool(np.isfinite(flat).all()), hashlib.sha1(flat.tobytes()).digest()))
    if not all(finite for finite, _ in findings):
        raise DivergenceError("Training diverged: some weights are no longer finite. Try a smaller learning rate.")
    if differing := [str(rank) for rank, finding in enumerate(findings) if finding != findings[0]]:
        raise TrainingError(
            f"The weights on rank {', '.join(differing)} differ from rank 0's; hosts with different processors or "
            "library versions round differently."
        )
