"""A communicator for ranks that share cores. MPI waits by spinning, which takes the core from the rank it waits for."""

import os
import time
from typing import Any

import numpy as np
from mpi4py import MPI
from mpi4py.util import pkl5

_YIELDING, _LONGEST_NAP = 2e-3, 5e-3  # seconds


class SleepingComm(pkl5.Intracomm):
    """It sleeps until all ranks have arrived."""

    def Barrier(self) -> None:
        _wait(self.Ibarrier())

    def Allreduce(self, *args: Any, **kwargs: Any) -> None:
        _wait(self.Iallreduce(*args, **kwargs))

    def allgather(self, sendobj: object) -> list[Any]:
        """pkl5's own waits for each rank in turn, and spins for a whole time slice while it does."""
        own, sizes = np.frombuffer(MPI.pickle.dumps(sendobj), np.uint8), np.empty(self.size, np.int64)
        _wait(self.Iallgather(np.array([len(own)], np.int64), sizes))
        _wait(self.Iallgatherv(own, (everyones := np.empty(sizes.sum(), np.uint8), sizes.tolist())))
        return [MPI.pickle.loads(part) for part in np.split(everyones, sizes.cumsum()[:-1])]

    def gather(self, sendobj: object, root: int = 0) -> Any:
        self.Barrier()
        return super().gather(sendobj, root)

    def bcast(self, obj: object, root: int = 0) -> Any:
        self.Barrier()
        return super().bcast(obj, root)


def _wait(request: MPI.Request) -> None:
    """Ranks that arrive together need only take turns. A longer wait is slept through, in ever longer naps."""
    start = time.monotonic()
    while not request.Test():
        if (waited := time.monotonic() - start) < _YIELDING:
            os.sched_yield()
        else:
            time.sleep(min(waited / 16, _LONGEST_NAP))
