"""What happens around `learn` in a run: its folder, checkpoints, best model and console."""

import math
import signal
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from baselines_bnn.console import messages
from baselines_bnn.console.progress import ProgressDisplay, duration, return_format
from baselines_bnn.envs.description import Task
from baselines_bnn.envs.runners import Finished
from baselines_bnn.errors import UsageError
from baselines_bnn.runs import checkpoints, logs
from baselines_bnn.runs import folder as run_folder
from baselines_bnn.runs.options import RunOptions
from baselines_bnn.runs.signals import Stopped, StopRequest
from baselines_bnn.storage.archives import load_tree
from baselines_bnn.storage.files import lock_folder, replace_atomically
from baselines_bnn.system import mpi, runtime
from baselines_bnn.training.settings import RunSettings

if TYPE_CHECKING:
    from baselines_bnn.training.loop import Training


class RunSupervisor:
    def __init__(self, settings: RunSettings, options: RunOptions, task: Task, comm: Any, cleanup: ExitStack) -> None:
        self._settings, self._options, self._task = settings, options, task
        self._comm, self._cleanup = comm, cleanup
        self._stop = StopRequest()
        self._display: ProgressDisplay | None = None
        self._best, self._was_finished = -math.inf, False
        self.manifest: dict[str, Any] | None = None
        self.notices: list[str] = []
        if options.log_dir:
            self._folder = Path(options.log_dir).expanduser()
            self.manifest, self.notices = mpi.on_first_rank(comm, self._claim)

    def say(self, *lines: str) -> None:
        for line in lines if self._comm.rank == 0 else ():
            messages.write(line, sys.stdout)

    def begin(self, training: "Training") -> None:
        self._training, comm, settings = training, self._comm, self._settings
        training.agent.task = self._task
        if training.evaluator.env is None and settings.evaluates():
            training.evaluator.only_last(training.runner.env)
            self.say("Without an eval_env, only the last policy is evaluated, on the environment that it trained on.")
        if not self._options.log_dir:
            self._folder = mpi.on_first_rank(comm, lambda: run_folder.new_folder(settings))
            mpi.on_first_rank(comm, self._claim)
        if not all(comm.allgather((self._folder / ".lock").exists())):
            raise UsageError(f"Not every host sees {self._folder}: the folder must be on a shared file system.")
        if self.manifest:
            self._resume(self.manifest)
        if self._was_finished:
            return
        mpi.on_first_rank(comm, self._open_folder)
        name = f"{comm.rank}.monitor.csv"
        continued = bool(self.manifest and name in self.manifest["log_lines"])
        env_id = (self._task.id or settings.env).rpartition(":")[2]
        self._episodes = logs.EpisodeLog(self._folder / name, env_id, settings.log_info or [], continued)
        self._cleanup.callback(self._episodes.close)
        self._logs = [name, *(["log.txt", "progress.csv"] if comm.rank == 0 else [])]
        self._cleanup.enter_context(self._stop.listening(runtime.in_command() or comm.size > 1))
        if not self.manifest:
            self._checkpoint()
        if comm.rank == 0:
            self._display = ProgressDisplay(settings.num_timesteps, training.timesteps_so_far, "steps", comm.size == 1)
            self._cleanup.callback(self._display.close)

    def log_episodes(self, episodes: list[Finished]) -> list[Finished]:
        return self._episodes.write(episodes)

    def before_last_evaluation(self) -> None:
        """A longer run has no evaluation here, so the checkpoint for extending this one must not have it either."""
        self._checkpoint(keep=list(self._folder.glob("best.npz")))

    def end_iteration(self, row: dict[str, Any]) -> None:
        training = self._training
        if self._comm.rank == 0 and row.get("eval/return", -math.inf) > self._best:
            self._best = row["eval/return"]
            notes = {"eval_return": self._best, "timesteps": training.timesteps_so_far}
            training.agent.save_with_notes(self._folder / "best.npz", **notes)
        stop = max(self._comm.allgather(self._stop.number))
        due = stop or training.finished() or training.iters_so_far % self._options.checkpoint_interval == 0
        if due and not training.unwritten:
            self._checkpoint()
        if stop and not training.finished():
            raise Stopped(
                f"Stopped by {signal.Signals(stop).name} at {training.timesteps_so_far:,} steps, and saved: "
                f"continue with --resume --log_dir {self._folder}",
                stop,
            )
        if self._display:
            self._display.update(training.timesteps_so_far, f"return {self._recent_return()}")

    def finish(self) -> None:
        training = self._training
        if self._display:
            self._display.close()
            self._save_model()
            run_folder.mark_finished(self._folder)
        self._comm.Barrier()  # so that any rank can read the folder
        last = training.row.get("eval/return")
        noise_free = "" if last is None else f", and {last:{return_format(last)}} without noise"
        self.say(
            f"Finished {training.timesteps_so_far:,} steps in {duration(training.elapsed)} with a return of "
            f"{self._recent_return()} (last {len(training.rewbuffer)} episodes){noise_free}. "
            f"Results are in {self._folder}"
        )

    def _claim(self) -> tuple[dict[str, Any] | None, list[str]]:
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._cleanup.enter_context(lock_folder(self._folder))
        except OSError as error:
            raise UsageError(f"Cannot write to {self._folder}: {error.strerror}.") from error
        if self._options.resume:
            return run_folder.inspect_for_resume(self._folder, self._settings, self._comm.size)
        if run_folder.run_files(self._folder) and not self._options.overwrite:
            raise UsageError(f"{self._folder} already holds a run: pass --resume to continue it, or --overwrite.")
        return None, []

    def _resume(self, manifest: dict[str, Any]) -> None:
        training, comm = self._training, self._comm
        checkpoints.restore(self._folder / "checkpoint", training, manifest)
        finished = mpi.on_first_rank(comm, lambda: run_folder.read_metadata(self._folder)["finished"])
        if finished and training.finished():
            self._was_finished, training.unwritten = True, None
            self.say("The run has already taken these steps, and its folder stays as it is.")
            return
        self.say(f"Resuming at {training.timesteps_so_far:,} steps.")
        if lost := mpi.gather_lists(comm, [] if training.runner.replayed else [str(comm.rank)]):
            self.say(
                f"The episode in progress on rank {', '.join(lost)} is too long to replay or did not replay, so a "
                "new one starts: the continuation is not exact."
            )

    def _open_folder(self) -> None:
        folder, settings, options = self._folder, self._settings, self._options
        if not self.manifest:
            run_folder.clear(folder)
        resumed_at = self._training.timesteps_so_far if self.manifest else None
        # First, so that a run whose logs are being cut back is no longer marked as finished.
        ranks = self.manifest["ranks"] if self.manifest and self._training.finished() else self._comm.size
        run_folder.write_metadata(folder, settings, ranks, resumed_at)
        if self.manifest:
            self._rewind_best(folder / "checkpoint" / str(self.manifest["serial"]) / "best.npz")
            logs.rewind_logs(folder, self.manifest["log_lines"])
        logs.open_progress(folder, self.manifest is not None, options.tensorboard, self._cleanup)
        if options.wandb:
            config = {"algorithm": settings.algorithm, **settings.as_json(), "ranks": ranks}
            run_id = logs.open_wandb(folder, options.wandb, run_folder.read_metadata(folder).get("wandb_id"), config)
            run_folder.update_metadata(folder, wandb_id=run_id)

    def _rewind_best(self, kept: Path) -> None:
        best = self._folder / "best.npz"
        if kept.exists():
            with replace_atomically(best, "wb") as file:
                file.write(kept.read_bytes())
        elif self._training.unwritten:
            best.unlink(missing_ok=True)
        if best.exists():
            self._best = load_tree(best, "model")["notes"]["eval_return"]

    def _checkpoint(self, keep: list[Path] | None = None) -> None:
        lines = logs.settle_logs(self._folder, self._logs)
        checkpoints.save(self._folder / "checkpoint", self._training, lines, keep or ())
        if self._training.iters_so_far:
            mpi.on_first_rank(self._comm, self._save_model)

    def _save_model(self) -> None:
        self._training.agent.save_with_notes(self._folder / "model.npz", timesteps=self._training.timesteps_so_far)

    def _recent_return(self) -> str:
        returns = self._training.rewbuffer
        mean = sum(returns) / max(len(returns), 1)
        return format(mean, return_format(mean)) if returns else "(no episode yet)"
