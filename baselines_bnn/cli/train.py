"""The ppo, trpo and ddpg commands."""

from argparse import SUPPRESS
from collections.abc import Sequence

from baselines_bnn.cli import flags
from baselines_bnn.cli.failures import Ending, guard_ranks
from baselines_bnn.errors import UsageError
from baselines_bnn.fields import declared
from baselines_bnn.runs.algorithms import ALGORITHMS
from baselines_bnn.runs.options import RunOptions

# --help starts with these, and goes on with what the presets set. --help-all has the rest too.
_COMMON = (
    "env", "num_timesteps", "seed", "preset", "critic", "num_env", "gamma", "stop_at_return", "max_minutes",
    "env_kwargs", "load_path", "log_dir", "resume", "tensorboard",
)  # fmt: skip
_OF_THE_PAPER = ("alpha", "dropout_tau_V", "keep_prob_V", "mc_samples", "critic_l2_reg")
_OTHERS = (
    "env_wrapper",
    "network",
    "log_info",
    "eval_episodes",
    "eval_interval",
    "overwrite",
    "config",
    "trust",
    "wandb",
    "device",
)


def main(algorithm: str, arguments: Sequence[str], prog: str | None) -> int:
    cls = ALGORITHMS[algorithm]
    parser = flags.Parser(prog, f"Train {algorithm.upper()}. --help-all also lists the flags that no preset uses.")
    parser.usage = "[mpirun -np N] %(prog)s --env TASK [flags]"
    parser.add_argument("--help-all", action="help", help="show every flag and exit")
    rates = [name for name, one in declared(cls).items() if "lr" in one.metadata["aliases"]]
    about = f"the learning rate, which is --{' and --'.join(rates)}"
    parser.add_argument("--lr", "--learning_rate", type=flags.number, default=SUPPRESS, metavar="X", help=about)
    in_recipes = {name for recipe in (cls.tuned, *cls.tuned_critics.values()) for name in recipe}
    shown = (
        None
        if {"--help-all", "--help_all"} & set(arguments)
        else {*_COMMON, *_OF_THE_PAPER, *_OTHERS, *in_recipes, *rates}
    )
    everything = declared(cls) | declared(RunOptions)
    usual = vars(cls.resolve({}))
    groups = {"most runs need only these": [name for name in _COMMON if name in everything]}
    for name, one in everything.items():
        if name not in _COMMON:
            groups.setdefault(one.metadata.get("group", "algorithm" if name in declared(cls) else "run"), []).append(
                name
            )
    for title, names in groups.items():
        flags.add_declared(parser, title, [everything[name] for name in names], shown, usual)
    given = vars(parser.parse(arguments))
    if not (given.get("env") or given.get("config") or given.get("resume")):
        raise UsageError("Name a task with --env, such as --env Walker2d.")

    from baselines_bnn.runs.training import train

    with guard_ranks(ending := Ending()):
        train(algorithm, **given)
    return ending.status
