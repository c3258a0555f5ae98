"""Whole episodes played by an agent that is not learning."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np

from baselines_bnn.agents.model import Model
from baselines_bnn.console.messages import notice
from baselines_bnn.envs.names import SUCCESS
from baselines_bnn.envs.runner import Runner
from baselines_bnn.envs.types import Info, StepResult
from baselines_bnn.errors import UsageError
from baselines_bnn.system.global_random import GlobalStreams


class Episode(NamedTuple):
    obs: np.ndarray  # [T, n], flat, as the agent saw them in training
    actions: np.ndarray  # [T, …], as the task got them
    rewards: np.ndarray  # [T], the task's own
    last_ob: np.ndarray  # [n], after the last step
    total: float
    cut: bool  # by a time limit, the task's or ours
    ended: bool  # False if the limit was ours
    info: Info  # of the last step


def play_episode(
    model: Model,
    runner: Runner,
    seed: int,
    rng: np.random.Generator | None = None,
    max_steps: int | None = None,
    on_step: Callable[[], object] | None = None,
) -> Episode:
    """One episode of the runner's first copy, noise-free unless `rng` is given."""
    wrapping, steps, terminal, ended = runner.wrappings[0], list[StepResult](), False, False
    limit = max_steps or wrapping.time_limit() or model.endless_limit
    seen = np.asarray if wrapping.normalizers.scale_observations else model.as_wrapped
    with GlobalStreams().seeded(seed), ExitStack() as borrowed:
        for one in runner.wrappings:
            borrowed.enter_context(one.borrowed(model.statistics))
        runner.restart(seed)
        running = runner.episodes[0]
        while not ended and len(steps) < limit:
            if on_step:
                on_step()
            obs = seen(runner.observations())
            actions = model.actor(obs, rng)
            _, _, terminal, ended, _ = runner.advance(model.actions.for_runner(actions), 1)[0]
            steps.append((obs[0], actions[0], running.task_reward))
    obs, actions, rewards = map(np.array, zip(*steps, strict=True))
    total = runner.finish(running).total
    return Episode(
        obs, model.actions.for_step(actions), rewards, seen(running.ob), total, not terminal, ended, dict(running.info)
    )


def report_cuts(episodes: Sequence[Episode], max_steps: int | None) -> None:
    """Tell the user about episodes that were cut although nobody asked for it."""
    if not max_steps and (cut := [episode for episode in episodes if not episode.ended]):
        notice(
            f"{len(cut)} episode(s) had not ended after {len(cut[0].rewards):,} steps and were cut there: "
            "give the task a time limit, or set max_steps."
        )


def info_values(info: Info, keys: Sequence[str]) -> dict[str, float]:
    """Those of `keys` that an episode's last `info` has, and its success, as numbers."""
    values = {key: number for key in (*keys, SUCCESS) if (number := as_number(info.get(key))) is not None}
    for key in keys:
        if key not in values and info.get(key) is not None:
            raise UsageError(f"log_info needs a number or a truth value, and info[{key!r}] is {info[key]!r}.")
    return values


def as_number(value: object) -> float | None:
    is_one = isinstance(value, int | float | np.generic | np.ndarray) and np.size(value) == 1
    return float(np.asarray(value).item()) if is_one and np.asarray(value).dtype.kind in "biuf" else None
