"""A run's logs: opening them, and cutting them back to a checkpoint."""

import codecs
import math
import time
import uuid
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from baselines_bnn import logger
from baselines_bnn.errors import SavedFileError
from baselines_bnn.fields import Flags
from baselines_bnn.runs.folder import RunFolder
from baselines_bnn.runs.wandb_log import WandbOutputFormat
from baselines_bnn.storage.files import flush_to_disk, replace_atomically
from baselines_bnn.storage.log_readers import read_monitor, read_progress, require_numbers, step_column

if TYPE_CHECKING:
    from baselines_bnn.envs.runner import Finished


class EpisodeLog:
    """One rank's monitor file, with the episodes of all its copies in the order of their endings."""

    def __init__(self, path: Path, env_id: str, info_keys: list[str], append: bool) -> None:
        from baselines_bnn.bench.monitor import ResultsWriter

        self._keys = info_keys
        self._writer = ResultsWriter(path, {"t_start": time.time(), "env_id": env_id}, info_keys, append=append)
        self.close = self._writer.close

    def write(self, episodes: "list[Finished]") -> None:
        from baselines_bnn.bench.monitor import rounded

        for length, total, info, ended in episodes:
            row = {"r": rounded(total), "l": length, "t": round(ended - self._writer.header["t_start"], 6)}
            self._writer.write_row(row | {key: value for key, value in info.items() if key in self._keys})


class RowMarker(logger.KVWriter):
    """Notes how long log.txt was before the latest row. It must be the logger's first format."""

    def __init__(self, folder: Path) -> None:
        self._path, self._size = folder / "log.txt", 0

    def writekvs(self, kvs: Mapping[str, object]) -> None:
        self._size = self._path.stat().st_size

    def without_last_row(self, lines: dict[str, int]) -> dict[str, int]:
        return lines | {
            "log.txt": self._path.read_bytes()[: self._size].count(b"\n"),
            "progress.csv": lines["progress.csv"] - 1,
        }


def open_progress(folder: RunFolder, append: bool, tensorboard: bool, cleanup: ExitStack) -> RowMarker:
    """Make the folder's logs the current logger's, until `cleanup`."""
    path, marker = folder.path, RowMarker(folder.path)
    formats = [
        marker,
        logger.HumanOutputFormat(path / "log.txt", append=append),
        logger.CSVOutputFormat(path / "progress.csv", append=append),
    ]
    cleanup.callback(setattr, logger.Logger, "CURRENT", logger.Logger.CURRENT)
    logger.Logger.CURRENT = logger.Logger(str(path), formats)
    cleanup.callback(logger.Logger.CURRENT.close)
    if tensorboard or folder.named("tb/"):
        folder.remove(folder.named("tb/"))  # an event file cannot be shortened, so it is written anew
        folder.claim(f"tb/{(name := logger.event_file_name())}")
        _add_format(logger.TensorBoardOutputFormat(path / "tb", name), path)
    if not append:
        logger.log(f"Logging to {path}")
    return marker


def open_wandb(folder: RunFolder, project: str, config: Flags, cleanup: ExitStack) -> None:
    """Start or continue the folder's run in Weights & Biases, with the rows that it lacks."""
    folder.update(wandb_id=folder.metadata.get("wandb_id") or uuid.uuid4().hex[:12])
    output = WandbOutputFormat(project, folder.metadata["wandb_id"], folder.path, config)
    cleanup.push(lambda kind, error, traceback: output.finish(failed=kind is not None))
    _add_format(output, folder.path)


def _add_format(output: logger.KVWriter, folder: Path) -> None:
    logger.get_current().output_formats.append(output)
    for row in read_progress(folder / "progress.csv").rows:
        output.writekvs(
            {key: value for key, value in row.items() if isinstance(value, int | float) and not math.isnan(value)}
        )


def count_lines(path: Path) -> int:
    return len(_whole_lines(path))


def settle_logs(folder: Path, names: list[str]) -> dict[str, int]:
    """Force these logs onto the disk, and count their lines."""
    for name in names:
        flush_to_disk(folder / name)
    return {name: count_lines(folder / name) for name in names}


def check_logs(run: RunFolder, log_lines: dict[str, int]) -> None:
    """Refuse logs that `rewind_logs` could not take back to the checkpoint."""
    for name, count in log_lines.items():
        if name not in run.files or not name.endswith((".txt", ".csv")):
            raise SavedFileError(f"The checkpoint in {run.path} names {name!r}, which is not one of the run's logs.")
        path, lines = run.path / name, _whole_lines(run.path / name)
        kept = b"".join(lines[:count])
        log = None if path.suffix != ".csv" else (read_progress if name == "progress.csv" else read_monitor)(path, kept)
        if len(lines) < count:
            raise SavedFileError(f"{path} has lost lines since the checkpoint, so the run cannot be continued.")
        if log and name == "progress.csv":
            require_numbers(path, log, [step_column(log)], allow_gaps=False)
            log.sort_by(step_column(log))
        if log and log.reordered:
            raise SavedFileError(f"{path} has been sorted: put its rows back in the order of time to continue the run.")


def rewind_logs(folder: RunFolder, log_lines: dict[str, int]) -> None:
    """Drop what was written after the checkpoint; the run is about to write it again."""
    folder.remove_partials([*folder.files, "metadata.json"])
    folder.remove([name for name in folder.files if name.endswith(".monitor.csv") and name not in log_lines])
    for name, count in log_lines.items():
        kept = _whole_lines(folder.path / name)[:count]
        with replace_atomically(folder.path / name, "wb") as file:
            file.writelines(kept)


def drop_repeated_row(path: Path) -> None:
    """The last row of progress.csv takes the place of the one before it."""
    *earlier, _, last = _whole_lines(path)
    with replace_atomically(path, "wb") as file:
        file.writelines([*earlier, last])


def _whole_lines(path: Path) -> list[bytes]:
    """Without the byte-order mark and the empty rows that a spreadsheet adds."""
    lines = path.read_bytes().removeprefix(codecs.BOM_UTF8).splitlines(keepends=True) if path.exists() else []
    return [
        line for line in lines if line.endswith((b"\n", b"\r")) and (path.suffix != ".csv" or line.strip(b", \t\r\n"))
    ]
