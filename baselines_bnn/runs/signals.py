"""Stopping: a first signal asks for a checkpoint at the end of the iteration, and a repeated one ends the run."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from baselines_bnn.errors import BaselinesError

# SIGUSR1 is for launchers that kill their ranks soon after passing on a SIGTERM, as Open MPI's does.
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1)
ECHO_SECONDS = 0.2  # a scheduler and a launcher may each deliver the same request
GRACE_SECONDS = 2.0  # after a repeated signal, for a checkpoint that is nearly written


class Stopped(BaselinesError):
    """A signal ended the run, after a checkpoint."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.exit_status = 128 + signal_number


@contextmanager
def handling(handler: Callable[[int, object], None]) -> Iterator[None]:
    """Within it, the stop signals go to `handler`. Under nohup, SIGHUP stays ignored."""
    with ExitStack() as restore:
        for number in _STOP_SIGNALS:
            previous = signal.getsignal(number)
            if previous is not None and (number, previous) != (signal.SIGHUP, signal.SIG_IGN):
                restore.callback(signal.signal, number, signal.signal(number, handler))
        yield


class StopRequest:
    """`number` is that of the first signal, or 0."""

    def __init__(self) -> None:
        self.number, self._time = 0, 0.0

    @contextmanager
    def listening(self, owns_process: bool) -> Iterator[None]:
        """In someone else's process, such as a notebook's, a repeated signal does what it would do without us."""
        with ExitStack() as self._listening:
            if threading.current_thread() is threading.main_thread():  # no other may set handlers
                self._owns_process = owns_process
                self._listening.enter_context(handling(self._note))
                if owns_process:
                    self._listening.enter_context(_watchdog())
            yield

    def _note(self, number: int, frame: object) -> None:
        if not self.number:
            self.number, self._time = number, time.monotonic()
        elif not self._owns_process and time.monotonic() > self._time + ECHO_SECONDS:
            self._listening.close()
            signal.raise_signal(number)


@contextmanager
def _watchdog() -> Iterator[None]:
    """Python runs no handler while a rank waits in MPI or in a simulator, but it tells this thread through a pipe."""
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    over = threading.Event()

    def watch() -> None:
        first = None
        with open(reading, "rb", buffering=0) as pipe:
            while received := pipe.read(1):
                if received[0] in _STOP_SIGNALS:
                    first = first or time.monotonic()
                    if time.monotonic() > first + ECHO_SECONDS and not over.wait(GRACE_SECONDS):
                        os._exit(128 + received[0])

    previous = signal.set_wakeup_fd(writing)
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        over.set()
        signal.set_wakeup_fd(previous)
        os.close(writing)
