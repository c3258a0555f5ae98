"""The one place that reads progress and monitor logs, ours and those of baselines and the 2017 fork."""

import csv
import io
import json
import math
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from baselines_bnn.errors import SavedFileError
from baselines_bnn.storage.files import PathLike

if TYPE_CHECKING:
    import pandas as pd


@dataclass
class Log:
    rows: list[dict[str, Any]]
    columns: list[str]
    header: dict[str, Any] = field(default_factory=dict)  # a monitor's first line
    reordered: bool = False  # whether the file had its rows in another order than they were written in
    cut_off: bool = False  # whether a last line without its line end was left out

    def sort_by(self, column: str) -> None:
        """Undo a spreadsheet's sorting, by a column that only grows."""
        rows = sorted(self.rows, key=lambda row: row[column])
        self.reordered, self.rows = any(a is not b for a, b in zip(rows, self.rows, strict=True)), rows

    def frame(self, path: PathLike) -> "pd.DataFrame":
        import pandas as pd

        if self.cut_off:
            warnings.warn(f"{path}: the last line has no line end, so it may be cut off; it is left out.", stacklevel=3)
        return pd.DataFrame(self.rows, columns=self.columns)


@contextmanager
def long_cells() -> Iterator[None]:
    """The csv module refuses cells of over 128 kB, by a limit that is the whole process's."""
    previous = csv.field_size_limit(2**31 - 1)
    try:
        yield
    finally:
        csv.field_size_limit(previous)


def progress_file(folder: Path) -> Path | None:
    return next((path for name in ("progress.json", "progress.csv") if (path := folder / name).exists()), None)


def read_progress(path: PathLike, content: bytes | None = None) -> Log:
    """`content`, here and below, stands in for that of the file."""
    lines, cut_off = _lines(path, content)
    return _json_log(path, lines, cut_off) if str(path).endswith(".json") else _csv_log(path, lines, cut_off)


def step_column(progress: Log) -> str:
    return "total/steps" if "total/steps" in progress.columns else "TimestepsSoFar"


def time_column(progress: Log) -> str:
    return "total/duration" if "total/duration" in progress.columns else "TimeElapsed"


def read_monitor(path: PathLike, content: bytes | None = None) -> Log:
    """Episodes with numeric r, l and t, and the header."""
    lines, cut_off = _lines(path, content)
    if not lines:
        return Log([], ["r", "l", "t"], cut_off=cut_off)
    if str(path).endswith(".json"):
        log = _json_log(path, lines, cut_off)
        header, *rows = log.rows
        log = Log(rows, _columns(rows) or ["r", "l", "t"], header, cut_off=log.cut_off)
    else:
        log = _csv_log(path, lines[1:], cut_off)
        log.header = _csv_monitor_header(path, lines[0][1])
    if not isinstance(log.header.get("t_start"), int | float):
        raise SavedFileError(f"{path}: the first line is not a monitor's header, as it gives no t_start.")
    require_numbers(path, log, ["r", "l", "t"], allow_gaps=False)
    if odd := [row["l"] for row in log.rows if row["l"] < 1 or row["l"] != int(row["l"])]:
        raise SavedFileError(f"{path}: the episode length {odd[0]} is not a positive whole number.")
    log.sort_by("t")
    return log


def require_numbers(path: PathLike, log: Log, columns: Sequence[str], allow_gaps: bool) -> None:
    for column in columns:
        if log.columns and column not in log.columns:
            raise SavedFileError(f"{path} has no column {column!r}; its columns are {', '.join(log.columns)}.")
        for number, row in enumerate(log.rows, 1):
            value = row.get(column, math.nan)
            if not isinstance(value, int | float) or not (allow_gaps or math.isfinite(value)):
                raise SavedFileError(f"{path}: {column} in row {number} is {value!r}, not a finite, plain number.")


def read_csv(fname: PathLike) -> "pd.DataFrame":
    return _csv_log(fname, *_lines(fname)).frame(fname)


def read_json(fname: PathLike) -> "pd.DataFrame":
    return _json_log(fname, *_lines(fname)).frame(fname)


def read_tb(path: PathLike) -> "pd.DataFrame":
    """The scalars of an event file, or of a folder of them: one row per step."""
    import pandas as pd
    import tensorflow as tf

    rows: dict[int, dict[str, float]] = {}
    for file in sorted(Path(path).glob("events.*")) if Path(path).is_dir() else [Path(path)]:
        for record in tf.data.TFRecordDataset(str(file)).as_numpy_iterator():
            event = tf.compat.v1.Event.FromString(record)
            for value in event.summary.value:
                rows.setdefault(event.step, {})[value.tag] = value.simple_value
    return pd.DataFrame([rows[step] for step in sorted(rows)]).sort_index(axis=1)


def _lines(path: PathLike, content: bytes | None = None) -> tuple[list[tuple[int, str]], bool]:
    """The numbered lines that hold anything, and whether the last of them lacks its line end."""
    try:
        text = io.TextIOWrapper(io.BytesIO(Path(path).read_bytes() if content is None else content), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise SavedFileError(f"{path} is not UTF-8 text: save it again as UTF-8.") from error
    if "\0" in text:
        raise SavedFileError(f"{path} holds NUL bytes: it is damaged, or is UTF-16 and must be saved as UTF-8.")
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip(", \t")]
    return lines, bool(lines) and lines[-1][0] == text.count("\n") + 1


def _json_log(path: PathLike, lines: list[tuple[int, str]], unended: bool) -> Log:
    rows = []
    for number, line in lines:
        try:
            rows.append({**json.loads(line)})
        except (ValueError, TypeError) as error:
            if unended and number == lines[-1][0] and rows:
                return Log(rows, _columns(rows), cut_off=True)
            raise SavedFileError(f"{path}, line {number}: not a JSON object.") from error
    return Log(rows, _columns(rows))


@long_cells()
def _csv_log(path: PathLike, lines: list[tuple[int, str]], unended: bool) -> Log:
    # Nothing tells 12.5 from the start of 12.57, so a last line without its line end is never trusted.
    lines = lines[:-1] if unended else lines
    if not lines:
        return Log([], [], cut_off=unended)
    columns = [name.strip() for name in next(csv.reader([lines[0][1]], skipinitialspace=True))]
    if len(columns) == 1 and re.search(r"[;\t|]|^sep=", columns[0]):
        raise SavedFileError(f"{path} is not separated by commas: save it again with commas and decimal points.")
    while not columns[-1]:  # a spreadsheet pads every line to the widest
        columns.pop()
    if len(set(columns)) < len(columns):
        raise SavedFileError(f"{path}: its header names a column twice.")
    rows = []
    for number, line in lines[1:]:
        cells = next(csv.reader([line], skipinitialspace=True))
        if len(cells) < len(columns) or any(cell.strip() for cell in cells[len(columns) :]):
            raise SavedFileError(f"{path}, line {number}: {len(cells)} values under {len(columns)} column names.")
        rows.append({column: _cell_value(cell) for column, cell in zip(columns, cells, strict=False)})
    return Log(rows, columns, cut_off=unended)


@long_cells()
def _csv_monitor_header(path: PathLike, line: str) -> dict[str, Any]:
    if line.startswith('"'):  # a spreadsheet has split the JSON at its commas and quoted the pieces
        line = ",".join(next(csv.reader([line])))
    try:
        return {**json.loads(line.strip("#, \t"))}
    except (ValueError, TypeError) as error:
        raise SavedFileError(
            f"{path}: the first line must be a monitor's header, # and a JSON object, in a file separated by commas."
        ) from error


def _cell_value(cell: str) -> Any:
    cell = cell.strip()
    try:
        return int(cell) if len(cell) < 20 and cell.lstrip("+-").isdigit() else float(cell or "nan")
    except ValueError:
        return cell


def _columns(rows: list[dict[str, Any]]) -> list[str]:
    return list(dict.fromkeys(key for row in rows for key in row))
