"""Summaries over ranks, under baselines' names."""

import socket
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from baselines_bnn.errors import UsageError
from baselines_bnn.system.mpi import Comm


def mpi_weighted_mean(comm: Comm, local_name2valcount: Mapping[str, tuple[Any, float]]) -> dict[str, float]:
    """On rank 0, each name's mean, weighted by the ranks' counts. On the others, nothing."""
    totals: dict[str, Any] = defaultdict(lambda: np.zeros(2))
    for rank in comm.gather(dict(local_name2valcount)) or ():
        for name, (value, count) in rank.items():
            if not isinstance(value, str):
                totals[name] += [float(value) * count if count else 0, count]
    return {name: float(total / count) if count else np.nan for name, (total, count) in totals.items()}


def dict_gather(comm: Comm, d: Mapping[str, Any], op: str = "mean", assert_all_have_data: bool = True) -> Any:
    """On every rank, each key's mean or sum over the ranks that have it."""
    if op not in ("mean", "sum"):
        raise UsageError(f"op must be 'mean' or 'sum', not {op!r}.")
    if comm is None:
        return d
    values = defaultdict(list)
    for rank in comm.allgather(d):
        for key, value in rank.items():
            values[key].append(value)
    for key, found in values.items():
        if assert_all_have_data and len(found) < comm.size:
            raise AssertionError(
                f"Only {len(found)} of {comm.size} ranks have {key!r}."
            )  # the type that baselines raised
    return {key: getattr(np, op)(found, axis=0) for key, found in values.items()}


def get_local_rank_size(comm: Comm) -> tuple[int, int]:
    """This rank's place among those of its host, and their number."""
    hosts = comm.allgather(socket.gethostname())
    return hosts[: comm.rank].count(hosts[comm.rank]), hosts.count(hosts[comm.rank])
