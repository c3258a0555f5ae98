"""The play command."""

from collections.abc import Sequence

from baselines_bnn.cli import flags
from baselines_bnn.runs.play import PlayOptions, play


def main(arguments: Sequence[str], prog: str | None) -> int:
    parser = flags.Parser(prog, "Evaluate a saved agent, show it, record it, plot its value, or export it.")
    parser.add_argument("run", metavar="RUN", help="a run's folder, a model's file, or builtin:walker2d-ppo")
    flags.add_flags(parser, "play", PlayOptions)
    parsed = parser.parse(arguments)
    play(parsed.run, flags.build(PlayOptions, parsed))
    return 0
