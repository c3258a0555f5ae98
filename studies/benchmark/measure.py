"""Running the contestants in turns. All stay alive, stopped by a signal, so that each round sees one machine."""

import json
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from baselines_bnn.errors import TrainingError, UsageError
from baselines_bnn.system.launcher import mpirun
from studies.benchmark.cases import PEER_REQUIREMENTS, Case, Ratio

_PATIENCE = 600  # seconds without an update before a contestant counts as hung


def peer_python(venv: Path) -> Path:
    """The peers' own interpreter, set up on first use."""
    python, ready = venv / "bin" / "python", venv / "peers-installed"
    if not ready.exists():
        print(f"Installing the peers into {venv}", flush=True)
        for command in (
            [sys.executable, "-m", "venv", venv],
            [python, "-m", "pip", "install", "-q", *PEER_REQUIREMENTS],
        ):
            if subprocess.run(list(map(str, command)), check=False).returncode:
                raise UsageError(f"Could not install the peers into {venv}; --no-peers measures without them.")
        ready.touch()
    return python


class _Contestant:
    def __init__(self, case: Case, python: Path, device: str, scratch: str, first_core: int) -> None:
        """A single rank starts on the core of that index, and is moved to the last before it is timed."""
        self.case, self._pids = case, list[int]()
        cores = sorted(os.sched_getaffinity(0))[-min(case.ranks, 2) :]
        self._cores, start = cores, [sorted(os.sched_getaffinity(0))[first_core]] if case.ranks == 1 else cores
        spec = json.dumps({**asdict(case), "cores": start, "device": device, "scratch": scratch})
        self._errors = Path(scratch, "stderr")
        self._launched = time.monotonic()  # with an empty cache, so that the start is cold
        with open(self._errors, "w") as errors:
            self._process = subprocess.Popen(
                [*mpirun(case.ranks), str(python), "-P", str(Path(__file__).with_name("worker.py")), spec],
                env=os.environ | {"BASELINES_BNN_CACHE": str(Path(scratch, "cache")), "TMPDIR": scratch},
                stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors, text=True,
            )  # fmt: skip
        self.rates: list[float] = []
        self.memory: list[tuple[int, float]] = []

    def warm_up(self) -> None:
        ready, first, second = (self._next_tick()[0] for _ in range(3))
        self.start = {"startup_s": ready - self._launched, "compile_s": max(2 * first - ready - second, 0.0)}
        self.start["first_update_s"] = first - self._launched
        self._signal(signal.SIGSTOP)
        for thread in os.listdir(f"/proc/{self._pids[0]}/task") if self.case.ranks == 1 else ():
            with suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread), self._cores)

    def take_turn(self, seconds: float) -> None:
        """Time whole updates only: from the first that ends in this turn to the last."""
        resumed = time.monotonic()
        self._signal(signal.SIGCONT)
        while (first := self._next_tick())[0] < resumed:
            pass
        while (last := self._next_tick())[0] < first[0] + seconds:
            pass
        self._signal(signal.SIGSTOP)
        self.rates.append((last[1] - first[1]) / (last[0] - first[0]))
        self.memory.append((last[1], max(map(_peak_gigabytes, self._pids))))

    def close(self) -> None:
        self._signal(signal.SIGKILL)
        self._process.kill()
        self._process.communicate()

    def _next_tick(self) -> tuple[float, int]:
        assert self._process.stdout
        signal.alarm(_PATIENCE)
        for line in self._process.stdout:
            message = json.loads(line) if line.startswith("{") else {}
            if "pid" in message:
                self._pids.append(message["pid"])
            elif message:
                signal.alarm(0)
                return message["time"], message["steps"]
        raise TrainingError(f"{self.case.name} ended early:\n{self._errors.read_text()[-2000:]}")

    def _signal(self, number: int) -> None:
        for pid in self._pids:
            with suppress(ProcessLookupError):
                os.kill(pid, number)


def measure(
    cases: Sequence[Case], peers: Path | None, repeats: int, seconds: float, device: str
) -> list[dict[str, Any]]:
    def give_up(number: int, frame: Any) -> None:
        raise TrainingError(f"The benchmark ends on {signal.Signals(number).name}.")

    for number in (signal.SIGALRM, signal.SIGTERM):  # stopped contestants must not be left behind
        signal.signal(number, give_up)
    with ExitStack() as cleanup:
        contestants: list[_Contestant] = []
        width = min(len(os.sched_getaffinity(0)), 2) if all(case.ranks == 1 for case in cases) else 1
        for start in range(0, len(cases), width):  # starting is most of the benchmark's time, so two start together
            for index, case in enumerate(cases[start : start + width]):
                print(f"Starting {case.name}", flush=True)
                python = peers if case.is_peer and peers else Path(sys.executable)
                scratch = cleanup.enter_context(tempfile.TemporaryDirectory())
                contestants.append(_Contestant(case, python, device, scratch, -1 - index))
                cleanup.callback(contestants[-1].close)
            for contestant in contestants[start:]:
                contestant.warm_up()
        for repeat in range(repeats):
            print(f"Round {repeat + 1} of {repeats}", flush=True)
            for contestant in contestants:
                contestant.take_turn(seconds)
    return [
        {**asdict(c.case), "steps_per_s": statistics.median(c.rates), "rounds": c.rates, **c.start, "peak_gb": c.memory}
        for c in contestants
    ]


def compare(results: Sequence[dict[str, Any]], ratios: Sequence[Ratio]) -> list[dict[str, Any]]:
    """Each ratio is taken within a round, then summarised over the rounds."""
    by_name, comparisons = {result["name"]: result for result in results}, []
    for ratio in ratios:
        ours = [result for result in results if result["name"].partition(" ×")[0] == ratio.case]
        if ours and (bases := [by_name[name] for name in ratio.against if name in by_name]):
            own, base = (max(side, key=lambda result: result["steps_per_s"]) for side in (ours, bases))
            rounds = [a / b for a, b in zip(own["rounds"], base["rounds"], strict=True)]
            summary = {"ratio": statistics.median(rounds), "lowest": min(rounds), "highest": max(rounds)}
            comparisons.append({"case": own["name"], "against": base["name"], **summary})
    return comparisons


def tables(results: Sequence[dict[str, Any]], comparisons: Sequence[dict[str, Any]]) -> str:
    lines = [
        "| Case | Steps/s | Start-up, s | Compile, s | Peak GB per rank: first round, last |",
        "|---|--:|--:|--:|--:|",
    ]
    lines += [
        f"| {r['name']} | {r['steps_per_s']:,.0f} | {r['startup_s']:.1f} | {r['compile_s']:.1f} "
        f"| {r['peak_gb'][0][1]:.2f}, {r['peak_gb'][-1][1]:.2f} |"
        for r in results
    ]
    if comparisons:
        lines += ["", "| Case | Against | Ratio | Range over rounds |", "|---|---|--:|--:|"]
    lines += [
        f"| {c['case']} | {c['against']} | {c['ratio']:.2f} | {c['lowest']:.2f}–{c['highest']:.2f} |"
        for c in comparisons
    ]
    return "\n".join(lines)


def _peak_gigabytes(pid: int) -> float:
    [kibibytes] = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kibibytes) * 1024 / 1e9
