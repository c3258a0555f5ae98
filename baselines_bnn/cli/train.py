"""The ppo, trpo and ddpg commands."""

from collections.abc import Sequence

from baselines_bnn.cli import flags
from baselines_bnn.cli.failures import guard_ranks
from baselines_bnn.errors import UsageError
from baselines_bnn.fields import declared
from baselines_bnn.runs.algorithms import ALGORITHMS
from baselines_bnn.runs.options import RunOptions
from baselines_bnn.training.settings import declared_group


def main(algorithm: str, arguments: Sequence[str], prog: str | None) -> int:
    cls = ALGORITHMS[algorithm]
    parser = flags.Parser(
        prog,
        f"Train {algorithm.upper()}, by default with the α-BNN critic and the paper's settings; try --preset tuned.",
    )
    parser.usage = "[mpirun -np N] %(prog)s --env TASK [flags]"
    for title in ("task", "run", "logs", "critic", "algorithm"):
        names = [name for name in declared(cls) if declared_group(cls, name) == title]
        flags.add_flags(parser, title, cls if names else RunOptions, names or None)
    given = vars(parser.parse(arguments))
    if not (given.get("env") or given.get("config")):
        raise UsageError("Name a task with --env, such as --env Walker2d.")

    from baselines_bnn.runs.training import train

    return guard_ranks(lambda comm: train(algorithm, comm=comm, **given))
