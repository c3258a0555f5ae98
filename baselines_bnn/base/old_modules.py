"""Pickles name the module of each class and function, so release 1.0.0's private modules keep their old names too."""

import sys
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_MOVED = {
    "_launcher": "base.launcher",
    "_loading": "runs.loading",
    "_runtime": "base.runtime",
    "bnn._layers": "nn.layers",
    "common._files": "base.files",
    "common._log_formats": "logger",
    "common._log_readers": "base.log_readers",
    "common._mpi": "base.mpi",
    "common._protocols": "envs.protocols",
    "common._spaces": "envs.spaces",
    "common._storage": "base.storage",
    "common._video": "envs.video",
}


class _Finder(Loader):
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package, _, module = name.partition(".")
        return ModuleSpec(name, self) if package == "baselines_bnn" and module in _MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(f"baselines_bnn.{_MOVED[module.__name__.partition('.')[2]]}")


def install() -> None:
    sys.meta_path.append(_Finder())
