"""What can be known of a sweep's runs before they start: whether they must fail, and how many fit side by side."""

from collections.abc import Iterator, Sequence
from typing import Any

from baselines_bnn.bnn.option import CriticChoice
from baselines_bnn.errors import BaselinesError, UsageError
from baselines_bnn.experiments.grid import Job
from baselines_bnn.runs.implied import spaces_named
from baselines_bnn.runs.options import RunOptions
from baselines_bnn.system.capacity import memory_limit, require_memory, usable_cores


def require_runnable(jobs: Sequence[Job]) -> None:
    if refusal := first_refusal(jobs):
        raise UsageError(f"{refusal[0].name} would fail: {refusal[1]}")


def first_refusal(jobs: Sequence[Job]) -> tuple[Job, Exception] | None:
    return next(((job, outcome) for job, outcome in _checked(jobs) if isinstance(outcome, Exception)), None)


def jobs_at_a_time(jobs: Sequence[Job]) -> int:
    """As many as the cores and the memory allow. A run that must fail is left to say so itself."""
    largest = max((outcome for _, outcome in _checked(jobs) if not isinstance(outcome, Exception)), default=1)
    return max(min(usable_cores() // max((job.ranks for job in jobs), default=1), int(memory_limit() // largest)), 1)


def idle_on_all(jobs: Sequence[Job]) -> set[str]:
    """The settings that mean nothing on any of their tasks."""
    return set.intersection(*(job.settings.idle_on(spaces_named(vars(job.settings))[1]) for job in jobs))


def _checked(jobs: Sequence[Job]) -> Iterator[tuple[Job, Any]]:
    """Each with the bytes that it needs, or with its error."""
    from baselines_bnn.runs.training import check_load_path, check_run

    for job in jobs:
        settings = job.settings
        try:
            per_rank = check_run(settings, spaces_named(vars(settings)))
            needs = {cause: job.ranks * size for cause, size in per_rank.items()}
            require_memory(needs)
            if settings.load_path:
                check_load_path(settings.load_path, settings.env, RunOptions())
            if ":" in settings.critic:
                CriticChoice(settings.critic).find_builder()
            yield job, sum(needs.values())
        except Exception as error:
            yield job, error if isinstance(error, BaselinesError) else UsageError(f"{type(error).__name__}: {error}")
