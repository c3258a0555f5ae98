"""What remains of baselines' tf_util: session calls that do nothing, saving and restoring, and lrelu."""

from typing import Any, NoReturn, Self

from baselines_bnn.errors import NotPortedError
from baselines_bnn.learners import registry, snapshots
from baselines_bnn.not_ported import GRAPH_ADVICE, refusal
from baselines_bnn.storage.files import PathLike
from baselines_bnn.storage.user_code import Builder

__all__ = [
    "get_session", "in_session", "initialize", "load_state", "load_variables", "lrelu", "make_session", "save_state",
    "save_variables", "single_threaded_session",
]  # fmt: skip

registry.hold()


class _NoSession:
    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        """There is nothing to release."""

    def as_default(self) -> Self:
        return self

    def close(self) -> None:
        """There is nothing to release."""

    def run(self, *args: object, **kwargs: object) -> NoReturn:
        raise NotPortedError("TensorFlow 2 has no session to run: call the agent's predict, step or posterior.")


def make_session(
    config: object = None, num_cpu: object = None, make_default: bool = False, graph: object = None
) -> _NoSession:
    return _NoSession()


def single_threaded_session() -> _NoSession:
    return _NoSession()


def get_session(config: object = None) -> _NoSession:
    return _NoSession()


def initialize() -> None:
    """Variables get their values when they are made."""


def in_session(f: Builder) -> Builder:
    return f


def save_state(fname: PathLike, sess: object = None) -> None:
    """Save the agents that this process has made, the latest of each name, to FNAME.npz."""
    snapshots.save_checkpoint(fname, _agents(sess))


def load_state(fname: PathLike, sess: object = None) -> None:
    snapshots.restore_checkpoint(fname, _agents(sess))


def save_variables(save_path: PathLike, variables: object = None, sess: object = None) -> None:
    snapshots.save(save_path, snapshots.owners(variables, _agents(sess)))


def load_variables(load_path: PathLike, variables: object = None, sess: object = None) -> None:
    snapshots.restore(load_path, snapshots.owners(variables, _agents(sess)))


def _agents(sess: object) -> dict[str, Any]:
    return dict(getattr(getattr(sess, "graph", None), "agents", registry.graphs[-1].agents))


def lrelu(x: Any, leak: float = 0.2) -> Any:
    import tensorflow as tf

    return tf.nn.leaky_relu(x, leak)


def __getattr__(name: str) -> NoReturn:
    if name.startswith("_"):
        raise AttributeError(name)
    raise refusal(f"tf_util.{name} is TensorFlow 1 graph code and is not ported: {GRAPH_ADVICE}.")
