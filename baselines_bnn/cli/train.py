"""The ppo, trpo and ddpg commands."""

from collections.abc import Sequence
from dataclasses import fields

from baselines_bnn.base.errors import UsageError
from baselines_bnn.cli import flags
from baselines_bnn.cli.failures import guard_ranks
from baselines_bnn.runs.algorithms import ALGORITHMS
from baselines_bnn.runs.run import RunOptions, run
from baselines_bnn.training.settings import CriticSettings


def main(algorithm: str, arguments: Sequence[str], prog: str | None) -> int:
    cls = ALGORITHMS[algorithm]
    parser = flags.Parser(
        prog, f"Train {algorithm.upper()}, by default with the α-BNN critic and the paper's settings."
    )
    parser.usage = "[mpirun -np N] %(prog)s --env TASK [flags]"
    task = ["env", "seed", "num_timesteps", "load_path"]
    critic = [*(field.name for field in fields(CriticSettings)), "critic_l2_reg", "normalize_returns"]
    flags.add_flags(parser, "task", cls, task)
    flags.add_flags(parser, "run", RunOptions)
    flags.add_flags(parser, "critic", cls, critic)
    flags.add_flags(parser, "algorithm", cls, [field.name for field in fields(cls) if field.name not in task + critic])
    parsed = parser.parse(arguments)
    if not parsed.env:
        raise UsageError("Name a task with --env, such as --env Walker2d.")
    settings, options = flags.build(cls, parsed), flags.build(RunOptions, parsed)
    return guard_ranks(lambda comm: run(settings, options, comm))
