"""A search from its first trial to the file with the best settings."""

import itertools
import sys
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tomli_w

from baselines_bnn.console import messages
from baselines_bnn.console.progress import duration, return_format
from baselines_bnn.errors import BaselinesError, TrainingError, UsageError
from baselines_bnn.experiments import preflight, processes
from baselines_bnn.experiments.grid import Job
from baselines_bnn.experiments.tuning import advice
from baselines_bnn.experiments.tuning.measure import free_space, measure
from baselines_bnn.experiments.tuning.plan import FRESH_SEEDS, Plan
from baselines_bnn.experiments.tuning.space import Space
from baselines_bnn.experiments.tuning.trials import History, Result, Trial
from baselines_bnn.experiments.variants import show
from baselines_bnn.fields import Flags
from baselines_bnn.runs.implied import implied_by_name
from baselines_bnn.runs.trust import require_trusted
from baselines_bnn.storage.files import lock_folder, replace_atomically
from baselines_bnn.training.settings import RunSettings, evaluates

_MOST_FAILURES = 3
_MOST_REFUSALS = 100  # of proposals in a row
_ONLY_THE_LAST_EVALUATION = {"eval_interval": 10**9, "eval_episodes": 10}


@dataclass
class Search:
    cls: type[RunSettings]
    envs: list[str]
    given: Flags
    plan: Plan
    space: Space
    folder: Path

    def run(self) -> int:
        """Gives the exit status."""
        plan, self._path = self.plan, self.folder / "search.json"
        terms = {"algorithm": self.cls.algorithm, "envs": self.envs, **self.given}
        terms |= {name: getattr(plan, name) for name in ("ranks", "seeds_per_trial", "first_seed")}
        terms["num_timesteps"] = self.cls(**self.space.fixed).num_timesteps
        self._history = History.continued(self._path, terms)
        if any(trial.flags.get("preset") == "paper" for trial in self._history.trials):
            for flags in (self.space.fixed, *self.space.starts):
                flags.setdefault("preset", "paper")
        in_space = [self.given, *self.space.choices()]
        require_trusted(self._path, (trial.flags for trial in self._history.trials), in_space, plan.trust)
        if (self.folder / "best.toml").exists() and not self._path.exists():
            raise UsageError(
                f"{self.folder / 'best.toml'} was not written by this search: move it, or choose another folder."
            )
        self._idle_on_tasks = set[str]()
        first = [self._job(self._propose(), env, 0) for env in self.envs]
        self._idle_on_tasks = preflight.idle_on_all(first) - self.given.keys()
        self._jobs = plan.jobs or preflight.jobs_at_a_time(first)
        self._lock, self._failures = threading.RLock(), list[str]()
        self.folder.mkdir(parents=True, exist_ok=True)
        with lock_folder(self.folder), processes.stoppable():
            self._history = History.continued(self._path, terms)
            self._unfinished = [trial for trial in self._history.trials if trial.state == "running"]
            self._origin: float | None = time.monotonic() - self._history.seconds
            done = len(self._history.trials) - len(self._unfinished)
            varied = [name for name in self.space.axes if name not in self._idle_on_tasks]
            _say(f"Searching {', '.join(varied)} in {self.folder}; {done} trials are done.")
            self._side_by_side(self._work, [()] * self._jobs)
            self._origin, finalists = None, self._history.finalists(max(plan.finalists, 1))
            if not self._failures:
                self._rerun(finalists if plan.finalists else [])
        for failure in self._failures:
            messages.write(f"Failed: {failure}", sys.stderr)
        if processes.stop_status() or self._failures:
            messages.write("The search is not finished; the same command continues it.", sys.stderr)
            return processes.stop_status() or 1
        if not finalists:
            raise TrainingError("Every trial diverged, so there are no best settings. Try smaller step sizes.")
        self._conclude(finalists)
        return 0

    def _settings(self, flags: Flags, env: str | None = None, seed: int = 0) -> RunSettings:
        given = _ONLY_THE_LAST_EVALUATION | flags | {"env": env or self.envs[0], "seed": seed}
        return self.cls.resolve(implied_by_name(self.cls, given) | given, self.plan.ranks)

    def _job(self, flags: Flags, env: str, seed: int) -> Job:
        return Job(self._settings(flags, env, seed), self.plan.ranks)

    def _side_by_side(self, work: Callable[..., None], calls: Iterable[tuple[object, ...]]) -> None:
        with ThreadPoolExecutor(self._jobs) as threads:
            list(threads.map(lambda arguments: work(*arguments), calls))

    def _save(self) -> None:
        if self._origin is not None:
            self._history.seconds = round(time.monotonic() - self._origin, 1)
        self._history.save(self._path)

    def _halted(self) -> bool:
        return bool(processes.stop_status()) or len(self._failures) >= _MOST_FAILURES

    # Trials.

    def _work(self) -> None:
        while trial := self._next():
            if self._try(trial):
                _say(f"Trial {trial.number} {trial.state}: {_returns(trial.results)}  ({self._varied(trial)})")

    def _next(self) -> Trial | None:
        with self._lock:
            trials = self._history.trials
            if self._halted():
                return None
            if self._unfinished:
                return self._unfinished.pop(0)
            self._save()
            if trials and self.plan.is_spent(len(trials), self._history.seconds):
                return None
            trials.append(Trial(len(trials), self._propose()))
            self._save()
            return trials[-1]

    def _propose(self) -> Flags:
        """A start that is yet to be tried, or else the first of Optuna's proposals that can run."""
        tried = [trial.flags for trial in self._history.trials]
        starts = [flags for flags in map(self._effective, self.space.starts) if flags not in tried]
        seed = (self.plan.first_seed + len(tried)) % 2**32
        drawn = map(self._effective, advice.proposals(self.space, self._history, self._settings, seed))
        for flags in starts[:1] or itertools.islice(drawn, _MOST_REFUSALS):
            jobs = [self._job(flags, env, 0) for env in self.envs]
            if not evaluates(vars(jobs[0].settings)):
                raise UsageError("A search compares the last evaluations, so it cannot turn evaluation off.")
            if not (refusal := preflight.first_refusal(jobs)):
                return flags
            cause = refusal[1]
        raise UsageError(f"The search cannot run: {cause}")

    def _effective(self, flags: Flags) -> Flags:
        idle = self._settings(flags).switched_off().keys() | self._idle_on_tasks
        return {name: value for name, value in flags.items() if name not in idle}

    def _try(self, trial: Trial) -> bool:
        """Whether it came to an end."""
        first = self.plan.first_seed + trial.number * self.plan.seeds_per_trial
        runs = list(itertools.product(range(first, first + self.plan.seeds_per_trial), self.envs))

        def behind(results: list[Result], halfway: bool) -> bool:
            with self._lock:
                return self.plan.prune and advice.should_prune(self._history, results, halfway)

        def note(result: Result, state: str) -> None:
            trial.results.append(result)
            if state != "complete" or len(trial.results) == len(runs):
                trial.state = state
            elif behind(trial.results, False):
                trial.state = "pruned"

        while trial.state == "running":
            seed, env = runs[len(trial.results)]
            if not self._measure(trial, env, seed, note, lambda result: behind([*trial.results, result], True)):
                return False
        return True

    def _measure(
        self, trial: Trial, env: str, seed: int, note: Callable[[Result, str], None], prune: Callable[[Result], bool]
    ) -> bool:
        """Whether the run gave a result. If not, the next start of the search continues it."""
        folder = self.folder.absolute() / "runs" / f"trial{trial.number}-task{self.envs.index(env)}-seed{seed}"
        try:
            outcome = measure(self._job(trial.flags, env, seed), folder, prune)
            with self._lock:
                note(*outcome)
                self._save()
        except (BaselinesError, OSError) as error:
            self._failures += [] if processes.stop_status() else [f"trial {trial.number}: {error}"]
            return False
        free_space(folder)
        return True

    # The end.

    def _fresh_runs(self) -> list[tuple[int, str]]:
        first = self.plan.first_seed + FRESH_SEEDS
        return list(itertools.product(range(first, first + self.plan.final_seeds), self.envs))

    def _rerun(self, finalists: list[Trial]) -> None:
        def rerun(trial: Trial, seed: int, env: str) -> None:
            def note(result: Result, state: str) -> None:
                trial.reruns.append(result)
                _say(f"Trial {trial.number} again, on seed {seed}: {_returns([result])}")

            if not (self._halted() or any((one.seed, one.env) == (seed, env) for one in trial.reruns)):
                self._measure(trial, env, seed, note, lambda result: False)

        self._side_by_side(rerun, [(trial, *run) for run in self._fresh_runs() for trial in finalists])

    def _conclude(self, finalists: list[Trial]) -> None:
        history, runs = self._history, self._fresh_runs() if self.plan.finalists else []
        results = {t.number: [r for r in t.reruns if (r.seed, r.env) in runs] or t.results for t in finalists}
        diverged = {number: sum(one.final is None for one in each) for number, each in results.items()}
        ranked = sorted(finalists, key=lambda trial: (diverged[trial.number], -history.score(results[trial.number])))
        how = f"means of {self.plan.final_seeds} fresh seed(s)" if runs else "as in the search, and so too high"
        lines = [f"The best of {len(history.trials)} trials, on {self.plan.ranks} rank(s). Returns are {how}."]
        lines += [f"Trial {trial.number}: {_returns(results[trial.number])}" for trial in ranked]
        task = {"env": self.envs[0]} if len(self.envs) == 1 else {}
        path = self.folder / "best.toml"
        with replace_atomically(path, "w") as file:
            file.write("".join(f"# {line}\n" for line in lines[:2]))
            file.write(tomli_w.dumps({"algorithm": self.cls.algorithm, **task, **ranked[0].flags}))
        _say(*lines, f"The trials took {duration(history.seconds)}. Train the first of these with --config {path}")

    def _varied(self, trial: Trial) -> str:
        return (
            " ".join(show(*item) for item in trial.flags.items() if item not in self.space.fixed.items()) or "as given"
        )


def _returns(results: list[Result]) -> str:
    """Each task's mean."""
    parts = []
    for env in dict.fromkeys(result.env for result in results):
        finals = [result.final for result in results if result.env == env]
        known = [final for final in finals if final is not None]
        mean = format(np.mean(known), return_format(float(np.mean(known)))) if known else "no result"
        parts.append(f"{env} {mean}" + f" (of {len(known)} in {len(finals)} runs)" * (0 < len(known) < len(finals)))
    return ", ".join(parts)


def _say(*lines: str) -> None:
    messages.write("\n".join(lines), sys.stdout)
