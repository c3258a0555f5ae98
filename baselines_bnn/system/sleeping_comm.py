"""A communicator for ranks that share cores. MPI waits by spinning, which takes the core from the rank it waits for."""

import time
from typing import Any

from mpi4py import MPI
from mpi4py.util import pkl5

_SHORTEST_NAP, _LONGEST_NAP = 2e-5, 5e-3  # seconds


class SleepingComm(pkl5.Intracomm):
    """It sleeps until all ranks have arrived."""

    def Barrier(self) -> None:
        _wait(self.Ibarrier())

    def Allreduce(self, *args: Any, **kwargs: Any) -> None:
        _wait(self.Iallreduce(*args, **kwargs))

    def allgather(self, sendobj: object) -> list[Any]:
        self.Barrier()
        return super().allgather(sendobj)

    def gather(self, sendobj: object, root: int = 0) -> Any:
        self.Barrier()
        return super().gather(sendobj, root)

    def bcast(self, obj: object, root: int = 0) -> Any:
        self.Barrier()
        return super().bcast(obj, root)


def _wait(request: MPI.Request) -> None:
    start = time.monotonic()
    while not request.Test():
        time.sleep(min(_SHORTEST_NAP + (time.monotonic() - start) / 16, _LONGEST_NAP))
