"""The legacy command."""

import argparse
import os
import runpy
import sys
import sysconfig
import traceback
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from baselines_bnn.cli.failures import Ending, guard_ranks
from baselines_bnn.console import messages
from baselines_bnn.envs.video import load_osmesa
from baselines_bnn.errors import BaselinesError, UsageError
from baselines_bnn.system.launcher import launcher_size
from baselines_bnn.system.runtime import start_tensorflow

_NOT_THE_SCRIPTS = (f"{Path(__file__).parents[1]}{os.sep}", "<", *map(sysconfig.get_path, ("stdlib", "purelib")))


def main(arguments: Sequence[str], prog: str | None) -> int:
    parser = argparse.ArgumentParser(
        prog,
        description="Run a script that was written for baselines, old Gym and TensorFlow 1, without an edit.",
        epilog="These flags come before the script. All that follows its name is its own.",
        allow_abbrev=False,
    )
    parser.add_argument("--fork2017", action="store_true", help="the script was written for the paper's 2017 fork")
    parser.add_argument("--critic", choices=["alpha"], help="give every agent the α-BNN critic")
    parser.add_argument("-m", dest="is_module", action="store_true", help="SCRIPT is a module, as in python -m")
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="SCRIPT ARGS")
    parsed = parser.parse_args(arguments)
    if not parsed.command:
        raise UsageError("Name a script, or a module after -m.")
    if not (parsed.is_module or Path(parsed.command[0]).is_file()):
        raise UsageError(f"There is no script {parsed.command[0]}.")
    if launcher_size() > 1:
        with guard_ranks(ending := Ending()):
            _run(parsed)
        return ending.status
    _run(parsed)
    return 0


def _run(parsed: argparse.Namespace) -> None:
    load_osmesa()
    start_tensorflow()
    from baselines_bnn.legacy import hooks, old_baselines, sessions

    hooks.install(parsed.fork2017, bool(parsed.critic))
    sessions.reset_default_graph()
    if parsed.critic:
        old_baselines.switch_to_alpha(parsed.fork2017)
        messages.notice("Every critic of this script is the α-BNN.")
    name, sys.argv = parsed.command[0], list(parsed.command)
    sys.path.insert(0, os.getcwd() if parsed.is_module else str(Path(name).resolve().parent))
    if parsed.is_module:
        try:
            name = old_baselines.real_name(name, parsed.fork2017) if name.startswith("baselines.") else name
            if not find_spec(name):
                raise ImportError(f"There is no module {name}.")
        except ImportError as error:
            raise UsageError(str(error)) from error
    try:
        if parsed.is_module:
            runpy.run_module(name, run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(name, run_name="__main__")
    except SystemExit as leaving:
        if leaving.code:  # a rank that has finished its part must not end the others
            raise
    except (BaselinesError, OSError) as error:
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [frame for frame in frames if not frame.filename.startswith(_NOT_THE_SCRIPTS)]
        if not theirs:
            raise
        place = f"{theirs[-1].filename}, line {theirs[-1].lineno}"
        raise BaselinesError(f"{error}\n  at {place}: {theirs[-1].line}") from error
