"""What a script gets from `import tensorflow`. Libraries, this one included, still get the real one."""

import functools
from contextlib import nullcontext
from types import SimpleNamespace
from typing import Any

import tensorflow as tf

from baselines_bnn.fields import Flags
from baselines_bnn.legacy import sessions
from baselines_bnn.legacy.stand_ins import Missing, StandIn
from baselines_bnn.not_ported import GRAPH_ADVICE

_HARMLESS = (
    "ConfigProto GPUOptions OptimizerOptions GraphOptions RunOptions RunMetadata GraphKeys AUTO_REUSE Summary "
    "HistogramProto Event app flags logging gfile initializers set_random_seed log"
)
_INITIALIZERS = (
    "global_variables_initializer local_variables_initializer variables_initializer initialize_all_variables "
    "initialize_variables no_op"
)
_SWITCHES = "disable_v2_behavior disable_eager_execution disable_resource_variables"


def lacking(module_name: str, attribute: str) -> Missing:
    name = f"{module_name}.{attribute}".rstrip(".")
    return Missing(f"{name} is TensorFlow 1 graph code, which is not ported: {GRAPH_ADVICE}.")


def _part(name: str, real: Any, **own: Any) -> StandIn:
    return StandIn(name, own, real, functools.partial(lacking, name))


def _collection(key: str, scope: str | None = None) -> list[tf.Variable]:
    return sessions.get_default_graph().get_collection(key, scope)


@functools.cache
def module() -> StandIn:
    v1 = tf.compat.v1
    weights = {name: getattr(v1, name) for name in dir(v1) if name.endswith("_initializer")}
    xavier = {"xavier_initializer": lambda uniform=True, seed=None: v1.glorot_uniform_initializer(seed)}
    own = weights | {name: getattr(v1, name) for name in _HARMLESS.split()}
    own |= dict.fromkeys(_INITIALIZERS.split(), sessions.no_op) | dict.fromkeys(_SWITCHES.split(), lambda: None)
    for name in (
        "Session", "InteractiveSession", "Graph", "get_default_session", "get_default_graph", "reset_default_graph",
        "variable_scope", "get_variable_scope", "assign",
    ):  # fmt: skip
        own[name] = getattr(sessions, name)
    readers = ("latest_checkpoint", "get_checkpoint_state", "checkpoint_exists", "summary_iterator")
    old = _part(
        "tensorflow",
        tf,
        **own,
        __version__="1.15.5",
        VERSION="1.15.5",
        Variable=lacking("tensorflow", "Variable"),
        name_scope=lambda name, *args, **keywords: nullcontext(name),
        get_collection=_collection,
        global_variables=functools.partial(_collection, "variables"),
        all_variables=functools.partial(_collection, "variables"),
        trainable_variables=functools.partial(_collection, "trainable_variables"),
        train=_part(
            "tensorflow.train", None, Saver=sessions.Saver, **{name: getattr(v1.train, name) for name in readers}
        ),
        summary=_part("tensorflow.summary", None, FileWriter=sessions.FileWriter, Summary=v1.Summary),
        random=_part("tensorflow.random", tf.random, set_random_seed=tf.random.set_seed),
        contrib=_part("tensorflow.contrib", None, layers=_part("tensorflow.contrib.layers", None, **xavier)),
    )
    vars(old)["compat"] = _part("tensorflow.compat", tf.compat, v1=old)
    return old


def tf_util_names() -> Flags:
    """What baselines' tf_util has on top of this package's."""
    names = {name: getattr(sessions, name) for name in ("make_session", "get_session", "in_session")}
    describes = {"normc_initializer": lambda std=1.0, axis=0: SimpleNamespace(std=std, axis=axis)}
    return (
        names | describes | {"single_threaded_session": sessions.Session, "ALREADY_INITIALIZED": set(), "tf": module()}
    )
