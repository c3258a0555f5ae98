"""Declaring a setting once, as a dataclass field, and checking values against that declaration."""

import difflib
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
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


class Switch(NamedTuple):
    """The critic or switch that a setting belongs to. While it is off, the setting has no effect."""

    wording: str  # completes "has no effect without …"
    is_on: Callable[[Any], object]  # given all the settings


Allowed = Range | Sequence[str] | None
Declaration = Field[Any]
Flags = dict[str, Any]  # settings by name


def setting(
    default: object,
    help: str,
    allowed: Allowed = None,
    switch: Switch | None = None,
    *,
    aliases: Sequence[str] = (),
    **more: object,
) -> Any:
    """A dataclass field with its help, its range or choices, its switch, and its other names."""
    return field(
        default=default, metadata={"help": help, "allowed": allowed, "switch": switch, "aliases": aliases, **more}
    )


def inherited(cls: type, name: str, default: object, **changes: object) -> Any:
    """Another class's setting, with another default."""
    return field(default=default, metadata={**declared(cls)[name].metadata, **changes})


def declared(cls: type) -> dict[str, Declaration]:
    return {one.name: one for one in fields(cls) if "help" in one.metadata}


def kind_of(one: Declaration) -> Any:
    """A field's type, less None."""
    return get_args(one.type)[0] if isinstance(one.type, UnionType) else one.type


def check(name: str, value: object, allowed: Allowed) -> None:
    """Refuse a value outside its range or choices. None passes."""
    if value is None or allowed is None:
        return
    if isinstance(allowed, Range):
        if not (isinstance(value, Real) and math.isfinite(value) and allowed.accepts(float(value))):
            raise UsageError(f"{name} must be {allowed.wording}, not {value!r}.")
    elif value not in allowed:
        raise UsageError(f"{name} must be one of {', '.join(allowed)}, not {value!r}.")


def check_arguments(cls: type, arguments: Mapping[str, object]) -> None:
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


def checked(cls: type, given: Mapping[str, object]) -> Flags:
    """Some of a class's settings, each in its declared type and within its range."""
    return {name: _coerce(declared(cls)[name], value) for name, value in given.items()}


def switched_off(cls: type, values: object) -> dict[str, Switch]:
    """The settings whose switch is off among these values."""
    switches = {name: one.metadata["switch"] for name, one in declared(cls).items()}
    return {name: switch for name, switch in switches.items() if switch and not switch.is_on(values)}


def idle_notices(off: Mapping[str, Switch], given: Iterable[str], prefix: str = "--") -> list[str]:
    """One sentence for each switch that is off although the user gave a setting that belongs to it."""
    names: dict[str, list[str]] = {}
    for name in filter(set(given).__contains__, off):
        names.setdefault(off[name].wording, []).append(prefix + name)
    return [
        f"{', '.join(group)} {'has' if len(group) == 1 else 'have'} no effect without {wording}."
        for wording, group in names.items()
    ]


def respell(given: Iterable[tuple[str, object]], *classes: type) -> Flags:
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


def require_known(key: object, known: Iterable[str], what: str) -> None:
    known = list(known)
    if key not in known:
        close = difflib.get_close_matches(str(key), known, 1)
        hint = f"did you mean {close[0]}?" if close else f"it must be one of {', '.join(known)}."
        raise UsageError(f"Unknown {what} {key!r}; {hint}")


def _coerce(one: Declaration, value: Any) -> Any:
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


def _scalar(one: Declaration, kind: type, value: Any) -> Any:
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
