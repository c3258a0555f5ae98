"""Carrying out a list of runs, each as a process with its own MPI world."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from baselines_bnn.base.errors import BaselinesError, SavedFileError
from baselines_bnn.base.files import write_json
from baselines_bnn.base.launcher import environment_outside_the_job, launcher_size, mpirun
from baselines_bnn.base.progress import duration
from baselines_bnn.base.storage import stamp
from baselines_bnn.experiments import records
from baselines_bnn.experiments.grid import Job
from baselines_bnn.experiments.preflight import jobs_at_a_time
from baselines_bnn.runs import signals

_HANGUP_SECONDS = 30  # for the runs to save, since after a hang-up nobody is there to repeat the signal
_children: set[subprocess.Popen[bytes]] = set()
_stop_signals: list[tuple[int, float]] = []


def is_finished(job: Job, records_dir: Path) -> bool:
    path = records_dir / (job.name + records.SUFFIX)
    if not path.exists():
        return False
    record, wanted = records.read_record(path), job.settings.as_json()
    if differing := [name for name, value in (record.settings or {}).items() if value != wanted[name]]:
        raise SavedFileError(f"{path} was run with another {', '.join(differing)}: remove it to run it again.")
    return record.finished


def run_sweep(jobs: Sequence[Job], log_dir: Path, records_dir: Path, parallel: int | None) -> int:
    """Run what has no record yet, and write its record. Gives the exit status."""
    _stop_signals.clear()
    if launcher_size() == 1 and not parallel:
        parallel = jobs_at_a_time([job for job in jobs if not is_finished(job, records_dir)])
    with signals.handling(_stop), _executor(parallel or 1) as executor:
        if executor is None:  # an MPI worker, whose share is done
            return 0
        pending = [job for job in jobs if not is_finished(job, records_dir)]
        finished, failures = len(jobs) - len(pending), []
        print(f"{finished} of {len(jobs)} runs finished, {len(pending)} to do in {log_dir}", flush=True)
        futures = {executor.submit(_carry_out, job, log_dir.absolute(), records_dir.absolute()): job for job in pending}
        started, steps_done, steps_left = time.monotonic(), 0, sum(job.settings.num_timesteps for job in pending)
        for future in as_completed(futures):
            job, failure = futures[future], future.result()
            if failure and _stop_signals:
                continue
            steps_left -= job.settings.num_timesteps
            if failure:
                failures.append(f"{job.name}: {failure}")
            else:
                finished, steps_done = finished + 1, steps_done + job.settings.num_timesteps
            left = (
                f", about {duration((time.monotonic() - started) * steps_left / steps_done)} left" if steps_done else ""
            )
            print(f"[{finished}/{len(jobs)}{left}] {job.name} {'FAILED' if failure else 'finished'}", flush=True)
    for failure in failures:
        print(f"Failed: {failure}", file=sys.stderr, flush=True)
    if _stop_signals:
        print("Stopped; the same command continues from the checkpoints.", file=sys.stderr, flush=True)
    print(f"Records are in {records_dir}\n{finished} of {len(jobs)} runs finished", flush=True)
    return 128 + _stop_signals[0][0] if _stop_signals else int(bool(failures))


@contextmanager
def _executor(parallel: int) -> Iterator[Any]:
    """Threads that wait on local processes; or under mpirun, ranks 1 and up, with None on those ranks."""
    if launcher_size() == 1:
        with ThreadPoolExecutor(parallel) as threads:
            yield threads
        return
    from baselines_bnn.base import mpi

    comm = mpi.world()
    from mpi4py.futures import MPICommExecutor

    with MPICommExecutor(comm, root=0) as ranks:
        yield ranks


def _carry_out(job: Job, log_dir: Path, records_dir: Path) -> str | None:
    """Start or resume one run. Gives the cause if it fails."""
    if _stop_signals:
        return "stopped"
    folder, output = log_dir / job.name, log_dir / f"{job.name}.out"
    config = log_dir / f"{job.name}.json"
    command = [sys.executable, "-m", "baselines_bnn", job.settings.algorithm, "--resume", f"--log_dir={folder}"]
    command += [f"--config={config}", "--trust"]
    try:
        log_dir.mkdir(parents=True, exist_ok=True)
        write_json(config, stamp("run") | {"algorithm": job.settings.algorithm, "settings": job.settings.as_json()})
        with open(output, "ab") as file:
            child = subprocess.Popen(
                [*mpirun(job.ranks), *command], env=environment_outside_the_job(job.ranks), start_new_session=True,
                stdin=subprocess.DEVNULL, stdout=file, stderr=subprocess.STDOUT,
            )  # fmt: skip
        _children.add(child)
        if _stop_signals:
            _ask_to_stop(child)
        status = child.wait()
        _children.remove(child)
        if status:
            lines = output.read_text(encoding="utf-8", errors="replace").strip().splitlines() or [""]
            cause = next((line for line in reversed(lines) if "Error" in line), lines[-1])
            return f"{cause if status > 0 else 'killed by ' + signal.Signals(-status).name} (see {output})"
        records.reduce_run(folder).save(records_dir)
    except (BaselinesError, OSError) as error:
        return str(error)
    return None


def _stop(number: int, frame: Any) -> None:
    """Ask the running children to save and exit, and start no more. A repeated signal ends them."""
    _stop_signals.append((number, time.monotonic()))
    if len(_stop_signals) == 1:
        for child in list(_children):
            _ask_to_stop(child)
    if number == signal.SIGHUP:
        _end_children_in(_HANGUP_SECONDS)
    elif _stop_signals[-1][1] > _stop_signals[0][1] + signals.ECHO_SECONDS:
        _end_children_in(signals.GRACE_SECONDS)


def _ask_to_stop(child: subprocess.Popen[bytes]) -> None:
    by_open_mpi = "--bind-to" in child.args  # type: ignore[operator]
    child.send_signal(signal.SIGUSR1 if by_open_mpi else signal.SIGTERM)


def _end_children_in(seconds: float) -> None:
    def end() -> None:
        for child in list(_children):
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)  # the ranks end with their mpirun

    timer = threading.Timer(seconds, end)
    timer.daemon = True
    timer.start()
