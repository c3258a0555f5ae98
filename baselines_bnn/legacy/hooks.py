"""Putting the old packages in place, in this process and in the Python processes that it starts."""

import builtins
import collections.abc
import json
import os
import sys
import time
from functools import partial
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from baselines_bnn.legacy import old_baselines, old_gym
from baselines_bnn.legacy.stand_ins import StandIn, missing_module

_WRITTEN_FOR_TENSORFLOW2 = ("baselines_bnn", "tensorflow", "tensorflow_probability", "tf_keras", "keras", "tensorboard")
_NUMPY = {"float": float, "int": int, "object": object, "str": str, "complex": complex, "unicode": str}
_NUMPY |= {"bool8": np.bool_, "float_": np.float64, "int0": np.intp, "string_": np.bytes_}


_loading: list[str] = []


class _Finder(Loader):
    def __init__(self, fork: bool, alpha: bool) -> None:
        self._builders = {
            "baselines": partial(old_baselines.module, fork=fork, alpha=alpha),
            "gym": old_gym.module,
            "mujoco_py": partial(missing_module, message=old_gym.MUJOCO_PY),
        }

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name.partition(".")[0] in self._builders else None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return self._builders[spec.name.partition(".")[0]](spec.name)  # type: ignore[operator]

    def exec_module(self, module: ModuleType) -> None:
        """It is whole when it is made."""


def _import(real: Any, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
    root, *parts = name.split(".")
    importer = str((globals or {}).get("__name__", "tensorflow")).partition(".")[0]
    if root != "tensorflow" or level or _loading:
        return real(name, globals, locals, fromlist, level)
    if importer in _WRITTEN_FOR_TENSORFLOW2:
        _loading.append(name)  # whatever TensorFlow imports meanwhile gets the real one too
        try:
            return real(name, globals, locals, fromlist, level)
        finally:
            _loading.pop()
    from baselines_bnn.legacy import old_tensorflow

    found: Any = old_tensorflow.module()
    if parts and parts[0] not in vars(found):  # such as tensorflow.python.client or tensorflow.keras
        try:
            module = real(name, globals, locals, fromlist, level)
            return StandIn(name, {}, module, partial(old_tensorflow.lacking, name)) if fromlist else found
        except ImportError:
            return old_tensorflow.lacking(name, "") if fromlist else found
    for part in parts if fromlist else ():
        found = getattr(found, part)
    return found


def install(fork: bool, alpha: bool) -> None:
    if any(isinstance(finder, _Finder) for finder in sys.meta_path):  # a forked worker
        return
    sys.meta_path.insert(0, _Finder(fork, alpha))
    builtins.__import__ = partial(_import, builtins.__import__)
    startup, earlier = str(Path(__file__).with_name("startup")), os.environ.get("PYTHONPATH", "").split(os.pathsep)
    os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(filter(None, [startup, *earlier])))
    os.environ["BASELINES_BNN_LEGACY"] = json.dumps([fork, alpha])
    old_gym.loosen_gymnasium()
    constants = dict.fromkeys(("Inf", "Infinity", "infty", "PINF"), np.inf) | {"NINF": -np.inf, "NaN": np.nan}
    functions = {"product": np.prod, "alltrue": np.all, "sometrue": np.any, "asscalar": lambda a: a.item()}
    vars(np).update(_NUMPY | constants | functions)
    vars(collections).update(
        {name: getattr(collections.abc, name) for name in collections.abc.__all__ if name != "ByteString"}
    )
    vars(time).setdefault("clock", time.process_time)
