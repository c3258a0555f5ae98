"""The tune command."""

import re
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from baselines_bnn.cli import flags
from baselines_bnn.console.messages import notice
from baselines_bnn.errors import UsageError
from baselines_bnn.experiments.tuning.plan import Plan
from baselines_bnn.fields import checked, declared, idle_notices, switched_off
from baselines_bnn.runs.algorithms import ALGORITHMS, settings_class
from baselines_bnn.runs.trust import require_trusted
from baselines_bnn.system.launcher import launcher_size


def main(arguments: Sequence[str], prog: str | None) -> int:
    parser = flags.Parser(prog, "Search for good settings, and write them for --config. Run it again to continue.")
    parser.usage = f"%(prog)s {{{','.join(ALGORITHMS)}}} --envs TASK ... [flags]"
    parser.epilog = "Any flag of the algorithm's own command fixes that setting for all trials."
    parser.add_argument("--envs", "--env", nargs="+", action="extend", metavar="TASK", help="as for a run's --env")
    parser.add_argument(
        "--space", type=Path, metavar="FILE", help="the settings to search (default: see docs/tuning.md)"
    )
    parser.add_argument("--log_dir", type=Path, help="the search's folder (default: logs/tune-ALGORITHM-TASKS)")
    flags.add_flags(parser, "search", Plan)
    if not arguments or arguments[0].startswith("-"):
        parser.parse([argument for argument in arguments if argument in ("-h", "--help")])
        raise UsageError(f"Name the algorithm first: {', '.join(ALGORITHMS)}.")
    cls = settings_class(arguments[0])
    flags.add_flags(parser, "fixed settings", cls, [name for name in declared(cls) if name not in ("env", "seed")])
    parsed = parser.parse(arguments[1:])
    plan, given = flags.build(Plan, parsed), {n: v for n, v in vars(parsed).items() if n in declared(cls)}
    if not parsed.envs:
        raise UsageError("Name one task or several with --envs, such as --envs Hopper Walker2d.")
    if launcher_size() > 1:
        raise UsageError("A search starts its own processes: leave mpirun out, and give --ranks or --jobs.")
    if not (find_spec("optuna") and find_spec("tomli_w")):
        raise UsageError("A search needs Optuna and Tomli-W: pip install 'baselines_bnn[tune]'.")

    from baselines_bnn.envs.tasks import resolve_task
    from baselines_bnn.experiments.tuning.search import Search
    from baselines_bnn.experiments.tuning.space import BUILT_IN, Space

    envs = list(dict.fromkeys(resolve_task(env)[0] for env in parsed.envs))
    space = Space(parsed.space or BUILT_IN / f"{cls.algorithm}.toml", cls, given)
    require_trusted(parsed.space, space.choices(), [checked(cls, given)], plan.trust)
    idle = space.never_effective(envs[0], plan.ranks)
    notice(*idle_notices(switched_off(Plan, plan) | idle, [*vars(parsed), *idle]))
    name = re.sub(r"[^\w.-]", "_", "-".join(["tune", cls.algorithm, *envs]))[:150]
    return Search(cls, envs, given, plan, space, parsed.log_dir or Path("logs", name)).run()
