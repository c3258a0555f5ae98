"""One training run as the commands make it: folder, checkpoints, best model, signals and console around `learn`."""

import math
import shutil
import signal
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from baselines_bnn import logger
from baselines_bnn.base import mpi
from baselines_bnn.base.capacity import require_memory
from baselines_bnn.base.errors import BaselinesError, UsageError
from baselines_bnn.base.files import lock_folder
from baselines_bnn.base.launcher import rank_on_this_host
from baselines_bnn.base.log_readers import read_progress
from baselines_bnn.base.ranges import check_ranges
from baselines_bnn.base.runtime import start_tensorflow
from baselines_bnn.base.storage import load_tree, model_path
from baselines_bnn.runs import checkpoints
from baselines_bnn.runs import folder as run_folder
from baselines_bnn.runs.console import ProgressDisplay, duration
from baselines_bnn.training.settings import RunSettings, setting

if TYPE_CHECKING:
    from baselines_bnn.training.loop import Training

_PROCESS_BYTES = 0.8e9  # a rank with TensorFlow loaded and its loops compiled


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """How a run is carried out. None of this changes its numbers, so all of it may differ on --resume."""

    log_dir: str | None = setting(None, "the run's folder (default: a new one under logs/)")
    resume: bool = setting(False, "continue the run in --log_dir, or start it if there is none")
    overwrite: bool = setting(False, "replace the run in --log_dir")
    checkpoint_interval: int = setting(25, "save a checkpoint every N iterations (DDPG: epochs)")
    tensorboard: bool = setting(False, "also write TensorBoard events, to tb/")
    device: str = setting("cpu", "cpu; gpu, to spread a host's ranks over its GPUs; or gpu:N")
    allow_other_task: bool = setting(False, "accept a --load_path from another task with the same spaces")

    def __post_init__(self) -> None:
        check_ranges(vars(self))
        if self.resume and self.overwrite:
            raise UsageError("--resume and --overwrite exclude each other.")
        if self.resume and not self.log_dir:
            raise UsageError("--resume needs --log_dir, the folder of the run.")
        kind, colon, index = self.device.partition(":")
        if self.device != "cpu" and not (kind == "gpu" and (index.isdigit() or not colon)):
            raise UsageError(f"device must be cpu, gpu or gpu:N, not {self.device!r}.")


class Stopped(BaselinesError):
    """A signal ended the run, after a checkpoint."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.exit_status = 128 + signal_number


def run(settings: RunSettings, options: RunOptions, comm: Any) -> None:
    """Train to the end. Nothing in the folder changes until every check has passed."""
    from gymnasium.spaces import flatdim

    from baselines_bnn.bench.monitor import Monitor
    from baselines_bnn.envs.spaces import as_gymnasium_space
    from baselines_bnn.envs.tasks import make_task, resolve_task

    env_id, notice = resolve_task(settings.env)
    settings = replace(settings, env=env_id).resolved()
    with ExitStack() as cleanup:
        env = cleanup.enter_context(Monitor(make_task(env_id), None, allow_early_resets=True))
        eval_env = None if settings.eval_interval == 0 else cleanup.enter_context(make_task(env_id))
        sizes = (flatdim(as_gymnasium_space(space)) for space in (env.observation_space, env.action_space))
        require_memory({"TensorFlow itself": _PROCESS_BYTES, **settings.memory_needs(*sizes)})
        supervisor = _Supervisor(settings, options, env, comm, cleanup)
        load_path = None if supervisor.manifest else settings.load_path
        if load_path:
            _check_load_path(load_path, env_id, options)
        for line in filter(None, [notice, _describe(settings, comm.size), *supervisor.notices]):
            supervisor.say(line)
        start_tensorflow(options.device, rank_on_this_host(), needs_keras=":" in env_id)
        comm.Barrier()
        settings.learn(env, eval_env=eval_env, load_path=load_path, comm=comm, _supervisor=supervisor)
        supervisor.finish()


def check_task(path: Path, saved_id: str | None, env_id: str) -> None:
    """Spaces alone do not tell tasks apart: HalfCheetah's are Walker2d's."""
    from baselines_bnn.envs.tasks import task_name

    if saved_id and task_name(saved_id) != task_name(env_id):
        raise UsageError(f"{path} was trained on {saved_id}, not {env_id}; pass --allow_other_task if you mean that.")


def _check_load_path(load_path: str, env_id: str, options: RunOptions) -> None:
    path = model_path(load_path)
    saved_id = load_tree(path, "model").get("env_id")
    if not options.allow_other_task:
        check_task(path, saved_id, env_id)
    if options.log_dir and path.resolve().parent == Path(options.log_dir).expanduser().resolve():
        raise UsageError("--load_path is inside --log_dir, where the new run would replace it: choose another folder.")


def _describe(settings: RunSettings, ranks: int) -> str:
    s, batch = settings, settings.steps_per_iteration * ranks
    critic = {
        "alpha": f"α-BNN critic (α {s.alpha}, τ {s.dropout_tau_V}, keep_prob {s.keep_prob_V}, K {s.mc_samples}, "
        f"{s.energy} energy, L2 {s.critic_l2_reg})",
        "l2": f"L2 critic ({s.critic_l2_reg})",
        "plain": "plain critic",
    }[s.critic]
    return (
        f"{s.algorithm.upper()} on {s.env}, {critic}, seed {s.seed}: {s.num_timesteps:,} steps on {ranks} "
        f"rank{'s' * (ranks > 1)}, in {math.ceil(s.num_timesteps / batch):,} {s.iteration_name}s of {batch:,}"
    )


class _Supervisor:
    def __init__(self, settings: RunSettings, options: RunOptions, monitor: Any, comm: Any, cleanup: ExitStack) -> None:
        self._settings, self._options, self._monitor, self._comm, self._cleanup = (
            settings,
            options,
            monitor,
            comm,
            cleanup,
        )
        self._signal = 0
        self._display: ProgressDisplay | None = None
        self._best = -math.inf
        self.manifest: dict[str, Any] | None = None
        self.notices: list[str] = []
        if options.log_dir:
            self._folder = Path(options.log_dir).expanduser()
            self.manifest, self.notices = mpi.on_first_rank(comm, self._claim)

    def say(self, line: str) -> None:
        if self._comm.rank == 0:
            print(line, flush=True)

    def begin(self, training: "Training") -> None:
        self._training, comm = training, self._comm
        training.agent.env_id = self._settings.env  # with its module, so that `play` can make it
        if not self._options.log_dir:
            self._folder = mpi.on_first_rank(comm, lambda: run_folder.new_folder(self._settings))
            mpi.on_first_rank(comm, self._claim)
        if not all(comm.allgather((self._folder / ".lock").exists())):
            raise UsageError(f"Not every host sees {self._folder}: the folder must be on a shared file system.")
        if self.manifest:
            checkpoints.restore(self._folder / "checkpoint", training, self.manifest)
            lost = mpi.gather_lists(comm, [] if training.runner.replayed else [str(comm.rank)])
            self.say(f"Resuming at {training.timesteps_so_far:,} steps.")
            if lost:
                self.say(
                    f"The episode in progress on rank {', '.join(lost)} is too long to replay or did not replay, so a "
                    "new one starts: the continuation is not exact."
                )
        mpi.on_first_rank(comm, self._open_folder)
        name = f"{comm.rank}.monitor.csv"
        self._monitor._open(self._folder / name, append=bool(self.manifest and name in self.manifest["log_lines"]))
        self._logs = [name, *(["log.txt", "progress.csv"] if comm.rank == 0 else [])]
        for number in (signal.SIGTERM, signal.SIGINT):
            self._cleanup.callback(signal.signal, number, signal.signal(number, self._note_signal))
        self._saved_at = training.iters_so_far
        if not self.manifest:
            self._checkpoint()
        if comm.rank == 0:
            self._display = ProgressDisplay(
                self._settings.num_timesteps, training.timesteps_so_far, "steps", comm.size == 1
            )
            self._cleanup.callback(self._display.close)

    def end_iteration(self, training: "Training", row: dict[str, Any]) -> None:
        if self._display:
            self._display.update(training.timesteps_so_far, f"return {_recent_return(training)}")
            if row.get("eval/return", -math.inf) > self._best:
                self._best = row["eval/return"]
                notes = {"eval_return": self._best, "timesteps": training.timesteps_so_far}
                training.agent.save_with_notes(self._folder / "best.npz", **notes)
        stop = max(self._comm.allgather(self._signal))
        if stop or training.iters_so_far % self._options.checkpoint_interval == 0:
            self._checkpoint()
        if stop and not training.finished():
            raise Stopped(
                f"Stopped by {signal.Signals(stop).name} at {training.timesteps_so_far:,} steps, and saved: "
                f"continue with --resume --log_dir {self._folder}",
                stop,
            )

    def finish(self) -> None:
        training = self._training
        if self._saved_at != training.iters_so_far:
            self._checkpoint()
        if self._display:
            self._display.close()
            self._save_model()
            run_folder.mark_finished(self._folder)
        self.say(
            f"Finished {training.timesteps_so_far:,} steps in {duration(training.elapsed)} with a return of "
            f"{_recent_return(training)} (last {len(training.rewbuffer)} episodes). Results are in {self._folder}"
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

    def _open_folder(self) -> None:
        folder, resuming = self._folder, self.manifest is not None
        if self.manifest:
            if (folder / "best.npz").exists():
                self._best = load_tree(folder / "best.npz", "model")["notes"]["eval_return"]
            run_folder.rewind_logs(folder, self.manifest["log_lines"])
        else:
            run_folder.clear(folder)
        resumed_at = self._training.timesteps_so_far if resuming else None
        run_folder.write_metadata(folder, self._settings, self._comm.size, resumed_at)
        formats = [
            logger.HumanOutputFormat(folder / "log.txt", append=resuming),
            logger.CSVOutputFormat(folder / "progress.csv", append=resuming),
        ]
        if self._options.tensorboard or (folder / "tb").exists():
            # An event file cannot be shortened, so it is written anew from the rows that stay.
            shutil.rmtree(folder / "tb", ignore_errors=True)
            formats.append(logger.TensorBoardOutputFormat(folder / "tb"))
            for row in read_progress(folder / "progress.csv").rows:
                formats[-1].writekvs({key: value for key, value in row.items() if not math.isnan(value)})
        logger.Logger.CURRENT = logger.Logger(str(folder), formats)
        self._cleanup.callback(logger.reset)
        if not resuming:
            logger.log(f"Logging to {folder}")

    def _checkpoint(self) -> None:
        checkpoints.save(self._folder / "checkpoint", self._training, run_folder.settle_logs(self._folder, self._logs))
        self._saved_at = self._training.iters_so_far
        if self._saved_at:
            mpi.on_first_rank(self._comm, self._save_model)

    def _save_model(self) -> None:
        self._training.agent.save_with_notes(self._folder / "model.npz", timesteps=self._training.timesteps_so_far)

    def _note_signal(self, number: int, frame: Any) -> None:
        """The ranks stop together at the end of the iteration. A second Ctrl-C ends the process at once."""
        self._signal = number
        signal.signal(signal.SIGINT, signal.SIG_DFL)


def _recent_return(training: "Training") -> str:
    returns = training.rewbuffer
    return f"{sum(returns) / len(returns):,.1f}" if returns else "(no episode yet)"
