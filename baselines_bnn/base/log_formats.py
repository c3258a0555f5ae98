"""The logger's output formats, laid out as baselines' parsers expect."""

import csv
import json
import os
import socket
import time
from collections.abc import Iterable, Mapping
from typing import Any, TextIO

from baselines_bnn.base.files import replace_atomically


class KVWriter:
    def writekvs(self, kvs: Mapping[str, Any]) -> None:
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
            self.file: TextIO = open(filename_or_file, "a" if append else "w", encoding="utf-8")  # noqa: SIM115
        else:
            self.file = filename_or_file

    def writekvs(self, kvs: Mapping[str, Any]) -> None:
        if not kvs:
            return
        cells = [(self._cut(key), self._cut(self._render(kvs[key]))) for key in sorted(kvs, key=self._sort_key)]
        left, right = (max(len(cell[side]) for cell in cells) for side in (0, 1))
        rule = "-" * (left + right + 7)
        self.writeseq(["\n".join([rule, *(f"| {key:<{left}} | {value:<{right}} |" for key, value in cells), rule])])

    def writeseq(self, seq: Iterable[str]) -> None:
        self.file.write(self._joiner.join(seq) + "\n")
        self.file.flush()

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

    def writekvs(self, kvs: Mapping[str, Any]) -> None:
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

    def writekvs(self, kvs: Mapping[str, Any]) -> None:
        if new_keys := sorted(set(kvs) - set(self.keys)):
            self.keys += new_keys
            lines = [self.keys, *(line + [""] * len(new_keys) for line in self._lines()[1:])]
            with replace_atomically(self._path, "w") as file:
                csv.writer(file, lineterminator="\n").writerows(lines)
        with open(self._path, "a", encoding="utf-8", newline="") as file:
            cells = ["" if kvs.get(key) is None else str(kvs[key]) for key in self.keys]
            csv.writer(file, lineterminator="\n").writerow(cells)

    def _lines(self) -> list[list[str]]:
        with open(self._path, encoding="utf-8", newline="") as file:
            return list(csv.reader(file))


class TensorBoardOutputFormat(KVWriter):
    """One event per row, numbered from 1. The summaries are `simple_value`s, which old readers need."""

    def __init__(self, dir: str | os.PathLike[str]) -> None:
        import tensorflow as tf

        os.makedirs(dir, exist_ok=True)
        self._protos = tf.compat.v1
        name = f"events.out.tfevents.{int(time.time())}.{socket.gethostname()}"
        self._writer = tf.io.TFRecordWriter(os.path.join(dir, name))
        self._write(file_version="brain.Event:2")
        self.step = 0

    def writekvs(self, kvs: Mapping[str, Any]) -> None:
        self.step += 1
        numbers = {key: float(value) for key, value in kvs.items() if hasattr(value, "__float__")}
        values = [self._protos.Summary.Value(tag=key, simple_value=value) for key, value in numbers.items()]
        self._write(step=self.step, summary=self._protos.Summary(value=values))

    def close(self) -> None:
        self._writer.close()

    def _write(self, **fields: Any) -> None:
        self._writer.write(self._protos.Event(wall_time=time.time(), **fields).SerializeToString())
        self._writer.flush()
