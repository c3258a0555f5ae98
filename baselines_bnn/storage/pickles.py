"""Unpickling the code that a trusted model holds."""

import io
import pickle
from typing import Any

import numpy as np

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
_RENAMED = {("common.models", "_Mlp"): "Mlp"}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        package, _, inner = module.partition(".")
        if package == "baselines_bnn" and inner:
            module, name = f"{package}.{_MOVED_MODULES.get(inner, inner)}", _RENAMED.get((inner, name), name)
        return super().find_class(module, name)


def unpickled(code: np.ndarray) -> Any:
    """This runs the code, so the caller must have checked that the file is trusted."""
    return _Unpickler(io.BytesIO(code.tobytes())).load()
