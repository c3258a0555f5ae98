"""The code that a model may hold: pickling it without its author's data, and unpickling it."""

import functools
import io
import pickle
import sys
from numbers import Number
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from baselines_bnn.errors import SavedFileError
from baselines_bnn.storage.user_code import is_importable

# A pickle names the module of each class and function, so what stored models may name is listed here if it has moved.
_MOVED_MODULES = {
    "_launcher": "system.launcher",
    "_loading": "runs.loading",
    "_runtime": "system.runtime",
    "base.errors": "errors",
    "bnn._layers": "nn.layers",
    "common._log_formats": "logger",
    "common._protocols": "envs.protocols",
    "common._spaces": "envs.spaces",
    "common._video": "envs.video",
    "common.envs": "envs.tasks",
    "runs.run": "runs.training",
}
_MOST_ITEMS = 16  # a longer list is a data set, and not the widths of layers
_ACTIVATIONS = (
    "linear",
    "relu",
    "relu6",
    "leaky_relu",
    "elu",
    "selu",
    "gelu",
    "silu",
    "swish",
    "mish",
    "tanh",
    "sigmoid",
    "softplus",
)
_RENAMED = {("common.models", "_Mlp"): "Mlp"}
# A pickle ends at its full stop, and after that we name the Python. One without a name is from one of _UNNAMED.
_PYTHON, _NAME = f"{sys.version_info.major}.{sys.version_info.minor}", b"Python "
_UNNAMED = ["3.11", "3.12", "3.13"]


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        package, _, inner = module.partition(".")
        if package == "baselines_bnn" and inner:
            module, name = f"{package}.{_MOVED_MODULES.get(inner, inner)}", _RENAMED.get((inner, name), name)
        return super().find_class(module, name)


def unpickled(code: np.ndarray, way_out: str) -> Any:
    """This runs the code, so the caller must have checked that the file is trusted."""
    content = code.tobytes()
    pythons = _UNNAMED if content.endswith(pickle.STOP) else [content.rpartition(_NAME)[2].decode()]
    if b"CodeType" in content and _PYTHON not in pythons:  # bytecode, and not just import names
        raise SavedFileError(
            f"This model holds code that was saved under Python {' or '.join(pythons)}, and would crash {_PYTHON}: "
            f"{way_out}, or use the Python that saved it."
        )
    return _Unpickler(io.BytesIO(content)).load()


def pickled(code: object) -> np.ndarray:
    import cloudpickle  # here, so that opening a model does not need it

    return np.frombuffer(cloudpickle.dumps(code) + _NAME + _PYTHON.encode(), np.uint8)


def pickled_without_data(code: object) -> np.ndarray | None:
    """None if the pickle would carry along data that the code refers to, such as a token or a data set."""
    return None if _holds_data(code, set()) else pickled(code)


def _holds_data(value: Any, seen: set[int]) -> bool:
    """Code, numbers and the names of activations are not data."""
    if id(value) in seen or isinstance(value, ModuleType | Number | None) or is_importable(value):
        return False
    seen.add(id(value))
    if isinstance(value, FunctionType):
        parts = [cell.cell_contents for cell in value.__closure__ or ()] + [value.__defaults__, value.__kwdefaults__]
        parts += [value.__globals__.get(name) for name in _names_in(value.__code__)]
    elif isinstance(value, type):
        parts = [*value.__bases__, *(part for name, part in vars(value).items() if callable(part) or name[0] != "_")]
    elif isinstance(value, functools.partial):
        parts = [value.func, value.args, value.keywords]
    elif isinstance(value, dict | list | tuple) and len(value) <= _MOST_ITEMS:
        parts = list(value.values() if isinstance(value, dict) else value)
    else:
        return not (isinstance(value, str) and value in _ACTIVATIONS)
    return any(_holds_data(part, seen) for part in parts)


def _names_in(code: CodeType) -> list[str]:
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return [*code.co_names, *(name for one in inner for name in _names_in(one))]
