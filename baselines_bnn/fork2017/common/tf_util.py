"""The same as baselines_bnn.common.tf_util."""

from baselines_bnn.common.tf_util import (
    __getattr__,
    get_session,
    in_session,
    initialize,
    lrelu,
    make_session,
    single_threaded_session,
)

__all__ = ["__getattr__", "get_session", "in_session", "initialize", "lrelu", "make_session", "single_threaded_session"]
