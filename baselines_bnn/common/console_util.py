"""Formatting for the console."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

_COLORS = ("gray", "red", "green", "yellow", "blue", "magenta", "cyan", "white", "crimson")


def fmt_row(width: int, row: Iterable[Any], header: bool = False) -> str:
    line = " | ".join(fmt_item(item, width) for item in row)
    return f"{line}\n{'-' * len(line)}" if header else line


def fmt_item(x: Any, l: int) -> str:  # noqa: E741 (baselines' argument name)
    if isinstance(x, np.ndarray):
        x = x.item()
    if isinstance(x, float | np.floating):
        x = f"{x:7.2e}" if 0 < abs(float(x)) < 1e-4 or abs(float(x)) > 1e4 else f"{x:7.5f}"
    return str(x).rjust(l)


def colorize(string: str, color: str = "green", bold: bool = False, highlight: bool = False) -> str:
    code = (40 if highlight else 30) + _COLORS.index(color)
    return f"\x1b[{code}{';1' if bold else ''}m{string}\x1b[0m"


@contextmanager
def timed(msg: str) -> Iterator[None]:
    print(colorize(msg, "magenta"))
    start = time.time()
    yield
    print(colorize(f"done in {time.time() - start:.3f} seconds", "magenta"))
