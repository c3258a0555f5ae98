"""A run as a child process with its own MPI world, and passing a request to stop on to all such children."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from baselines_bnn.errors import DIVERGED_STATUS, DivergenceError, TrainingError
from baselines_bnn.experiments.grid import Job
from baselines_bnn.runs import signals
from baselines_bnn.storage.archives import stamp
from baselines_bnn.storage.files import write_json
from baselines_bnn.system.launcher import environment_outside_the_job, mpirun

_HANGUP_SECONDS = 30  # for the runs to save, since after a hang-up nobody is there to repeat the signal
_children: set[subprocess.Popen[bytes]] = set()
_stop_signals: list[tuple[int, float]] = []


@contextmanager
def stoppable() -> Iterator[None]:
    """Within it, a signal makes the children save and exit."""
    _stop_signals.clear()
    with signals.handling(_stop):
        yield


def stop_status() -> int:
    """The exit status for the signal that asked to stop, or 0 if none has."""
    return 128 + _stop_signals[0][0] if _stop_signals else 0


def carry_out(job: Job, folder: Path, give_up: Callable[[], bool] = lambda: False) -> TrainingError | None:
    """Start or resume one run. Gives the cause if it does not finish. `give_up` is asked every second."""
    if _stop_signals:
        return TrainingError("stopped")
    output, config = (folder.with_name(folder.name + suffix) for suffix in (".out", ".json"))
    command = [sys.executable, "-m", "baselines_bnn", job.settings.algorithm, "--resume", f"--log_dir={folder}"]
    command += [f"--config={config}", "--trust"]
    folder.parent.mkdir(parents=True, exist_ok=True)
    write_json(
        config,
        stamp("run") | {"algorithm": job.settings.algorithm, "settings": job.settings.as_json(), "ranks": job.ranks},
    )
    with open(output, "ab") as file:
        start = file.tell()
        child = subprocess.Popen(
            [*mpirun(job.ranks), *command], env=environment_outside_the_job(job.ranks), start_new_session=True,
            stdin=subprocess.DEVNULL, stdout=file, stderr=subprocess.STDOUT,
        )  # fmt: skip
    _children.add(child)
    try:
        while not (_stop_signals or give_up()):
            with suppress(subprocess.TimeoutExpired):
                child.wait(1)
                break
    finally:
        _ask_to_stop(child)
        status = child.wait()
        _children.remove(child)
    if not status:
        return None
    lines = output.read_bytes()[start:].decode(errors="replace").strip().splitlines() or [""]
    cause = next((line for line in reversed(lines) if "Error" in line), lines[-1])
    message = f"{cause if status > 0 else 'killed by ' + signal.Signals(-status).name} (see {output})"
    return (DivergenceError if status == DIVERGED_STATUS else TrainingError)(message)


def _stop(number: int, frame: object) -> None:
    """`carry_out` passes the first signal on. A repeated one ends the children."""
    _stop_signals.append((number, time.monotonic()))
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
