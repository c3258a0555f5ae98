"""Progress for the user: a live bar on a terminal, and plain lines elsewhere."""

import sys
import time
from datetime import timedelta
from typing import Any

from baselines_bnn.console import messages

_SECONDS_BETWEEN_LINES = 10


class ProgressDisplay:
    def __init__(self, total: int, done: int, unit: str, live: bool) -> None:
        self._total, self._unit = total, unit
        self._origin = (time.monotonic(), done)
        self._updates = 0
        self._last_line = -float("inf")
        self._bar: Any = None
        if live and sys.stdout.isatty():
            from rich.progress import BarColumn, Progress, TextColumn

            self._bar = Progress(
                BarColumn(bar_width=10), TextColumn("{task.description}", markup=False), auto_refresh=False
            )
            self._task = self._bar.add_task("compiling", total=total, completed=done)
            self._bar.start()

    def update(self, done: int, status: str) -> None:
        now, (then, before) = time.monotonic(), self._origin
        self._updates += 1
        text = f"{done:,}/{self._total:,} {self._unit}  {status}"
        if self._updates == 1:  # it includes compilation, so the rate is measured from here
            self._origin = (now, done)
        else:
            rate = (done - before) / (now - then)
            text += f"  {rate:,.0f} {self._unit}/s  {duration(max(self._total - done, 0) / rate)} left"
        if self._bar:
            self._bar.update(self._task, completed=done, description=text, refresh=True)
        elif now - self._last_line >= _SECONDS_BETWEEN_LINES or done >= self._total:
            self._last_line = now
            messages.write(text, sys.stdout)

    def close(self) -> None:
        if self._bar:
            self._bar.stop()


def return_format(value: float) -> str:
    """One decimal, unless that would show a small return as 0."""
    return ".3g" if 0 < abs(value) < 0.1 else ",.1f"


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
