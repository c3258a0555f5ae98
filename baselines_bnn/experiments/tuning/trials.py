"""What a search has tried and found, as its file keeps it, and the scores that make tasks comparable."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from baselines_bnn.errors import UsageError
from baselines_bnn.storage.archives import blame_file, check_stamp, stamp
from baselines_bnn.storage.files import read_json_object, write_json

WORST = -1.0  # the score of a run that diverged, and the floor of all others
_LOW_QUANTILE = 0.1  # in place of the worst return, which could dwarf all other differences


@dataclass
class Result:
    """Of one run."""

    env: str
    seed: int
    halfway: float | None = None  # the recent training return after half of the steps
    final: float | None = None  # the last policy's noise-free return; None if the run was pruned or diverged
    training: float | None = None  # the recent training return at the end
    seconds: float = 0.0


@dataclass
class Trial:
    number: int
    flags: dict[str, Any]
    state: str = "running"  # then complete, pruned or diverged
    results: list[Result] = field(default_factory=list)
    reruns: list[Result] = field(default_factory=list)  # a finalist's, on fresh seeds


@dataclass
class History:
    terms: dict[str, Any]  # what must stay the same for the trials to be compared
    seconds: float = 0.0  # on the clock, over all starts, without the reruns
    trials: list[Trial] = field(default_factory=list)

    @classmethod
    def read(cls, path: Path) -> "History":
        saved = read_json_object(path)
        check_stamp(path, saved, "search")
        with blame_file(path):
            trials = [
                Trial(**one | {name: [Result(**result) for result in one[name]] for name in ("results", "reruns")})
                for one in saved["trials"]
            ]
            for trial in trials if saved["version"] < 3 else ():  # the default was another then
                trial.flags = {"preset": "paper"} | trial.flags
            return cls(dict(saved["terms"]), float(saved["seconds"]), trials)

    @classmethod
    def continued(cls, path: Path, terms: dict[str, Any]) -> "History":
        history = cls.read(path) if path.exists() else cls(terms)
        old = history.terms
        if changed := [
            f"{n} was {old.get(n)} and is now {terms.get(n)}" for n in old | terms if old.get(n) != terms.get(n)
        ]:
            raise UsageError(f"Cannot continue the search in {path.parent}: {', '.join(changed)}.")
        return history

    def save(self, path: Path) -> None:
        write_json(path, stamp("search") | asdict(self), indent=None)

    def score(self, results: Sequence[Result], halfway: bool = False) -> float:
        """The mean of the runs' scaled returns. With `halfway`, the last run counts as it stood then."""
        kinds = ["final"] * (len(results) - halfway) + ["halfway"] * halfway
        return float(np.mean([self._scaled(result, kind) for result, kind in zip(results, kinds, strict=True)]))

    def finalists(self, count: int) -> list[Trial]:
        """The best complete trials, each set of flags once."""
        complete = [trial for trial in self.trials if trial.state == "complete"]
        ranked = sorted(complete, key=lambda trial: -self.score(trial.results))
        return [t for index, t in enumerate(ranked) if all(t.flags != other.flags for other in ranked[:index])][:count]

    def _scaled(self, result: Result, kind: str) -> float:
        """1 is the best return of any trial on this task, and 0 a poor one."""
        if (value := getattr(result, kind)) is None:
            return WORST
        peers = [getattr(one, kind) for trial in self.trials for one in trial.results if one.env == result.env]
        known = [peer for peer in peers if peer is not None] or [value]
        low, high = np.quantile(known, [_LOW_QUANTILE, 1])
        return max((value - low) / (high - low) if high > low else 1 + (value - high) / (abs(high) or 1), WORST)
