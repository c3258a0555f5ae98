"""How a command ends when something goes wrong: the cause once, a non-zero exit, and no rank left waiting."""

import io
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from baselines_bnn.console import messages
from baselines_bnn.errors import DIVERGED_STATUS, BaselinesError, DivergenceError, UsageError
from baselines_bnn.system import runtime
from baselines_bnn.system.launcher import launcher_rank

_SECONDS_TO_AGREE = 3.0


class Ending:
    """Holds the exit status once a guard's block is left."""

    status = 0


def run_command(main: Callable[[], int | None]) -> NoReturn:
    """Run a `main` that needs no MPI, and exit with its status."""
    with guard() as ending:
        ending.status = main() or 0
    sys.exit(ending.status)


def run_script(main: Callable[[], object]) -> NoReturn:
    """Run the `main` of a baselines-style script, quietly and with both guards, and exit."""
    with guard() as ending, guard_ranks(ending):
        main()
    sys.exit(ending.status)


@contextmanager
def guard() -> Iterator[Ending]:
    """For errors that every process meets alike, as in parsing flags."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # for α on a Latin-1 console, and names that are not UTF-8
        sys.stdout.reconfigure(errors="backslashreplace")
    ending = Ending()
    try:
        with runtime.command():
            yield ending
    except (BaselinesError, OSError, MemoryError, KeyboardInterrupt) as error:
        if not launcher_rank():  # another rank's failing exit could make mpirun kill rank 0 before it names the cause
            messages.write(_describe(error), sys.stderr)
            ending.status = _status(error)


@contextmanager
def guard_ranks(ending: Ending) -> Iterator[None]:
    """For work that may fail on one rank, on some, or on all."""
    from baselines_bnn.system import mpi

    comm = mpi.world()
    side_channel = comm.Dup()  # the other ranks may be inside a collective operation on `comm`
    try:
        yield
        return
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
    ending.status = status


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
    if isinstance(error, DivergenceError):
        return DIVERGED_STATUS
    return getattr(error, "exit_status", 2 if isinstance(error, UsageError) else 1)
