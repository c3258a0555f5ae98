"""Telling two environment objects apart: a digest of what they were built with, which episodes do not change."""

import dis
import hashlib
import inspect
import operator
import os
import re
from numbers import Number
from typing import Any

import numpy as np

from baselines_bnn.envs.layers import chains, own
from baselines_bnn.envs.types import Env
from baselines_bnn.storage.user_code import reference_to

_ABOUT_NO_TASK = re.compile("seed|random|rng|render|_saved_kwargs|_ezpickle")  # in the names of attributes
_DEPTH = 3  # of objects within objects


def digest(env: Env) -> str:
    layers = [layer for layer in chains(env)[0] if not type(layer).__module__.startswith("baselines_bnn.")]
    essences = [essence for layer in layers if (essence := _built_with(layer, _DEPTH))]
    model = own(layers[-1]).get("model") if layers else None
    if type(model).__name__ == "MjModel":  # the physics that users change after making a task
        parts = (
            "body_mass",
            "geom_friction",
            "geom_size",
            "dof_damping",
            "actuator_gear",
            "opt.gravity",
            "opt.timestep",
        )
        essences.append([_essence(operator.attrgetter(part)(model), 1) for part in parts])
    return hashlib.sha256(repr(essences).encode()).hexdigest()[:8]


def _built_with(thing: object, depth: int) -> list[object]:
    """Its plain attributes, and any that hold a constructor's argument, unless an episode assigns to them."""
    cls = type(thing)
    constructors = (inspect.unwrap(vars(base)["__init__"]) for base in cls.__mro__ if "__init__" in vars(base))
    arguments = {
        name for init in constructors if inspect.isfunction(init) for name in inspect.signature(init).parameters
    }
    changing = _assigned_in_episodes(cls) | {"env", "venv", "envs"}
    return [
        (name, _essence(value, depth))
        for name, value in sorted(own(thing).items())
        if name not in changing
        and not _ABOUT_NO_TASK.search(name)
        and (isinstance(value, Number | str | tuple | os.PathLike) or name.strip("_") in arguments)
    ]


def _essence(value: Any, depth: int) -> object:
    if isinstance(value, Number | str | bytes | os.PathLike | None):
        return str(value)
    if hasattr(value, "__array__") and (array := np.asarray(value)).dtype.kind != "O":
        return hashlib.sha256(array.tobytes()).hexdigest()
    if depth and isinstance(value, dict | list | tuple):
        return [_essence(item, depth - 1) for item in (value.items() if isinstance(value, dict) else value)]
    if depth and inspect.isfunction(value):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return value.__qualname__, _essence((*value.__code__.co_consts, *value.__code__.co_names, *cells), depth - 1)
    return reference_to(value), depth and _built_with(value, depth - 1)


def _assigned_in_episodes(cls: type) -> set[str]:
    """The attributes that `reset`, `step` and `close`, or any method that they name, assign to."""
    assigned, seen, names = set[str](), set[str](), {"reset", "step", "close", "_reset", "_step"}
    while names := names - seen - {"__init__"}:
        seen |= names
        methods = (inspect.unwrap(vars(base)[name]) for base in cls.__mro__ for name in names if name in vars(base))
        codes = [method.__code__ for method in methods if inspect.isfunction(method)]
        assigned |= {one.argval for code in codes for one in dis.get_instructions(code) if one.opname == "STORE_ATTR"}
        names = {name for code in codes for name in code.co_names}
    return assigned
