"""How a command ends when something goes wrong: the cause once, a non-zero exit, and no rank left waiting."""

import io
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from baselines_bnn.console import messages
from baselines_bnn.errors import BaselinesError, UsageError
from baselines_bnn.system import runtime
from baselines_bnn.system.launcher import launcher_rank

_SECONDS_TO_AGREE = 3.0


def run_script(main: Callable[[], object]) -> NoReturn:
    """Run the `main` of a baselines-style script, quietly and with both guards, and exit."""
    sys.exit(guard(lambda: guard_ranks(lambda comm: main())))


def guard(command: Callable[[], int | None]) -> int:
    """The exit status of `command`, for errors that every process meets alike, as in parsing flags."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # for α on a Latin-1 console, and names that are not UTF-8
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with runtime.command():
            return command() or 0
    except (BaselinesError, OSError, MemoryError, KeyboardInterrupt) as error:
        if launcher_rank():
            return 0  # a failing exit here could make mpirun kill rank 0 before it has named the cause
        messages.write(_describe(error), sys.stderr)
        return _status(error)


def guard_ranks(command: Callable[[Any], object]) -> int:
    """The exit status of `command(comm)`, which may fail on one rank, on some, or on all."""
    from baselines_bnn.system import mpi

    comm = mpi.world()
    side_channel = comm.Dup()  # the other ranks may be inside a collective operation on `comm`
    try:
        command(comm)
        return 0
    except SystemExit as error:  # argparse has had its say; but one rank that leaves alone still ends them all
        message, status = ("", error.code or 0) if isinstance(error.code, int | None) else (str(error.code), 1)
    except BaseException as error:
        message, status = _describe(error), _status(error)
    everyone_failed, deadline = side_channel.Ibarrier(), time.monotonic() + _SECONDS_TO_AGREE
    while not everyone_failed.Test():
        # Higher ranks wait a little longer, so that of several with one cause only the first speaks.
        if time.monotonic() > deadline + min(comm.rank, 8) / 4:
            print(f"Rank {comm.rank}: {message or 'it called sys.exit.'}", file=sys.stderr)
            mpi.abort(comm, status or 1)
        time.sleep(0.01)
    if comm.rank == 0 and message:
        with suppress(OSError):  # the terminal may have been closed
            messages.write(message, sys.stderr)
    side_channel.Barrier()
    return status


def _describe(error: BaseException) -> str:
    if hasattr(error, "exit_status"):
        return str(error)
    if isinstance(error, KeyboardInterrupt):
        return "Interrupted."
    if isinstance(error, BaselinesError):
        return f"Error: {error}"
    if isinstance(error, OSError) and error.strerror:
        return f"Error: {error.strerror}" + (f": {error.filename}" if error.filename else ".")
    if isinstance(error, MemoryError):
        return f"Error: out of memory ({error})."
    return "".join(traceback.format_exception(error)).rstrip()


def _status(error: BaseException) -> int:
    if isinstance(error, KeyboardInterrupt):
        return 130
    return getattr(error, "exit_status", 2 if isinstance(error, UsageError) else 1)
