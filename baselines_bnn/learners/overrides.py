"""Refusing a script's own version of a method that training would not call."""

import os
from collections.abc import Sequence
from pathlib import Path

from baselines_bnn.errors import NotPortedError

_PACKAGE = f"{Path(__file__).parents[1]}{os.sep}"


def is_replaced(owner: object, name: str) -> bool:
    """Whether a subclass or a patch has put code from outside this package in the place of that method."""
    code = getattr(getattr(owner, name, is_replaced), "__code__", None)
    return not (code and code.co_filename.startswith(_PACKAGE))


def refuse_replaced(owner: object, names: Sequence[str], advice: str) -> None:
    for name in names:
        if is_replaced(owner, name):
            raise NotPortedError(f"Training would not call your own {type(owner).__name__}.{name}: {advice}.")
