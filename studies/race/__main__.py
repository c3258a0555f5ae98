"""python -m studies.race: run what has no record yet, and print the standings."""

import itertools
import json
import os
import queue
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from baselines_bnn.cli import flags
from baselines_bnn.cli.failures import run_command
from baselines_bnn.errors import TrainingError
from studies.benchmark.measure import peer_python
from studies.race import entries, standings
from studies.race.entries import COURSES

_CLASSES = ("ddpg", "ppo", "trpo")


def main() -> None:
    parser = flags.Parser("python -m studies.race", "Time the way to a good policy. Keep the machine otherwise idle.")
    parser.add_argument("--courses", nargs="+", choices=COURSES, default=list(COURSES), help="default: all")
    parser.add_argument("--algorithms", nargs="+", choices=_CLASSES, default=_CLASSES, help="ours, each with its peers")
    parser.add_argument(
        "--only", nargs="+", metavar="TEXT", help="the entries with this in their name; default: ours and the best peer"
    )
    parser.add_argument("--seeds", nargs="*", type=flags.whole_number, default=entries.SEEDS, help="none: only report")
    parser.add_argument("--minutes", type=flags.number, default=entries.LIMIT_MINUTES, help="a run's limit")
    parser.add_argument("--jobs", type=flags.whole_number, default=1, help="runs side by side, each on its own core")
    parser.add_argument("--peer_venv", type=Path, default=Path(".venv-peers"), help="made if missing")
    parser.add_argument("--results", type=Path, default=Path("results/race"), help="default: %(default)s")
    parser.add_argument("--figure", type=Path, help="draw return against minutes into this file")
    parsed = parser.parse(sys.argv[1:])
    parsed.results.mkdir(parents=True, exist_ok=True)

    specs = {
        parsed.results / f"{course}-{entry.name}-seed{seed}.json": {
            **COURSES[course]._asdict(), **entry._asdict(), "name": entry.name, "course": course, "class": algorithm,
            "keywords": entries.keywords(entry, course), "seed": seed, "limit_seconds": 60 * parsed.minutes,
        }
        for seed, course, algorithm in itertools.product(parsed.seeds, parsed.courses, parsed.algorithms)
        for entry in entries.entries(algorithm, course)
        if (any(text in entry.name for text in parsed.only) if parsed.only else entries.is_finalist(entry, course))
    }  # fmt: skip
    pending = [path for path in specs if not path.exists()]
    peers = any(specs[path]["library"] != "ours" for path in pending) and peer_python(parsed.peer_venv)
    cores = queue.Queue[int]()
    for core in sorted(os.sched_getaffinity(0), reverse=True):
        cores.put(core)

    def run(path: Path) -> None:
        core, python = cores.get(), sys.executable if specs[path]["library"] == "ours" else peers
        command = [python, "-P", Path(__file__).with_name("worker.py"), json.dumps(specs[path] | {"core": core}), path]
        cold = os.environ | {"BASELINES_BNN_CACHE": "", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        done = subprocess.run(list(map(str, command)), env=cold, capture_output=True, text=True, check=False)
        cores.put(core)
        if done.returncode:
            raise TrainingError(f"{path.stem} failed:\n{done.stderr[-2000:]}")
        print(f"Finished {path.stem}", flush=True)

    with ThreadPoolExecutor(parsed.jobs) as threads:
        list(threads.map(run, pending))
    groups = standings.read(parsed.results)
    print(standings.table(groups))
    if parsed.figure:
        standings.draw(groups, parsed.figure)


if __name__ == "__main__":
    run_command(main)
