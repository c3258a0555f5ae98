"""What happens around `learn` in a run: its folder, checkpoints, best model and console."""

import math
import signal
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np

from baselines_bnn.console import messages
from baselines_bnn.console.progress import ProgressDisplay, duration, return_format
from baselines_bnn.envs.description import Task
from baselines_bnn.errors import StopTraining, UsageError
from baselines_bnn.fields import Flags
from baselines_bnn.runs import checkpoints, logs
from baselines_bnn.runs.config import ENDINGS, Request
from baselines_bnn.runs.folder import RunFolder, new_folder
from baselines_bnn.runs.metadata import with_new_start
from baselines_bnn.runs.signals import Stopped, StopRequest
from baselines_bnn.storage.archives import State, load_tree, save_tree
from baselines_bnn.storage.files import lock_folder, replace_atomically
from baselines_bnn.system import mpi, runtime
from baselines_bnn.system.mpi import Comm
from baselines_bnn.training.settings import RunSettings, evaluates

if TYPE_CHECKING:
    from baselines_bnn.training.loop import Callback, Training

CHECKPOINT_SECONDS = 100  # at most between two checkpoints, unless one iteration takes longer


class RunKeeper:
    """A callback of `learn`. Its first call resumes the run or starts it, and each later one follows an iteration."""

    def __init__(self, request: Request, settings: RunSettings, task: Task, comm: Comm, cleanup: ExitStack) -> None:
        self._given, self._options, self._settings, self._task = request.given, request.options, settings, task
        self._comm, self._cleanup, self._stop = comm, cleanup, StopRequest()
        self._folder: RunFolder | None = None  # on rank 0
        self._display: ProgressDisplay | None = None
        self._marker: logs.RowMarker | None = None
        self._logs: list[str] = []  # this rank's, once they are open
        self._best, self._begun, self._saved_at = -math.inf, False, time.monotonic()
        self._checkpointed = (0, False)  # the iteration, and whether the run had ended
        self.manifest: State | None = None  # of the checkpoint to continue from
        if self._options.log_dir:
            self._path = Path(self._options.log_dir).expanduser()
            self.manifest = mpi.on_first_rank(comm, self._claim)

    def __call__(self, local_names: Flags, global_names: Flags) -> None:
        self._training: Training = local_names["training"]
        if self._begun:
            self._end_iteration()
        else:
            self._begun = True
            self._begin()

    def guarding(self, callback: "Callback") -> "Callback":
        """A user's callback, which leaves the present model behind if it fails, on whichever rank."""

        def guarded(local_names: Flags, global_names: Flags) -> None:
            try:
                callback(local_names, global_names)
            except BaseException as error:
                if self._logs and not isinstance(error, StopTraining):
                    self._save_model()
                raise

        return guarded

    def say(self, line: str) -> None:
        if self._comm.rank == 0:
            messages.write(line, sys.stdout)

    def finish(self) -> None:
        training = self._training
        if self._logs and self._checkpointed != (training.iters_so_far, True):  # a callback has ended the run
            if training.unwritten:
                mpi.on_first_rank(self._comm, lambda: logs.drop_repeated_row(self._path / "progress.csv"))
            self._end_iteration()
        if self._display and self._folder:
            self._display.close()
            self._save_model()
            self._folder.update(finished=True, stopped=training.stopped)
        if training.stopped:
            self.say(f"The run was ended by {training.stopped}.")
        self._comm.Barrier()  # so that any rank can read the folder
        last = training.row.get("eval/return")
        noise_free = "" if last is None else f", and {last:{return_format(last)}} without noise"
        self.say(
            f"Finished {training.timesteps_so_far:,} steps in {duration(training.elapsed)} with a return of "
            f"{self._recent_return()} (last {len(training.rewbuffer)} episodes){noise_free}. "
            f"Results are in {self._path}"
        )

    def _names(self) -> list[str]:
        """Of the files that every run writes."""
        monitors = (f"{rank}.monitor.csv" for rank in range(self._comm.size))
        best = ["best.npz"] if evaluates(vars(self._settings)) else []
        return ["log.txt", "progress.csv", "model.npz", "checkpoint/latest.json", *monitors, *best]

    def _claim(self) -> State | None:
        """Lock the folder, and find the checkpoint to resume from, if any. Nothing in the folder changes."""
        path, options = self._path, self._options
        try:
            path.mkdir(parents=True, exist_ok=True)
            self._cleanup.enter_context(lock_folder(path))
        except OSError as error:
            raise UsageError(f"Cannot write to {path}: {error.strerror}.") from error
        folder = self._folder = RunFolder(path)
        if folder.metadata and not (options.resume or options.overwrite):
            raise UsageError(f"{path} already holds a run: pass --resume to continue it, or --overwrite.")
        folder.require_free(self._names())
        if not options.resume:
            return None
        manifest = checkpoints.read_manifest(path / "checkpoint")
        if manifest:
            logs.check_logs(folder, manifest["log_lines"])
        elif any(file.exists() and file.stat().st_size for file in (path / "progress.csv", path / "model.npz")):
            raise UsageError(f"{path} has results but no checkpoint; --overwrite starts it again.")
        return manifest

    def _begin(self) -> None:
        training, comm, settings = self._training, self._comm, self._settings
        training.agent.task = self._task
        training.agent.note(preset=settings.preset)
        training.stop_at_return, training.max_minutes = settings.stop_at_return, settings.max_minutes
        if any("NormalizeObservation" in wrapper for wrapper in settings.env_wrapper or ()):
            training.agent.note(raw_observations=True)
            training.agent.snapshot().as_wrapped(
                np.zeros(training.agent.observations.size)
            )  # refuses what it cannot undo
        if training.evaluator.env is None and evaluates(vars(settings)):
            training.evaluator.only_last(training.runner.env)
            self.say("Without an eval_env, only the last policy is evaluated, on the environment that it trained on.")
        if not self._options.log_dir:
            self._path = mpi.on_first_rank(comm, lambda: new_folder(settings))
            mpi.on_first_rank(comm, self._claim)
        if not all(comm.allgather((self._path / ".lock").exists())):
            raise UsageError(f"Not every host sees {self._path}: the folder must be on a shared file system.")
        if self.manifest and not self._resume(self.manifest):
            return

        mpi.on_first_rank(comm, self._open_folder)
        name, env_id = f"{comm.rank}.monitor.csv", (self._task.id or settings.env).rpartition(":")[2]
        continued = bool(self.manifest and name in self.manifest["log_lines"])
        self._episodes = logs.EpisodeLog(self._path / name, env_id, settings.log_info or [], continued)
        self._cleanup.callback(self._episodes.close)
        self._logs = [name, *(["log.txt", "progress.csv"] if comm.rank == 0 else [])]
        self._cleanup.enter_context(self._stop.listening(runtime.in_command() or comm.size > 1))
        if not self.manifest:
            self._checkpoint()
        if comm.rank == 0:
            self._display = ProgressDisplay(settings.num_timesteps, training.timesteps_so_far, "steps", comm.size == 1)
            self._cleanup.callback(self._display.close)
        if training.unwritten:  # the checkpoint is from just before the last row
            training.write_row(**training.unwritten)
            self._end_iteration()

    def _resume(self, manifest: State) -> bool:
        """Whether there is anything left to do."""
        training, comm, settings = self._training, self._comm, self._settings
        checkpoints.restore(self._path / "checkpoint", training, manifest)
        training.note_environment()
        earlier = comm.bcast(self._folder and self._folder.metadata)
        if all(earlier["settings"].get(name) == getattr(settings, name) for name in ENDINGS):
            training.stopped = earlier.get("stopped")
        if earlier["finished"] and training.finished():
            self.say("The run has already taken these steps, and its folder stays as it is.")
            return False
        if settings.num_timesteps > (planned := earlier["settings"]["num_timesteps"]):
            falls = getattr(settings, "schedule", "linear") == "linear" and settings.schedule_end < 1
            moved = "; the linear schedule stretches, so the learning rate rises again" if falls else ""
            self.say(f"Extending the run from {planned:,} to {settings.num_timesteps:,} steps{moved}.")
        if manifest["ranks"] != comm.size:
            self.say(f"The checkpoint is of {manifest['ranks']} rank(s) and this run has {comm.size}: it is not exact.")
        self.say(f"Resuming at {training.timesteps_so_far:,} steps.")
        if lost := mpi.gather_lists(comm, [] if training.runner.replayed else [str(comm.rank)]):
            self.say(
                f"The episode in progress on rank {', '.join(lost)} is too long to replay or did not replay, so a "
                "new one starts: the continuation is not exact."
            )
        return True

    def _open_folder(self) -> None:
        folder, settings, manifest, training = (
            cast(RunFolder, self._folder),
            self._settings,
            self.manifest,
            self._training,
        )
        if not manifest:
            folder.remove(folder.files)
            folder.metadata = {}
        ranks = manifest["ranks"] if manifest and training.finished() else self._comm.size
        # First, so that a run whose logs are being cut back is no longer marked as finished.
        folder.update(**with_new_start(folder.metadata, settings, self._given, ranks, training.timesteps_so_far))
        if manifest:
            logs.rewind_logs(folder, manifest["log_lines"])
        folder.claim(*self._names())
        if manifest and "best.npz" in folder.files:
            self._rewind_best(self._path / f"checkpoint/{manifest['serial']}/best.npz")
        self._marker = logs.open_progress(folder, bool(manifest), self._options.tensorboard, self._cleanup)
        if self._options.wandb:
            config = {"algorithm": settings.algorithm, **settings.as_json(), "ranks": ranks}
            logs.open_wandb(folder, self._options.wandb, config, self._cleanup)

    def _rewind_best(self, kept: Path) -> None:
        best = self._path / "best.npz"
        if kept.exists():
            with replace_atomically(best, "wb") as file:
                file.write(kept.read_bytes())
        elif self._training.unwritten:
            best.unlink(missing_ok=True)
        if best.exists():
            self._best = load_tree(best, "model")["notes"].get("eval_return", -math.inf)

    def _end_iteration(self) -> None:
        training = self._training
        self._episodes.write(training.new_episodes)
        if training.unwritten:  # a longer run has no evaluation here, so the checkpoint for extending must not either
            self._checkpoint()
        if self._comm.rank == 0 and training.row.get("eval/return", -math.inf) > self._best:
            self._best = training.row["eval/return"]
            self._save_model("best.npz", eval_return=self._best)
        requests = self._comm.allgather((self._stop.number, time.monotonic() > self._saved_at + CHECKPOINT_SECONDS))
        stop, by_clock = map(max, zip(*requests, strict=True))
        due = stop or by_clock or training.finished() or training.iters_so_far % self._options.checkpoint_interval == 0
        if due and not training.unwritten:
            self._checkpoint()
        if stop and not training.finished():
            raise Stopped(
                f"Stopped by {signal.Signals(stop).name} at {training.timesteps_so_far:,} steps, and saved: "
                f"continue with --resume --log_dir {self._path}",
                stop,
            )
        if self._display:
            self._display.update(training.timesteps_so_far, f"return {self._recent_return()}")

    def _checkpoint(self) -> None:
        training, lines = self._training, logs.settle_logs(self._path, self._logs)
        if training.unwritten and self._marker:
            lines = self._marker.without_last_row(lines)
        checkpoints.save(self._path, self._folder, training, lines, with_best=bool(training.unwritten))
        if training.iters_so_far:
            mpi.on_first_rank(self._comm, self._save_model)
        self._saved_at, self._checkpointed = time.monotonic(), (training.iters_so_far, training.finished())

    def _save_model(self, name: str = "model.npz", **notes: float) -> None:
        notes["timesteps"] = self._training.timesteps_so_far
        save_tree(self._path / name, "model", self._training.agent.saved_form() | {"notes": notes})

    def _recent_return(self) -> str:
        returns = self._training.rewbuffer
        mean = sum(returns) / max(len(returns), 1)
        return format(mean, return_format(mean)) if returns else "(no episode yet)"
