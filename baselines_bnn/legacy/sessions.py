"""TensorFlow 1's bookkeeping: sessions, graphs, scopes and savers, all about agents."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import wraps
from types import SimpleNamespace
from typing import Any, NamedTuple

import tensorflow as tf

from baselines_bnn.errors import NotPortedError
from baselines_bnn.learners import registry, snapshots
from baselines_bnn.legacy.variables import Statistic, variables_of
from baselines_bnn.not_ported import GRAPH_ADVICE
from baselines_bnn.storage.user_code import Builder

_sessions: list["Session"] = []  # the last is the default
_reuse = [False]


class _OnTop(NamedTuple):
    """Not a generator, which would end when a script calls __enter__ and drops it."""

    stack: list[Any]
    item: Any

    def __enter__(self) -> Any:
        self.stack.append(self.item)
        return self.item

    def __exit__(self, *error: object) -> None:
        del self.stack[max(index for index, other in enumerate(self.stack) if other is self.item)]


class Graph(registry.Graph):
    def __init__(self) -> None:
        super().__init__(holds=True)

    def as_default(self) -> AbstractContextManager["Graph"]:
        return _OnTop(registry.graphs, self)

    def finalize(self) -> None:
        """There are no operations to guard."""

    def get_collection(self, key: str, scope: str | None = None) -> list[Any]:
        kinds: Any = {"variables": object, "trainable_variables": tf.Variable}.get(key, ())
        found = (variable for name, agent in self.agents.items() for variable in variables_of(name, agent))
        return [variable for variable in found if isinstance(variable, kinds) and re.match(scope or "", variable.name)]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise NotPortedError(f"A graph holds agents here, and no operations, so it has no {name}: {GRAPH_ADVICE}.")


def get_default_graph() -> Any:
    return registry.graphs[-1]


def reset_default_graph() -> None:
    registry.graphs[0] = Graph()


class Operation(NamedTuple):
    action: Callable[[], Any]

    def run(self, feed_dict: object = None, session: object = None) -> Any:
        return self.action()


def no_op(*args: object, **keywords: object) -> Operation:
    """Also the initialisers of variables, which get their values when they are made."""
    return Operation(lambda: None)


def assign(ref: tf.Variable, value: Any, **keywords: Any) -> Operation:
    return Operation(lambda: ref.assign(value).numpy())


class Session:
    def __init__(self, target: str = "", graph: Graph | None = None, config: object = None) -> None:
        self.graph, self._entered = graph or get_default_graph(), ExitStack()

    def __enter__(self) -> "Session":
        if self.graph is not get_default_graph():
            self._entered.enter_context(self.graph.as_default())
        return self._entered.enter_context(self.as_default())

    def __exit__(self, *error: object) -> None:
        self.close()

    def as_default(self) -> AbstractContextManager["Session"]:
        return _OnTop(_sessions, self)

    def close(self) -> None:
        self._entered.close()

    def run(self, fetches: Any, feed_dict: object = None, **options: object) -> Any:
        if isinstance(fetches, Operation) and not feed_dict:
            return fetches.run()
        if isinstance(fetches, dict):
            return {key: self.run(value, feed_dict) for key, value in fetches.items()}
        if isinstance(fetches, list | tuple):
            return [self.run(value, feed_dict) for value in fetches]
        if isinstance(fetches, tf.Variable | Statistic) and not feed_dict:
            return fetches.numpy()
        raise NotPortedError(f"A session runs only initialisers, tf.assign and an agent's variables: {GRAPH_ADVICE}.")


class InteractiveSession(Session):
    def __init__(self, *args: Any, **keywords: Any) -> None:
        super().__init__(*args, **keywords)
        self.__enter__()


def get_default_session() -> Session | None:
    """Once there is an agent there is one, since `learn` makes a session if the script has not."""
    return _sessions[-1] if _sessions else Session() if get_default_graph().agents else None


def make_session(
    config: object = None, num_cpu: object = None, make_default: bool = False, graph: Graph | None = None
) -> Session:
    return (InteractiveSession if make_default else Session)(graph=graph)


def get_session(config: object = None) -> Session:
    return get_default_session() or InteractiveSession()


def in_session(function: Builder) -> Builder:
    @wraps(function)
    def inside(*args: Any, **keywords: Any) -> Any:
        with Session():
            return function(*args, **keywords)

    return inside


@contextmanager
def variable_scope(name_or_scope: Any, default_name: Any = None, *, reuse: Any = None) -> Iterator[Any]:
    """A scope prefixes the names of agents. Under reuse, a policy of a name that exists is that policy."""
    graph, before = get_default_graph(), _reuse[0]
    outer, name = graph.scopes, name_or_scope or default_name
    graph.scopes = [part for part in ([*outer, name] if isinstance(name, str) else [name.name]) if part]
    _reuse[0] = before or bool(reuse)
    try:
        yield get_variable_scope()
    finally:
        graph.scopes, _reuse[0] = outer, before


def get_variable_scope() -> Any:
    name = "/".join(get_default_graph().scopes)
    return SimpleNamespace(name=name, reuse=_reuse[0], reuse_variables=lambda: _reuse.__setitem__(0, True))


def reused(name: str) -> Any:
    graph = get_default_graph()
    return graph.agents.get(graph.full_name(name)) if _reuse[0] else None


class Saver:
    """It saves and restores whole agents: those that own `var_list`, or else all of the session's graph."""

    def __init__(self, var_list: Any = None, *, max_to_keep: int | None = 5, **options: object) -> None:
        self._variables, self.last_checkpoints = var_list, list[str]()
        self._kept = None if "keep_checkpoint_every_n_hours" in options else max_to_keep

    def save(self, sess: Any, save_path: Any, global_step: Any = None, **options: object) -> str:
        prefix = os.fspath(save_path) + ("" if global_step is None else f"-{int(global_step)}")
        self.last_checkpoints = [*(other for other in self.last_checkpoints if other != prefix), prefix]
        snapshots.save_checkpoint(prefix, self._agents(sess))
        while self._kept and len(self.last_checkpoints) > self._kept:
            oldest = self.last_checkpoints.pop(0)
            for ending in snapshots.ENDINGS:
                with suppress(FileNotFoundError):  # another rank was first
                    os.remove(oldest + ending)
        return prefix

    def restore(self, sess: Any, save_path: Any) -> None:
        snapshots.restore_checkpoint(save_path, self._agents(sess))

    def _agents(self, sess: Any) -> Any:
        return snapshots.owners(self._variables, (sess.graph if sess else get_default_graph()).agents)


class FileWriter:
    def __init__(self, logdir: str, graph: object = None, **options: object) -> None:
        self._writer = tf.summary.create_file_writer(os.fspath(logdir))
        self.flush, self.close = self._writer.flush, self._writer.close

    def add_summary(self, summary: Any, global_step: int | None = None) -> None:
        with self._writer.as_default():
            tf.summary.experimental.write_raw_pb(summary.SerializeToString(), step=int(global_step or 0))
        self.flush()

    def add_graph(self, graph: object, *args: object) -> None:
        """There are no operations to draw."""
