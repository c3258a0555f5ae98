"""The same as baselines_bnn.common.tf_util."""

from baselines_bnn.common.tf_util import (
    __getattr__,
    get_session,
    in_session,
    initialize,
    load_state,
    lrelu,
    make_session,
    save_state,
    single_threaded_session,
)

__all__ = [
    "__getattr__", "get_session", "in_session", "initialize", "load_state", "lrelu", "make_session", "save_state",
    "single_threaded_session",
]  # fmt: skip
