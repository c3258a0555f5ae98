"""The agents that this process has made, by name, in the place of TensorFlow 1's default graph."""

from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from typing import Any
from weakref import WeakValueDictionary


class Graph:
    def __init__(self, holds: bool) -> None:
        """holds: whether an agent stays when nothing else refers to it, as when a script drops what `learn` gave."""
        self.agents: MutableMapping[str, Any] = {} if holds else WeakValueDictionary()
        self.scopes: list[str] = []

    def full_name(self, name: str) -> str:
        return "/".join([*self.scopes, name])


graphs = [Graph(holds=False)]  # the last is the default


def add(agent: Any, name: str) -> str:
    """It takes the place of an earlier agent of its name. Gives that name, with the scopes around it."""
    full_name = graphs[-1].full_name(name)
    graphs[-1].agents[full_name] = agent
    return full_name


def hold() -> None:
    graphs[-1].agents = dict(graphs[-1].agents)


@contextmanager
def unlisted() -> Iterator[None]:
    """Agents that are made within it are not among those that a script saves and restores."""
    graphs.append(Graph(holds=False))
    try:
        yield
    finally:
        graphs.pop()
