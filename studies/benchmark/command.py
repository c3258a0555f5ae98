"""The benchmark command."""

import os
import platform
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from baselines_bnn.cli import flags
from baselines_bnn.errors import UsageError
from baselines_bnn.storage.files import write_json
from studies.benchmark import cases, measure


def main(arguments: Sequence[str], prog: str | None) -> int:
    parser = flags.Parser(prog, "Measure steady-state environment steps per second. Keep the machine otherwise idle.")
    every = [name for name in cases.SUITES if name != "peers"]  # that one repeats three others
    parser.add_argument("--suites", nargs="+", choices=cases.SUITES, default=every, help="default: all but peers")
    parser.add_argument("--repeats", type=flags.whole_number, default=7, help="rounds, at least 3 (default: 7)")
    parser.add_argument("--seconds", type=flags.number, default=1.5, help="least length of a turn (default: 1.5)")
    parser.add_argument("--only", metavar="TEXT", default="", help="only the cases with this in their name")
    parser.add_argument("--no-peers", action="store_true", help="leave out the other libraries")
    parser.add_argument(
        "--peer_venv", type=Path, default=Path(".venv-peers"), help="made if missing (default: %(default)s)"
    )
    parser.add_argument("--device", default="cpu", choices=("cpu", "gpu"), help="for our cases (default: cpu)")
    parser.add_argument("--out", type=Path, default=Path("benchmark.json"), help="default: %(default)s")
    parsed = parser.parse(arguments)
    if sys.platform != "linux":
        raise UsageError("The benchmark pins cores and reads /proc, so it needs Linux.")
    if parsed.repeats < 3 or not 0 < parsed.seconds < 100:
        raise UsageError("repeats must be at least 3, and seconds between 0 and 100.")
    parsed.out.parent.mkdir(parents=True, exist_ok=True)

    report = {"machine": platform.machine(), "cores": os.cpu_count(), "device": parsed.device, "suites": {}}
    for suite in parsed.suites:
        listed, ratios = cases.SUITES[suite]()
        chosen = [case for case in listed if parsed.only in case.name and not (case.is_peer and parsed.no_peers)]
        if not chosen:
            continue
        python = measure.peer_python(parsed.peer_venv) if any(case.is_peer for case in chosen) else None
        if python:
            frozen = subprocess.run([python, "-m", "pip", "freeze"], capture_output=True, text=True, check=True).stdout
            wanted = ("torch", "stable", "sb", "jax", "gymnasium", "mujoco==")
            report["peers"] = [line for line in frozen.splitlines() if line.startswith(wanted) and "==" in line]
        results = measure.measure(chosen, python, parsed.repeats, parsed.seconds, parsed.device)
        comparisons = measure.compare(results, ratios)
        report["suites"][suite] = {"results": results, "comparisons": comparisons}
        print(f"\n{measure.tables(results, comparisons)}\n", flush=True)
        write_json(parsed.out, report)
    if not report["suites"]:
        raise UsageError(f"No case has {parsed.only!r} in its name.")
    print(f"Wrote {parsed.out}")
    return 0
