"""How a search is carried out. Importing this needs no Optuna."""

from dataclasses import dataclass

from baselines_bnn.errors import UsageError
from baselines_bnn.fields import COUNT, POSITIVE, SEED, WHOLE, Checked, Switch, check, setting

FRESH_SEEDS = 1_000_000  # how far above the trials' seeds those of the reruns start
_DEFAULT_TRIALS = 30
_FINALISTS = Switch("--finalists above 0", lambda plan: plan.finalists > 0)


@dataclass(frozen=True, kw_only=True)
class Plan(Checked):
    trials: int | None = setting(None, f"start no more than N (default: {_DEFAULT_TRIALS}, without --hours)", COUNT)
    hours: float | None = setting(None, "start no trial after this long; the reruns come on top", POSITIVE)
    seeds_per_trial: int = setting(1, "runs of a trial on each task", COUNT)
    first_seed: int = setting(100, "the trials take the seeds from this one up", SEED)
    prune: bool = setting(True, "give up a trial that falls behind")
    finalists: int = setting(3, "how many of the best trials are run again on fresh seeds", WHOLE)
    final_seeds: int = setting(3, "how many fresh seeds each of them gets", COUNT, _FINALISTS)
    ranks: int = setting(1, "MPI ranks per run", COUNT)
    jobs: int | None = setting(None, "trials at a time (default: what cores and memory allow)", COUNT)

    trust: bool = setting(False, "run the code that the --space file or an earlier search.json names")

    def __post_init__(self) -> None:
        super().__post_init__()
        check("The last fresh seed", self.first_seed + FRESH_SEEDS + self.final_seeds, SEED)
        if (self.trials or _DEFAULT_TRIALS) * self.seeds_per_trial > FRESH_SEEDS:
            raise UsageError(f"A search takes at most {FRESH_SEEDS:,} seeds for its trials.")

    def is_spent(self, trials: int, seconds: float) -> bool:
        most = self.trials or (FRESH_SEEDS // self.seeds_per_trial if self.hours else _DEFAULT_TRIALS)
        return trials >= most or bool(self.hours and seconds >= 3600 * self.hours)
