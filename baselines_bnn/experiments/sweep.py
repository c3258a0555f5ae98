"""Carrying out a list of runs, each as a process with its own MPI world."""

import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

from baselines_bnn.console.progress import duration
from baselines_bnn.errors import BaselinesError, SavedFileError
from baselines_bnn.experiments import processes, records
from baselines_bnn.experiments.grid import Job
from baselines_bnn.experiments.preflight import jobs_at_a_time
from baselines_bnn.system.launcher import launcher_size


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
    if launcher_size() == 1 and not parallel:
        parallel = jobs_at_a_time([job for job in jobs if not is_finished(job, records_dir)])
    with processes.stoppable(), _executor(parallel or 1) as executor:
        if executor is None:  # an MPI worker, whose share is done
            return 0
        pending = [job for job in jobs if not is_finished(job, records_dir)]
        finished, failures = len(jobs) - len(pending), []
        print(f"{finished} of {len(jobs)} runs finished, {len(pending)} to do in {log_dir}", flush=True)
        futures = {executor.submit(_carry_out, job, log_dir.absolute(), records_dir.absolute()): job for job in pending}
        started, steps_done, steps_left = time.monotonic(), 0, sum(job.settings.num_timesteps for job in pending)
        for future in as_completed(futures):
            job, failure = futures[future], future.result()
            if failure and processes.stop_status():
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
    if processes.stop_status():
        print("Stopped; the same command continues from the checkpoints.", file=sys.stderr, flush=True)
    print(f"Records are in {records_dir}\n{finished} of {len(jobs)} runs finished", flush=True)
    return processes.stop_status() or int(bool(failures))


@contextmanager
def _executor(parallel: int) -> Iterator[Any]:
    """Threads that wait on local processes; or under mpirun, ranks 1 and up, with None on those ranks."""
    if launcher_size() == 1:
        with ThreadPoolExecutor(parallel) as threads:
            yield threads
        return
    from baselines_bnn.system import mpi

    comm = mpi.world()
    from mpi4py.futures import MPICommExecutor

    with MPICommExecutor(cast(Any, comm), root=0) as ranks:
        yield ranks


def _carry_out(job: Job, log_dir: Path, records_dir: Path) -> str | None:
    """Start or resume one run, and write its record. Gives the cause if it fails."""
    try:
        if failure := processes.carry_out(job, log_dir / job.name):
            return str(failure)
        records.reduce_run(log_dir / job.name).save(records_dir)
    except (BaselinesError, OSError) as error:
        return str(error)
    return None
