"""What Optuna advises: the next settings to try, and when to give a trial up.

Every result can move the scale of the scores, so each question is put to a new study that holds the trials so far.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import optuna
from optuna.trial import TrialState, create_trial

from baselines_bnn.experiments.tuning.space import Space
from baselines_bnn.experiments.tuning.trials import WORST, History, Result, Trial
from baselines_bnn.fields import Flags
from baselines_bnn.training.settings import RunSettings

_RANDOM_TRIALS = 8  # before TPE has enough to go by
_UNPRUNED_TRIALS = 3
_KEPT_PERCENT = 75  # more than the usual half, since one run's return is noisy
_GRACE = 0.1  # of a return's size, or a task that all trials solve alike would prune by its noise
_STATES = {"running": TrialState.RUNNING, "pruned": TrialState.PRUNED}

optuna.logging.set_verbosity(optuna.logging.ERROR)


def proposals(space: Space, history: History, settings: Callable[[Flags], RunSettings], seed: int) -> Iterator[Flags]:
    """An endless supply, since some may be refused. A diverged trial counts as a complete one with the worst score."""
    sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    for trial in history.trials:
        params, state = space.locate(settings(trial.flags)), _STATES.get(trial.state, TrialState.COMPLETE)
        value = history.score(trial.results) if trial.state == "complete" else None if trial.state in _STATES else WORST
        axes = {name: space.axes[name] for name in params}
        study.add_trial(create_trial(state=state, value=value, params=params, distributions=axes))
    while True:
        yield space.draw(study.ask(space.axes))


def should_prune(history: History, results: Sequence[Result], halfway: bool) -> bool:
    """Whether a trial with these results is behind most complete ones, as they stood at the same point."""
    pruner = optuna.pruners.PercentilePruner(_KEPT_PERCENT, n_startup_trials=_UNPRUNED_TRIALS)
    study = optuna.create_study(direction="maximize", pruner=pruner)

    def then(trial: Trial) -> float:
        return history.score(trial.results[: len(results)], halfway)

    complete = (trial for trial in history.trials if trial.state == "complete")
    study.add_trials(create_trial(value=then(trial), intermediate_values={0: then(trial)}) for trial in complete)
    asking = study.ask()
    asking.report(history.score([_with_grace(result) for result in results], halfway), 0)
    return asking.should_prune()


def _with_grace(result: Result) -> Result:
    halfway, final = (value and value + _GRACE * abs(value) for value in (result.halfway, result.final))
    return replace(result, halfway=halfway, final=final)
