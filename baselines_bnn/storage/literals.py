"""Values that users type or save: Python literals, or else text. Nothing is ever evaluated."""

import ast
import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from baselines_bnn.errors import UsageError

_WORDS = {"true": True, "false": False, "inf": math.inf, "-inf": -math.inf}


def parse(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return _WORDS.get(text.lower(), text)


def numbers(text: str) -> list[Any]:
    """From 64, from 256,128 or from [256, 128]."""
    value = parse(text)
    return list(value) if isinstance(value, list | tuple) else [value]


def keywords(name: str, given: Any) -> dict[str, Any]:
    """A task's arguments, from a mapping or from KEY=VALUE words, in the order of their keys."""
    words = [given] if isinstance(given, str) else given
    if isinstance(words, list | tuple) and all(isinstance(word, str) for word in words):
        given = {}
        for key, equals, value in (word.partition("=") for word in words):
            if not equals or key in given:
                raise UsageError(f"{name} takes each KEY=VALUE once, unlike {key!r}.")
            given[key] = parse(value)
    if not (isinstance(given, Mapping) and all(isinstance(key, str) and key.isidentifier() for key in given)):
        raise UsageError(f"{name} must give a value to each of some argument names, unlike {given!r}.")
    try:
        return from_json(to_json(dict(sorted(given.items()))))
    except TypeError as error:
        raise UsageError(
            f"{name} is saved with the run, and {error}: make the task in a function of your own."
        ) from None


def to_json(value: Any) -> Any:
    """JSON has no tuples, and a task may insist on one."""
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {key: to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [to_json(item) for item in value]
        return items if isinstance(value, list) else {"$tuple": items}
    value = value.item() if isinstance(value, np.generic) else value
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(value, str | int | float | None):
        raise TypeError(f"{value!r} is not made of numbers, text, lists, tuples and dicts with text keys")
    return value


def from_json(value: Any) -> Any:
    if isinstance(value, dict):
        return tuple(from_json(value["$tuple"])) if "$tuple" in value else {k: from_json(v) for k, v in value.items()}
    return [from_json(item) for item in value] if isinstance(value, list) else value
