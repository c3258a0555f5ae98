"""Users' code, named as module:Name."""

import importlib
import os
import sys
from collections.abc import Callable
from functools import partial, reduce
from types import ModuleType
from typing import Any, cast

from baselines_bnn.errors import UsageError

Builder = Callable[..., Any]  # a user's function that makes a network, a critic or an environment


def import_module(module: str, purpose: str) -> ModuleType:
    if not module.startswith(("baselines_bnn.", "gymnasium.")) and os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # a run script has its own folder on the path, not the user's
    try:
        return importlib.import_module(module)
    except (ImportError, SyntaxError, TypeError, ValueError) as error:
        raise UsageError(f"Cannot import {module!r} for {purpose}: {error}.") from error


def import_callable(reference: str, what: str) -> Builder:
    module, colon, name = reference.partition(":")
    if not (module and colon and name):
        raise UsageError(f"A {what} is named as module:Name, unlike {reference!r}.")
    found: object = reduce(
        lambda owner, part: getattr(owner, part, None),
        name.split("."),
        cast(object, import_module(module, f"the {what} {reference!r}")),
    )
    if not callable(found):
        raise UsageError(f"The module {module} has no class or function {name!r} to serve as a {what}.")
    return found


def reference_to(function: object) -> str:
    """module:Name. A partial has its numeric arguments added; the others may be secrets."""
    if isinstance(function, partial):
        given = [("", value) for value in function.args] + [(f"{k}=", v) for k, v in function.keywords.items()]
        return (
            f"{reference_to(function.func)}({', '.join(f'{k}{v!r}' for k, v in given if isinstance(v, int | float))})"
        )
    named: Any = function if hasattr(function, "__qualname__") else type(function)
    return f"{named.__module__}:{named.__qualname__}"


def is_importable(function: object) -> bool:
    """Whether another process could find it by `reference_to`."""
    module, _, name = reference_to(function).partition(":")
    return module != "__main__" and getattr(sys.modules.get(module), name, None) is function


def require_trust(trust: bool, owner: object, code: str, otherwise: str) -> None:
    if not trust:
        raise UsageError(f"{owner} would run its author's code ({code}): pass --trust (trust=True), or {otherwise}.")


def has_import_name(reference: str) -> bool:
    """False for what `reference_to` says of a script's own function, a lambda, a closure or a partial."""
    return not (reference.startswith("__main__:") or "<" in reference or "(" in reference)
