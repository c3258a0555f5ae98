"""Declaring a setting once, as a dataclass field, and checking values against that declaration."""

import difflib
import functools
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import Field, field, fields
from numbers import Real
from types import UnionType
from typing import Any, NamedTuple, get_args, get_origin

import numpy as np

from baselines_bnn.errors import UsageError
from baselines_bnn.storage import literals


class Range(NamedTuple):
    """The finite numbers that a setting may take."""

    wording: str
    accepts: Callable[[float], bool]


COUNT = Range("a whole number of at least 1", lambda x: x >= 1 and x == int(x))
WHOLE = Range("a whole number of at least 0", lambda x: x >= 0 and x == int(x))
SEED = Range("a whole number from 0 to 4294967295", lambda x: 0 <= x < 2**32 and x == int(x))
POSITIVE = Range("a number above 0", lambda x: x > 0)
NOT_NEGATIVE = Range("a number of at least 0", lambda x: x >= 0)
FRACTION = Range("above 0 and at most 1", lambda x: 0 < x <= 1)
UNIT = Range("from 0 to 1", lambda x: 0 <= x <= 1)
LEVEL = Range("between 0 and 1, both excluded", lambda x: 0 < x < 1)
FINITE = Range("a finite number", lambda x: True)


class Needs(NamedTuple):
    """A condition on the other settings, without which a setting has no effect."""

    wording: str
    met: Callable[[Any], bool]
    reset: bool = True  # unmet, the setting goes back to its default; False where that could change the rounding


Allowed = Range | Sequence[str] | None


def setting(
    default: Any, help: str, allowed: Allowed = None, *needs: Needs, aliases: Sequence[str] = (), **more: Any
) -> Any:
    """A field with its help, its range or choices, the conditions of its effect, and its other names."""
    metadata = {"help": help, "allowed": allowed, "needs": needs, "aliases": aliases}
    return field(default=default, metadata=metadata | more)


def inherited(cls: type, name: str, default: Any) -> Any:
    """A base class's setting with another default."""
    return field(default=default, metadata=declared(cls)[name].metadata)


def declared(cls: type) -> dict[str, Field[Any]]:
    return _declared(cls)


@functools.cache
def _declared(cls: Any) -> dict[str, Field[Any]]:
    return {one.name: one for one in fields(cls) if "help" in one.metadata}


def kind_of(one: Field[Any]) -> Any:
    """A field's type, less None."""
    return get_args(one.type)[0] if isinstance(one.type, UnionType) else one.type


def check(name: str, value: Any, allowed: Allowed) -> None:
    """Refuse a value outside its range or choices. None passes."""
    if value is None or allowed is None:
        return
    if isinstance(allowed, Range):
        if not (isinstance(value, Real) and math.isfinite(value) and allowed.accepts(float(value))):
            raise UsageError(f"{name} must be {allowed.wording}, not {value!r}.")
    elif value not in allowed:
        raise UsageError(f"{name} must be one of {', '.join(allowed)}, not {value!r}.")


def check_arguments(cls: type, arguments: Mapping[str, Any]) -> None:
    """Check those of a function's arguments that `cls` declares."""
    for name, one in declared(cls).items():
        check(name, arguments.get(name), one.metadata["allowed"])


class Checked:
    """Base of frozen dataclasses of settings. However a value was given, it ends up in one type, and in range."""

    def __post_init__(self) -> None:
        for name, one in declared(type(self)).items():
            value = getattr(self, name)
            if value is not one.default:
                object.__setattr__(self, name, _coerce(one, value))

    def unmet(self) -> Iterator[tuple[str, Needs]]:
        return unmet(type(self), self)


def unmet(cls: type, values: Any) -> Iterator[tuple[str, Needs]]:
    """Each setting that can have no effect among these values, with the first thing that it lacks."""
    for name, one in declared(cls).items():
        if lacking := next((needs for needs in one.metadata["needs"] if not needs.met(values)), None):
            yield name, lacking


def idle_notices(idle: Iterable[tuple[str, Needs]], prefix: str = "--") -> list[str]:
    names: dict[str, list[str]] = {}
    for name, needs in idle:
        names.setdefault(needs.wording, []).append(prefix + name)
    return [
        f"{', '.join(group)} {'has' if len(group) == 1 else 'have'} no effect without {wording}."
        for wording, group in names.items()
    ]


def respell(given: Iterable[tuple[str, Any]], *classes: type) -> dict[str, Any]:
    """Values under their declared names. An alias may stand for a different name in each class."""
    names: dict[str, set[str]] = {}
    for name, one in (item for cls in classes for item in declared(cls).items()):
        for spelling in (name, *one.metadata["aliases"]):
            names.setdefault(spelling, set()).add(name)
    values, spelled = {}, dict[str, str]()
    for key, value in given:
        require_known(key.replace("-", "_"), names, "setting")
        for name in sorted(names[key.replace("-", "_")]):
            if name in spelled:
                raise UsageError(f"One setting is given twice, as {spelled[name]} and as {key}.")
            values[name], spelled[name] = value, key
    return values


def require_known(key: Any, known: Iterable[str], what: str) -> None:
    known = list(known)
    if key not in known:
        close = difflib.get_close_matches(str(key), known, 1)
        hint = f"did you mean {close[0]}?" if close else f"it must be one of {', '.join(known)}."
        raise UsageError(f"Unknown {what} {key!r}; {hint}")


def _coerce(one: Field[Any], value: Any) -> Any:
    kind = kind_of(one)
    if value is None and one.default is None:
        return None
    if get_origin(kind) is dict:
        return literals.keywords(one.name, value) or None
    if get_origin(kind) is list:
        items = value if isinstance(value, list | tuple) else [value]
        if get_args(kind) == (int,):  # 256,128 is a list too
            items = [part for item in items for part in (literals.numbers(item) if isinstance(item, str) else [item])]
        return [_scalar(one, get_args(kind)[0], item) for item in items] or one.metadata.get("empty")
    return _scalar(one, kind, value)


def _scalar(one: Field[Any], kind: type, value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    if kind is bool and value in (0, 1):
        return bool(value)
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_number if kind in (int, float) else isinstance(value, kind)):
        wanted = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}[kind]
        raise UsageError(f"{one.name} must be {wanted}, not {value!r}.")
    check(one.name, value, one.metadata["allowed"])
    return kind(value)
