"""What remains of baselines' tf_util: session calls that do nothing, and lrelu."""

from collections.abc import Callable
from typing import Any, NoReturn, Self

from baselines_bnn.base.errors import NotPortedError

__all__ = ["get_session", "in_session", "initialize", "lrelu", "make_session", "single_threaded_session"]

_SAVING = ("save_state", "load_state", "save_variables", "load_variables")


class _NoSession:
    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        """There is nothing to release."""

    def as_default(self) -> Self:
        return self

    def close(self) -> None:
        """There is nothing to release."""

    def run(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotPortedError("TensorFlow 2 has no session to run: call the agent's predict, step or posterior.")


def make_session(config: Any = None, num_cpu: Any = None, make_default: bool = False, graph: Any = None) -> _NoSession:
    return _NoSession()


def single_threaded_session() -> _NoSession:
    return _NoSession()


def get_session(config: Any = None) -> _NoSession:
    return _NoSession()


def initialize() -> None:
    """Variables get their values when they are made."""


def in_session(f: Callable[..., Any]) -> Callable[..., Any]:
    return f


def lrelu(x: Any, leak: float = 0.2) -> Any:
    import tensorflow as tf

    return tf.nn.leaky_relu(x, leak)


def __getattr__(name: str) -> NoReturn:
    if name.startswith("_"):
        raise AttributeError(name)
    advice = "agent.save and baselines_bnn.load" if name in _SAVING else "tf.function, and a Keras builder as network="
    raise NotPortedError(f"tf_util.{name} is TensorFlow 1 graph code and is not ported: use {advice}.")
