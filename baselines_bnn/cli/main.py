"""baselines-bnn and the run scripts: from a command's name to its module."""

import sys
from collections.abc import Sequence
from importlib import import_module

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
    return guard(lambda: _dispatch(command, list(sys.argv[1:] if arguments is None else arguments)))


def _dispatch(command: str | None, arguments: list[str]) -> int:
    prog = None
    if command is None:
        command = arguments.pop(0) if arguments else ""
        prog = f"baselines-bnn {command}"
    from baselines_bnn.runs.algorithms import ALGORITHMS  # here, since NumPy reads its thread limit when it is imported

    commands = {name: f"train {name.upper()}" for name in ALGORITHMS} | _COMMANDS
    if command in ("-h", "--help"):
        print("usage: baselines-bnn COMMAND [flags]; each command has its own --help\n")
        print("\n".join(f"  {name:<11}{summary}" for name, summary in commands.items()))
        return 0
    if command == "--version":
        print(VERSION)
        return 0
    if command not in commands:
        given = f", not {command!r}" if command else ""
        raise UsageError(f"The command must be one of {', '.join(commands)}{given}.")
    if command in ALGORITHMS:
        return import_module("baselines_bnn.cli.train").main(command, arguments, prog)
    return import_module(
        "baselines_bnn.legacy.command" if command == "legacy" else f"baselines_bnn.cli.{command}"
    ).main(arguments, prog)
