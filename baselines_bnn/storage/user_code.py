"""Users' code, named as module:Name."""

import importlib
import os
import sys
from functools import reduce
from typing import Any

from baselines_bnn.errors import UsageError


def import_module(module: str, purpose: str) -> Any:
    if not module.startswith(("baselines_bnn.", "gymnasium.")) and os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # a run script has its own folder on the path, not the user's
    try:
        return importlib.import_module(module)
    except (ImportError, SyntaxError, TypeError, ValueError) as error:
        raise UsageError(f"Cannot import {module!r} for {purpose}: {error}.") from error


def import_callable(reference: str, what: str) -> Any:
    module, colon, name = reference.partition(":")
    if not (module and colon and name):
        raise UsageError(f"A {what} is named as module:Name, unlike {reference!r}.")
    found = reduce(
        lambda owner, part: getattr(owner, part, None),
        name.split("."),
        import_module(module, f"the {what} {reference!r}"),
    )
    if not callable(found):
        raise UsageError(f"The module {module} has no class or function {name!r} to serve as a {what}.")
    return found


def reference_to(function: Any) -> str:
    """module:Name. Of a partial, that of its function with the arguments."""
    if hasattr(function, "func"):
        given = [*map(repr, function.args), *(f"{key}={value!r}" for key, value in function.keywords.items())]
        return f"{reference_to(function.func)}({', '.join(text for text in given if ' at 0x' not in text)})"
    named = function if hasattr(function, "__qualname__") else type(function)
    return f"{named.__module__}:{named.__qualname__}"


def is_importable(function: Any) -> bool:
    """Whether another process could find it by `reference_to`."""
    module, _, name = reference_to(function).partition(":")
    return module != "__main__" and getattr(sys.modules.get(module), name, None) is function


def require_trust(trust: bool, owner: object, code: str, otherwise: str) -> None:
    if not trust:
        raise UsageError(f"{owner} would run its author's code ({code}): pass --trust (trust=True), or {otherwise}.")
