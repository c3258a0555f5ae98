"""baselines-bnn and the run scripts: from a command's name to its module."""

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module

import argcomplete

from baselines_bnn.cli.failures import guard
from baselines_bnn.errors import UsageError
from baselines_bnn.version import VERSION

_COMMANDS = {
    "play": "evaluate, show, record or export a saved agent",
    "sweep": "run a grid of experiments",
    "tune": "search for good settings",
    "report": "make tables and figures from runs",
    "legacy": "run an old baselines script without an edit",
}


def main(command: str | None = None, arguments: Sequence[str] | None = None) -> int:
    """Run `command`, or the one that the first argument names. Gives the exit status."""
    with guard() as ending:
        ending.status = _choose(command, list(sys.argv[1:] if arguments is None else arguments))() or 0
    return ending.status


def _being_completed() -> str:
    """The command whose flags the shell asks for. If it asks for a command, this answers and exits."""
    from baselines_bnn.runs.algorithms import ALGORITHMS

    finished_words = os.environ["COMP_LINE"][: int(os.environ["COMP_POINT"])].rpartition(" ")[0].split()
    if len(finished_words) < 2:
        parser = argparse.ArgumentParser()
        parser.add_argument("command", choices=[*ALGORITHMS, *_COMMANDS])
        argcomplete.autocomplete(parser)
    os.environ["_ARGCOMPLETE"] = "2"  # the words that come before the command's own
    return finished_words[1]


def _choose(command: str | None, arguments: list[str]) -> Callable[[], int | None]:
    prog = None
    if command is None:
        command = _being_completed() if "_ARGCOMPLETE" in os.environ else arguments.pop(0) if arguments else ""
        prog = f"baselines-bnn {command}"
    from baselines_bnn.runs.algorithms import ALGORITHMS  # here, since NumPy reads its thread limit when it is imported

    commands = {name: f"train {name.upper()}" for name in ALGORITHMS} | _COMMANDS
    if command in ("-h", "--help"):
        lines = (f"  {name:<11}{summary}" for name, summary in commands.items())
        return partial(
            print, "usage: baselines-bnn COMMAND [flags]; each command has its own --help\n", *lines, sep="\n"
        )
    if command == "--version":
        return partial(print, VERSION)
    if command not in commands:
        given = f", not {command!r}" if command else ""
        raise UsageError(f"The command must be one of {', '.join(commands)}{given}.")
    if command in ALGORITHMS:
        return partial(import_module("baselines_bnn.cli.train").main, command, arguments, prog)
    module = "legacy.command" if command == "legacy" else f"cli.{command}"
    return partial(import_module(f"baselines_bnn.{module}").main, arguments, prog)
