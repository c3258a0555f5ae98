"""One run of a search: waiting for it, looking at it halfway, and reading its result."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from baselines_bnn.errors import DivergenceError, SavedFileError, UsageError
from baselines_bnn.experiments import processes
from baselines_bnn.experiments.grid import Job
from baselines_bnn.experiments.tuning.trials import Result
from baselines_bnn.runs.folder import RunFolder
from baselines_bnn.storage.files import lock_folder
from baselines_bnn.storage.log_readers import Log, read_progress, step_column, time_column


def measure(job: Job, folder: Path, should_prune: Callable[[Result], bool]) -> tuple[Result, str]:
    """The result, and whether the run is complete, pruned or diverged. Any other ending is a TrainingError."""
    result, pruned, judged = Result(job.settings.env, job.settings.seed), False, False

    def give_up() -> bool:
        nonlocal pruned, judged
        if not judged and (row := _halfway_row(_progress(folder), job)):
            result.halfway, judged = _training_return(row), True
            pruned = result.halfway is not None and should_prune(result)
        return pruned

    _wait_for_orphan(folder)
    failure = processes.carry_out(job, folder, give_up)
    give_up()
    if failure and not (pruned or isinstance(failure, DivergenceError)):
        raise failure
    progress = _progress(folder)
    last = (progress.rows or [{}])[-1]
    result.seconds = round(last.get(time_column(progress), 0.0), 1)
    if not (pruned or failure):
        result.final, result.training = _short(last["eval/return"]), _training_return(last)
    return result, "pruned" if pruned else "diverged" if failure else "complete"


def free_space(folder: Path) -> None:
    """Once the result is on record. The logs and the model stay."""
    run = RunFolder(folder)
    run.remove(run.named("checkpoint/"))


def _wait_for_orphan(folder: Path) -> None:
    """The runs of a search that was killed go on by themselves."""
    while folder.is_dir() and not processes.stop_status():
        with suppress(UsageError), lock_folder(folder):
            return
        time.sleep(1)


def _progress(folder: Path) -> Log:
    try:
        return read_progress(folder / "progress.csv")
    except (FileNotFoundError, SavedFileError):  # the run is yet to write it, or is rewriting it
        return Log([], [])


def _halfway_row(progress: Log, job: Job) -> dict[str, float] | None:
    steps = step_column(progress)
    return next((row for row in progress.rows if 2 * row[steps] >= job.settings.num_timesteps), None)


def _training_return(row: dict[str, float]) -> float | None:
    value = row["EpRewMean" if "EpRewMean" in row else "rollout/return_history"]
    return _short(value) if math.isfinite(value) else None


def _short(value: float) -> float:
    return float(f"{value:.7g}")
