"""A run's logs: opening them, and cutting them back to a checkpoint."""

import codecs
import math
import shutil
import time
import uuid
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from baselines_bnn import logger
from baselines_bnn.errors import SavedFileError
from baselines_bnn.runs.wandb_log import WandbOutputFormat
from baselines_bnn.storage.files import flush_to_disk, replace_atomically
from baselines_bnn.storage.log_readers import read_monitor, read_progress, require_numbers, step_column

if TYPE_CHECKING:
    from baselines_bnn.envs.runners import Finished


class EpisodeLog:
    """One rank's monitor file, with the episodes of all its copies in the order of their endings."""

    def __init__(self, path: Path, env_id: str, info_keys: list[str], append: bool) -> None:
        from baselines_bnn.bench.monitor import ResultsWriter

        self._writer = ResultsWriter(path, {"t_start": time.time(), "env_id": env_id}, info_keys, append=append)
        self.close = self._writer.close

    def write(self, episodes: "list[Finished]") -> "list[Finished]":
        """Gives them as the file has them."""
        from baselines_bnn.bench.monitor import rounded

        written = [episode._replace(total=rounded(episode.total)) for episode in episodes]
        for length, total, info, ended in written:
            self._writer.write_row(
                {"r": total, "l": length, "t": round(ended - self._writer.header["t_start"], 6), **info}
            )
        return written


def open_progress(folder: Path, append: bool, tensorboard: bool, cleanup: ExitStack) -> None:
    """Make the folder's logs the current logger's, until `cleanup`."""
    formats = [
        logger.HumanOutputFormat(folder / "log.txt", append=append),
        logger.CSVOutputFormat(folder / "progress.csv", append=append),
    ]
    cleanup.callback(setattr, logger.Logger, "CURRENT", logger.Logger.CURRENT)
    logger.Logger.CURRENT = logger.Logger(str(folder), formats)
    cleanup.callback(logger.Logger.CURRENT.close)
    if tensorboard or (folder / "tb").exists():
        shutil.rmtree(folder / "tb", ignore_errors=True)  # an event file cannot be shortened, so it is written anew
        _add_format(logger.TensorBoardOutputFormat(folder / "tb"), folder / "progress.csv")
    if not append:
        logger.log(f"Logging to {folder}")


def open_wandb(folder: Path, project: str, run_id: str | None, config: dict[str, object]) -> str:
    """Continue that run, or start one with the rows so far. Gives its id."""
    chosen = run_id or uuid.uuid4().hex[:12]
    _add_format(WandbOutputFormat(project, chosen, folder, config), None if run_id else folder / "progress.csv")
    return chosen


def _add_format(output: logger.KVWriter, earlier_rows: Path | None) -> None:
    logger.get_current().output_formats.append(output)
    for row in read_progress(earlier_rows).rows if earlier_rows else ():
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


def check_logs(folder: Path, log_lines: dict[str, int]) -> None:
    """Refuse logs that `rewind_logs` could not take back to the checkpoint."""
    for name, count in log_lines.items():
        path, lines = folder / name, _whole_lines(folder / name)
        kept = b"".join(lines[:count])
        log = None if path.suffix != ".csv" else (read_progress if name == "progress.csv" else read_monitor)(path, kept)
        if len(lines) < count:
            raise SavedFileError(f"{path} has lost lines since the checkpoint, so the run cannot be continued.")
        if log and name == "progress.csv":
            require_numbers(path, log, [step_column(log)], allow_gaps=False)
            log.sort_by(step_column(log))
        if log and log.reordered:
            raise SavedFileError(f"{path} has been sorted: put its rows back in the order of time to continue the run.")


def rewind_logs(folder: Path, log_lines: dict[str, int]) -> None:
    """Drop what was written after the checkpoint; the run is about to write it again."""
    for path in [*folder.glob("*.monitor.csv"), *folder.glob(".*.partial")]:
        if path.name not in log_lines:
            path.unlink()
    for name, count in log_lines.items():
        kept = _whole_lines(folder / name)[:count]
        with replace_atomically(folder / name, "wb") as file:
            file.writelines(kept)


def _whole_lines(path: Path) -> list[bytes]:
    """Without the byte-order mark and the empty rows that a spreadsheet adds."""
    lines = path.read_bytes().removeprefix(codecs.BOM_UTF8).splitlines(keepends=True) if path.exists() else []
    return [
        line for line in lines if line.endswith((b"\n", b"\r")) and (path.suffix != ".csv" or line.strip(b", \t\r\n"))
    ]
