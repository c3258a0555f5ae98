"""The sweep command."""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from baselines_bnn.cli import flags
from baselines_bnn.console.messages import notice
from baselines_bnn.errors import UsageError
from baselines_bnn.experiments import grid, preflight, sweep
from baselines_bnn.fields import COUNT, Flags, check
from baselines_bnn.runs.trust import require_trusted
from baselines_bnn.storage import literals
from baselines_bnn.system.launcher import launcher_rank, launcher_size
from baselines_bnn.training.settings import RunSettings

_CHECKOUT = Path(__file__).parents[2]
_FOR_EVERY_RUN = ("env_kwargs", "env_wrapper", "log_info")


def main(arguments: Sequence[str], prog: str | None) -> int:
    parser = flags.Parser(prog, "Run a grid of experiments. Run it again to finish what is left.")
    parser.add_argument("sweep", nargs="?", metavar="NAME", help=f"a TOML file, or one of {', '.join(grid.BUILT_IN)}")
    parser.add_argument("--algorithms", nargs="+", action="extend", metavar="A", help="ppo, trpo, ddpg")
    parser.add_argument("--envs", nargs="+", action="extend", metavar="TASK", help="as for --env")
    parser.add_argument("--critics", nargs="+", action="extend", metavar="C", help="default: plain l2 alpha")
    parser.add_argument(
        "--seeds", nargs="+", action="extend", type=_seeds, metavar="S", help="numbers or ranges (default: 1-3)"
    )
    parser.add_argument("--ranks", type=flags.whole_number, help="MPI ranks per run (default: 1)")
    parser.add_argument(
        "--set", nargs="+", action="append", default=[], metavar=("SETTING", "VALUE"),
        help="a run script's flag and the values to try, as in --set alpha 0 0.5 1; may be repeated",
    )  # fmt: skip
    flags.add_flags(parser, "for every run", RunSettings, _FOR_EVERY_RUN)
    parser.add_argument("--log_dir", type=Path, help="for the runs' folders (default: logs/NAME)")
    parser.add_argument("--records", type=Path, help="for the compact records (default: see docs/sweeps.md)")
    parser.add_argument("--jobs", type=flags.whole_number, help="runs at a time (default: what cores and memory allow)")
    parser.add_argument(
        "--shard", type=_shard, default=(0, 1), metavar="I/N", help="only every N-th run, from the I-th"
    )
    parser.add_argument("--trust", action="store_true", help="run the code that the sweep's file names")
    parser.add_argument("--dry_run", action="store_true", help="check the runs, and list which are finished")
    parsed = parser.parse(arguments)
    check("jobs", parsed.jobs, COUNT)
    if parsed.jobs and launcher_size() > 1:
        notice("--jobs has no effect under mpirun, where each rank after the first takes one run at a time.")

    seeds = [seed for some in parsed.seeds or () for seed in some]
    jobs = grid.expand(_grids(parsed, [] if parsed.sweep else seeds))
    jobs = [job for job in jobs if not seeds or job.settings.seed in seeds]
    if not jobs:
        raise UsageError(f"{parsed.sweep} has none of these seeds; beside a file, --seeds selects among its own.")
    index, shards = parsed.shard
    jobs = jobs[index % shards :: shards]
    name = Path(parsed.sweep or "sweep").stem
    log_dir = parsed.log_dir or Path("logs", name)
    records = parsed.records or log_dir / "records"
    if not parsed.records and parsed.sweep in grid.BUILT_IN and _is_part_of(parsed.sweep, jobs):
        records = (_CHECKOUT if (_CHECKOUT / "setup.py").exists() else Path()) / "results" / name
    if not parsed.dry_run:
        return sweep.run_sweep(jobs, log_dir, records, parsed.jobs)
    if launcher_rank() == 0:
        finished = [sweep.is_finished(job, records) for job in jobs]
        preflight.require_runnable([job for job, done in zip(jobs, finished, strict=True) if not done])
        for job, done in zip(jobs, finished, strict=True):
            print(f"{'finished' if done else 'started' if (log_dir / job.name).exists() else 'to do':<9}{job.name}")
        print(f"{sum(finished)} of {len(jobs)} runs finished")
    return 0


def _is_part_of(sweep_name: str, jobs: Sequence[grid.Job]) -> bool:
    """Whether the built-in sweep has all these runs. Only then do their records belong among the published ones."""
    published = {job.name: job for job in grid.expand(grid.read_grids(grid.BUILT_IN[sweep_name]))}
    return all(published.get(job.name) == job for job in jobs)


def _grids(parsed: argparse.Namespace, seeds: list[int]) -> list[Flags]:
    """The flags make a grid. Beside a file, they replace its keys."""
    if parsed.sweep and parsed.sweep not in grid.BUILT_IN and not Path(parsed.sweep).is_file():
        raise UsageError(f"{parsed.sweep} is neither a file nor one of {', '.join(grid.BUILT_IN)}.")
    given = {key: getattr(parsed, key) for key in ("algorithms", "envs", "critics", "ranks")} | {"seeds": seeds or None}
    given = {key: value for key, value in given.items() if value is not None}
    settings: dict[str, list[Any]] = {}
    for name, *texts in parsed.set:
        values = [[_value(text)] if grid.takes_a_list(name) else _value(text) for text in texts]
        settings.setdefault(name.replace("-", "_"), []).extend(values)
    for name in ("env_wrapper", "log_info"):
        if name in parsed:
            settings[name] = [[*getattr(parsed, name), *more] for more in settings.get(name, [[]])]
    grids = grid.read_grids(grid.BUILT_IN.get(parsed.sweep) or Path(parsed.sweep)) if parsed.sweep else [{}]
    grids = [grid.override(one, given | {"settings": settings}) for one in grids]
    typed = grid.named_code(given | {"settings": settings})
    require_trusted(parsed.sweep, (flags for one in grids for flags in grid.named_code(one)), typed, parsed.trust)
    for one in grids if "env_kwargs" in parsed else ():  # beneath a --set, and over the file, key by key
        listed, common = one["settings"].get("env_kwargs", {}), literals.keywords("env_kwargs", parsed.env_kwargs)
        varied = [literals.keywords("env_kwargs", each) for each in (listed if isinstance(listed, list) else [listed])]
        one["settings"]["env_kwargs"] = [
            common | each if "env_kwargs" in settings else each | common for each in varied
        ]
    return grids


def _seeds(text: str) -> range:
    match = re.fullmatch(r"(\d+)(?:-(\d+))?", text)
    seeds = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
    if not 0 < len(seeds) <= grid.MAX_RUNS:
        raise argparse.ArgumentTypeError(f"{text!r} is not a seed, or a range such as 1-5 of at most {grid.MAX_RUNS:,}")
    return seeds


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/([1-9]\d*)", text)
    if not match or int(match[1]) > int(match[2]):
        raise argparse.ArgumentTypeError(f"{text!r} is not I/N with I from 0 to N - 1, or from 1 to N")
    return int(match[1]), int(match[2])


def _value(text: str) -> object:
    try:
        return float(text)
    except ValueError:
        return {"true": True, "false": False}.get(text.lower(), text)
