"""Each measurement prints a Markdown table."""

import argparse
from collections.abc import Iterable
from pathlib import Path

from baselines_bnn.cli.failures import run_command
from baselines_bnn.system.runtime import start_tensorflow


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("known", help="error and coverage on a task whose values are known")
    for name, text in (("coverage", "the diagnostics of runs or records"), ("shift", "telling changed tasks apart")):
        commands.add_parser(name, help=text).add_argument("runs", nargs="+", type=Path)
    questions = commands.add_parser("questions", help="train agents, and score return_interval, unfamiliar and watch")
    questions.add_argument("--logs", type=Path, default=Path("logs/questions"), help="default: %(default)s")
    questions.add_argument("--results", type=Path, default=Path("results/questions"), help="default: %(default)s")
    questions.add_argument("--jobs", type=int, choices=range(1, 10), default=2, help="default: %(default)s")
    args = parser.parse_args()
    if args.command == "questions":
        from studies.uncertainty import study

        studies = study.run(args.logs, args.results, args.jobs)
        for table in (study.intervals, study.familiarity, study.detection, study.summary):
            print()
            _print(table(studies))
        return
    start_tensorflow(needs_keras=False)
    from studies.uncertainty import calibration, shift

    if args.command == "known":
        _print(calibration.known_values())
    else:
        _print((calibration.logged if args.command == "coverage" else shift.detection)(args.runs))


def _print(rows: Iterable[dict[str, str]]) -> None:
    for index, row in enumerate(rows):
        if not index:
            print(f"| {' | '.join(row)} |\n{'|---' * len(row)}|")
        print(f"| {' | '.join(row.values())} |", flush=True)


if __name__ == "__main__":
    run_command(main)
