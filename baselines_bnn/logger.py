"""baselines' logger: key-value rows and text lines, written to the console and to files."""

import csv
import json
import os
import socket
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import IO, Any, ClassVar, TextIO, cast

from baselines_bnn.console import messages
from baselines_bnn.errors import UsageError
from baselines_bnn.storage.files import replace_atomically
from baselines_bnn.storage.log_readers import long_cells, read_csv, read_json, read_tb
from baselines_bnn.system.launcher import launcher_rank
from baselines_bnn.system.mpi import Comm

__all__ = [
    "DEBUG", "INFO", "WARN", "ERROR", "DISABLED", "Logger", "KVWriter", "SeqWriter", "HumanOutputFormat",
    "JSONOutputFormat", "CSVOutputFormat", "TensorBoardOutputFormat", "make_output_format", "configure", "reset",
    "scoped_configure", "get_current", "get_dir", "set_level", "set_comm", "logkv", "logkv_mean", "logkvs", "getkvs",
    "dumpkvs", "record_tabular", "dump_tabular", "log", "debug", "info", "warn", "error", "profile_kv", "profile",
    "read_csv", "read_json", "read_tb",
]  # fmt: skip

DEBUG, INFO, WARN, ERROR, DISABLED = 10, 20, 30, 40, 50


Value = Any  # of a row: mostly a number, but scripts log anything


class KVWriter:
    def writekvs(self, kvs: Mapping[str, Value]) -> None:
        raise NotImplementedError

    def close(self) -> None:
        """Release the file, if there is one."""


class SeqWriter:
    def writeseq(self, seq: Iterable[str]) -> None:
        raise NotImplementedError


class HumanOutputFormat(KVWriter, SeqWriter):
    """Text lines and ruled tables."""

    _longest_cell = 30
    _joiner = " "

    def __init__(self, filename_or_file: str | os.PathLike[str] | TextIO, *, append: bool = False) -> None:
        self._owns_file = isinstance(filename_or_file, str | os.PathLike)
        if isinstance(filename_or_file, str | os.PathLike):
            mode = "a" if append else "w"
            self.file: IO[Any] = open(os.fspath(filename_or_file), mode, encoding="utf-8")  # noqa: SIM115
        else:
            self.file = filename_or_file

    def writekvs(self, kvs: Mapping[str, Value]) -> None:
        if not kvs:
            return
        cells = [(self._cut(key), self._cut(self._render(kvs[key]))) for key in sorted(kvs, key=self._sort_key)]
        left, right = (max(len(cell[side]) for cell in cells) for side in (0, 1))
        rule = "-" * (left + right + 7)
        self.writeseq(["\n".join([rule, *(f"| {key:<{left}} | {value:<{right}} |" for key, value in cells), rule])])

    def writeseq(self, seq: Iterable[str]) -> None:
        messages.write(self._joiner.join(seq), self.file)

    def close(self) -> None:
        if self._owns_file:
            self.file.close()

    def _render(self, value: Any) -> str:
        return f"{float(value):<8.3g}" if hasattr(value, "__float__") else str(value)

    def _sort_key(self, key: str) -> str:
        return key.lower()

    def _cut(self, text: str) -> str:
        return text if len(text) <= self._longest_cell else text[: self._longest_cell - 3] + "..."


class JSONOutputFormat(KVWriter):
    """One object per line, with keys in the order of recording."""

    def __init__(self, filename: str | os.PathLike[str]) -> None:
        self.file = open(filename, "w", encoding="utf-8")  # noqa: SIM115

    def writekvs(self, kvs: Mapping[str, Value]) -> None:
        self.file.write(json.dumps(kvs, default=float) + "\n")
        self.file.flush()

    def close(self) -> None:
        self.file.close()


class CSVOutputFormat(KVWriter):
    """A header and one line per row. A key that first appears later becomes a new last column."""

    def __init__(self, filename: str | os.PathLike[str], *, append: bool = False) -> None:
        self._path = filename
        open(filename, "a" if append else "w").close()
        self.keys: list[str] = next(iter(self._lines()), [])

    def writekvs(self, kvs: Mapping[str, Value]) -> None:
        if new_keys := sorted(set(kvs) - set(self.keys)):
            self.keys += new_keys
            lines = [self.keys, *(line + [""] * len(new_keys) for line in self._lines()[1:])]
            with replace_atomically(self._path, "w") as file:
                csv.writer(file, lineterminator="\n").writerows(lines)
        with open(self._path, "a", encoding="utf-8", newline="") as file:
            cells = ["" if kvs.get(key) is None else str(kvs[key]) for key in self.keys]
            csv.writer(file, lineterminator="\n").writerow(cells)

    def _lines(self) -> list[list[str]]:
        with open(self._path, encoding="utf-8-sig", newline="") as file, long_cells():
            return list(csv.reader(file))


def event_file_name() -> str:
    return f"events.out.tfevents.{int(time.time())}.{socket.gethostname()}"


class TensorBoardOutputFormat(KVWriter):
    """One event per row, numbered from 1. The summaries are `simple_value`s, which old readers need."""

    def __init__(self, dir: str | os.PathLike[str], name: str | None = None) -> None:
        import tensorflow as tf

        os.makedirs(dir, exist_ok=True)
        self._protos = tf.compat.v1
        self._writer = tf.io.TFRecordWriter(os.path.join(dir, name or event_file_name()))
        self._write(file_version="brain.Event:2")
        self.step = 0

    def writekvs(self, kvs: Mapping[str, Value]) -> None:
        self.step += 1
        numbers = {key: float(value) for key, value in kvs.items() if hasattr(value, "__float__")}
        values = [self._protos.Summary.Value(tag=key, simple_value=value) for key, value in numbers.items()]
        self._write(step=self.step, summary=self._protos.Summary(value=values))

    def close(self) -> None:
        self._writer.close()

    def _write(self, **fields: Any) -> None:
        self._writer.write(self._protos.Event(wall_time=time.time(), **fields).SerializeToString())
        self._writer.flush()


class Logger:
    """Collects one row at a time and hands it to each output format. With `comm`, rows are averaged over ranks."""

    DEFAULT: ClassVar["Logger | None"] = None
    CURRENT: ClassVar["Logger | None"] = None

    def __init__(self, dir: str | None, output_formats: Sequence[KVWriter], comm: Comm | None = None) -> None:
        self.dir, self.output_formats, self.comm = dir, list(output_formats), comm
        self.level = INFO
        self.name2val: dict[str, Value] = defaultdict(float)
        self.name2cnt: dict[str, int] = defaultdict(int)

    def logkv(self, key: str, val: Value) -> None:
        self.name2val[key] = val

    def logkv_mean(self, key: str, val: float) -> None:
        self.name2cnt[key] += 1
        self.name2val[key] += (val - self.name2val[key]) / self.name2cnt[key]

    def dumpkvs(self) -> dict[str, Value]:
        row = dict(self.name2val) if self.comm is None else self._mean_over_ranks()
        if self.comm is None or self.comm.rank == 0:
            for output in self.output_formats:
                if isinstance(output, KVWriter):
                    output.writekvs(row)
        self.name2val.clear()
        self.name2cnt.clear()
        return row

    def log(self, *args: object, level: int = INFO) -> None:
        if level >= self.level:
            for output in self.output_formats:
                if isinstance(output, SeqWriter):
                    output.writeseq([str(arg) for arg in args])

    def set_level(self, level: int) -> None:
        self.level = level

    def set_comm(self, comm: Comm) -> None:
        self.comm = comm

    def get_dir(self) -> str | None:
        return self.dir

    def close(self) -> None:
        for output in self.output_formats:
            output.close()

    def _mean_over_ranks(self) -> dict[str, Value]:
        entries = defaultdict(list)
        for rank_row in cast(Comm, self.comm).allgather(
            {k: (v, self.name2cnt.get(k, 1)) for k, v in self.name2val.items()}
        ):
            for key, entry in rank_row.items():
                entries[key].append(entry)
        return {
            key: sum(float(value) * count for value, count in found) / sum(count for _, count in found)
            if all(hasattr(value, "__float__") for value, _ in found)
            else found[0][0]
            for key, found in entries.items()
        }


def make_output_format(format: str, ev_dir: str, log_suffix: str = "") -> KVWriter:
    os.makedirs(ev_dir, exist_ok=True)
    if format == "stdout":
        return HumanOutputFormat(sys.stdout)
    files: dict[str, tuple[Callable[[str], KVWriter], str]] = {
        "log": (HumanOutputFormat, f"log{log_suffix}.txt"),
        "csv": (CSVOutputFormat, f"progress{log_suffix}.csv"),
        "json": (JSONOutputFormat, f"progress{log_suffix}.json"),
        "tensorboard": (TensorBoardOutputFormat, f"tb{log_suffix}"),
    }
    if format not in files:
        raise UsageError(f"Unknown log format {format!r}: choose from stdout, {', '.join(files)}.")
    writer, name = files[format]
    return writer(os.path.join(ev_dir, name))


def configure(
    dir: str | os.PathLike[str] | None = None,
    format_strs: Sequence[str] | None = None,
    comm: Comm | None = None,
    log_suffix: str = "",
) -> None:
    """Start logging to `dir`: by default OPENAI_LOGDIR, or else a new temporary folder."""
    if format_strs is None:
        variable = ("OPENAI_LOG_FORMAT_MPI", "log") if launcher_rank() else ("OPENAI_LOG_FORMAT", "stdout,log,csv")
        format_strs = os.getenv(*variable).split(",")
    folder = make_folder(dir)
    formats = [make_output_format(name, folder, log_suffix + rank_suffix()) for name in format_strs if name]
    Logger.CURRENT = Logger(folder, formats, comm)
    if formats:
        log(f"Logging to {folder}")


def make_folder(dir: str | os.PathLike[str] | None) -> str:
    temporary = os.path.join(tempfile.gettempdir(), datetime.now().strftime("openai-%Y-%m-%d-%H-%M-%S-%f"))
    folder = os.path.expanduser(dir or os.getenv("OPENAI_LOGDIR") or temporary)
    os.makedirs(folder, exist_ok=True)
    return folder


def rank_suffix() -> str:
    return f"-rank{launcher_rank():03d}" if launcher_rank() else ""


def get_current() -> Logger:
    if Logger.CURRENT is None:
        configure()
        Logger.DEFAULT = Logger.CURRENT
    assert Logger.CURRENT is not None
    return Logger.CURRENT


def reset() -> None:
    """Close the configured logger and go back to the default one."""
    if Logger.CURRENT is not None and Logger.CURRENT is not Logger.DEFAULT:
        Logger.CURRENT.close()
    Logger.CURRENT = Logger.DEFAULT


@contextmanager
def scoped_configure(
    dir: str | None = None, format_strs: Sequence[str] | None = None, comm: Comm | None = None
) -> Iterator[None]:
    previous = Logger.CURRENT
    configure(dir, format_strs, comm)
    try:
        yield
    finally:
        get_current().close()
        Logger.CURRENT = previous


def logkv(key: str, val: Value) -> None:
    get_current().logkv(key, val)


def logkv_mean(key: str, val: float) -> None:
    """Like `logkv`, but the row gets the mean of all calls."""
    get_current().logkv_mean(key, val)


def logkvs(d: Mapping[str, Value]) -> None:
    for key, val in d.items():
        logkv(key, val)


def getkvs() -> dict[str, Value]:
    return get_current().name2val


def dumpkvs() -> dict[str, Value]:
    """Write the row, start a new one, and return what was written."""
    return get_current().dumpkvs()


record_tabular = logkv
dump_tabular = dumpkvs


def log(*args: object, level: int = INFO) -> None:
    get_current().log(*args, level=level)


def debug(*args: object) -> None:
    log(*args, level=DEBUG)


def info(*args: object) -> None:
    log(*args, level=INFO)


def warn(*args: object) -> None:
    log(*args, level=WARN)


def error(*args: object) -> None:
    log(*args, level=ERROR)


def set_level(level: int) -> None:
    get_current().set_level(level)


def set_comm(comm: Comm) -> None:
    get_current().set_comm(comm)


def get_dir() -> str | None:
    return get_current().get_dir()


@contextmanager
def profile_kv(scopename: str) -> Iterator[None]:
    """Add the seconds spent in the block to the row, under wait_<scopename>."""
    start = time.time()
    try:
        yield
    finally:
        getkvs()[f"wait_{scopename}"] += time.time() - start


def profile(n: str) -> Any:
    """`profile_kv` as a decorator."""
    return profile_kv(n)
