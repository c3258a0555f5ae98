"""Work with many means over ranks, for which ranks that share a core would do little but take turns."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from baselines_bnn.system import mpi
from baselines_bnn.system.mpi import Comm

_Result = TypeVar("_Result")


class Pool:
    """The first rank on each core works on the rows of all the ranks there. A rank with its own core is a first."""

    def __init__(self, comm: Comm) -> None:
        self.team, self._firsts = mpi.teams(comm)
        self.members, self.ranks = self.team.size if self.team else 1, comm.size

    def rows(self, own: np.ndarray) -> np.ndarray:
        """Those of this core's ranks, each of which has as many."""
        return np.concatenate(self.team.allgather(own)) if self.team else own

    def run(self, work: Callable[[], _Result]) -> _Result:
        """Only the firsts do the work, and all ranks get the result."""
        if self.team is None:
            return work()
        return self.team.bcast(work() if self._firsts else None)

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Within `work`: the mean over all ranks' rows, from the mean over this core's."""
        assert self._firsts
        return mpi.total(self._firsts, np.asarray(values) * self.members) / self.ranks
