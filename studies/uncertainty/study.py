"""The agents behind docs/uncertainty.md: training them, keeping their figures, and the tables."""

import json
import multiprocessing
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from baselines_bnn.storage.files import write_json
from baselines_bnn.system import runtime

TASKS = ("Hopper", "HalfCheetah", "Walker2d")
_STEPS = {"ppo": 600_000, "trpo": 600_000, "ddpg": 100_000}
_CRITICS: dict[str, dict[str, Any]] = {
    "prior": {"seed": 1, "critic": "ensemble", "prior_scale": 3.0},
    "plain": {"seed": 2, "critic": "plain"},
}
_EPISODES, _FRESH = 200, 200

Table = Iterator[dict[str, str]]


def run(logs: Path, results: Path, jobs: int) -> list[dict[str, Any]]:
    """The figures of each algorithm on each task. What `results` has is not measured again."""
    wanted = {(a, task): results / f"{a}-{task}.json" for task in TASKS for a in _STEPS}
    results.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        missing = [(*pair, path) for pair, path in wanted.items() if not path.exists()]
        for name in pool.map(partial(_measure, logs), missing):
            print(f"Measured {name}", flush=True)
    return [json.loads(path.read_text(encoding="utf-8")) for path in wanted.values()]


def _measure(logs: Path, job: tuple[str, str, Path]) -> str:
    algorithm, task, path = job
    runtime.start_tensorflow(needs_keras=False)
    from baselines_bnn.runs.training import train
    from studies.uncertainty import questions

    shared: dict[str, Any] = {"num_timesteps": _STEPS[algorithm], "normalize_returns": True, "eval_interval": 0}
    figures: dict[str, Any] = {"algorithm": algorithm, "task": task}
    logs.mkdir(parents=True, exist_ok=True)
    with open(logs / f"{path.stem}.txt", "a", encoding="utf-8") as log, redirect_stdout(log):
        agents = {
            name: train(
                algorithm,
                task,
                log_dir=str(logs / f"{path.stem}-{name}"),
                resume=True,
                preset="paper",
                **shared,
                **flags,
            )
            for name, flags in _CRITICS.items()
        }
        for name, agent in agents.items():
            used, fresh, seconds = questions.calibrate(agent, _EPISODES, _FRESH)
            agent.save(logs / f"{path.stem}-{name}.npz")
            figures[name] = {"flags": shared | _CRITICS[name], "return": float(np.mean([one.total for one in fresh]))}
            figures[name] |= {"fit_seconds": seconds, **questions.intervals(agent, used, fresh)}
            if name == "prior":
                figures |= questions.detection(agent, used, fresh) | questions.familiarity(agent, agents["plain"])
    write_json(path, figures)
    return path.stem


def intervals(studies: Sequence[dict[str, Any]]) -> Table:
    columns = {
        "Steps whose return is inside": lambda f: f"{f['coverage90']:.1%}",
        "Score": lambda f: f"{f['score90'] / f['constant_score']:#.2g}",
        "Score without `steps_left`": lambda f: f"{f['score90_untimed'] / f['constant_score']:#.2g}",
    }
    for study in studies:
        yield _agent(study) | {title: cell(study["plain"]) for title, cell in columns.items()}


def familiarity(studies: Sequence[dict[str, Any]]) -> Table:
    for task in TASKS:
        yield {"Task": task} | {s["algorithm"].upper(): f"{s['random']:.2f}" for s in studies if s["task"] == task}


def detection(studies: Sequence[dict[str, Any]]) -> Table:
    """The share of mid-episode changes that raise the alarm, as a mean over a task's agents."""
    for name in dict.fromkeys(row["change"] for row in studies[0]["changes"]):
        yield {"Change": name} | {task: f"{_mean(_rows(studies, task, name, True), 'detected'):.0%}" for task in TASKS}


def summary(studies: Sequence[dict[str, Any]]) -> Table:
    names = list(dict.fromkeys(row["change"] for row in studies[0]["changes"]))
    for title, key in (("`watch`", "auroc"), ("With the critic's value and spread", "with_critic")):
        row = {"Signals": title}
        for when, late in (("AUROC at the start", False), ("AUROC in mid-episode", True)):
            row[when] = (
                f"{np.mean([_mean(_rows(studies, task, name, late), key) for task in TASKS for name in names]):.3f}"
            )
        yield row


def _agent(study: dict[str, Any]) -> dict[str, str]:
    return {"Agent": f"{study['algorithm'].upper()} {study['task']}"}


def _rows(studies: Sequence[dict[str, Any]], task: str, change: str, late: bool) -> list[dict[str, Any]]:
    rows = (row for study in studies if study["task"] == task for row in study["changes"])
    return [row for row in rows if row["change"] == change and bool(row["onset"]) == late]


def _mean(rows: Sequence[dict[str, Any]], key: str) -> float:
    return float(np.mean([row[key] for row in rows]))
