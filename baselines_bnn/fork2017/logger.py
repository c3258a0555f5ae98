"""The fork's logger: progress.json by default, narrower tables, and only the console until `configure` is called."""

import os
import sys
from collections.abc import Sequence
from typing import Any

from baselines_bnn import logger as current
from baselines_bnn.fields import Flags
from baselines_bnn.logger import (
    DEBUG,
    DISABLED,
    ERROR,
    INFO,
    WARN,
    JSONOutputFormat,
    TensorBoardOutputFormat,
    debug,
    dump_tabular,
    dumpkvs,
    error,
    get_dir,
    getkvs,
    info,
    log,
    logkv,
    logkvs,
    record_tabular,
    reset,
    set_level,
    warn,
)  # fmt: skip
from baselines_bnn.system.launcher import launcher_rank

__all__ = [
    "DEBUG", "DISABLED", "ERROR", "INFO", "WARN", "HumanOutputFormat", "JSONOutputFormat", "Logger",
    "TensorBoardOutputFormat", "configure", "debug", "dump_tabular", "dumpkvs", "error", "get_dir", "getkvs", "info",
    "log", "logkv", "logkvs", "make_output_format", "record_tabular", "reset", "set_level", "warn",
]  # fmt: skip


class HumanOutputFormat(current.HumanOutputFormat):
    _longest_cell = 23
    _joiner = ""

    def _render(self, value: Any) -> str:
        return super()._render(value) if isinstance(value, float) else str(value)

    def _sort_key(self, key: str) -> str:
        return key


class Logger(current.Logger):
    def dumpkvs(self) -> Flags:
        if self.level < DISABLED:
            return super().dumpkvs()
        self.name2val.clear()
        return {}


def make_output_format(format: str, ev_dir: str) -> current.KVWriter:
    os.makedirs(ev_dir, exist_ok=True)
    suffix = current.rank_suffix()
    if format in ("stdout", "log"):
        return HumanOutputFormat(sys.stdout if format == "stdout" else os.path.join(ev_dir, f"log{suffix}.txt"))
    return current.make_output_format(format, ev_dir, suffix)


def configure(dir: str | None = None, format_strs: Sequence[str] | None = None) -> None:
    if format_strs is None:
        format_strs = ["log"] if launcher_rank() else ["stdout", "log", "json"]
    folder = current.make_folder(dir)
    current.Logger.CURRENT = Logger(folder, [make_output_format(name, folder) for name in format_strs])
    log(f"Logging to {folder}")


current.Logger.DEFAULT = current.Logger.DEFAULT or Logger(None, [HumanOutputFormat(sys.stdout)])
current.Logger.CURRENT = current.Logger.CURRENT or current.Logger.DEFAULT
