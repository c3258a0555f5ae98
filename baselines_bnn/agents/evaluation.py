"""Scoring an agent."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from baselines_bnn.agents.episodes import Episode, as_number, play_episode, report_cuts
from baselines_bnn.agents.model import Model
from baselines_bnn.envs.description import Task, is_factory, require_environment, task_of
from baselines_bnn.envs.runner import Runner
from baselines_bnn.envs.types import EnvSource
from baselines_bnn.fields import COUNT, SEED, check
from baselines_bnn.storage.user_code import require_trust


@dataclass(frozen=True, eq=False)
class Evaluation:
    returns: np.ndarray
    lengths: np.ndarray
    info: dict[str, np.ndarray]  # the numbers in each episode's last `info`, or NaN where it lacks one

    @staticmethod
    def of(played: Iterable[Episode], max_steps: int | None) -> "Evaluation":
        episodes = [episode._replace(obs=np.empty(0)) for episode in played]  # the observations may be large
        report_cuts(episodes, max_steps)
        keys = {key: None for one in episodes for key, value in one.info.items() if as_number(value) is not None}
        info = {key: np.array([as_number(one.info.get(key)) for one in episodes], float) for key in keys}
        returns, lengths = zip(*((one.total, len(one.rewards)) for one in episodes), strict=True)
        return Evaluation(np.array(returns), np.array(lengths), info)

    @property
    def mean(self) -> float:
        return float(self.returns.mean())

    @property
    def error(self) -> float:
        """The standard error of the mean; NaN from one episode."""
        count = len(self.returns)
        return float(self.returns.std(ddof=1)) / math.sqrt(count) if count > 1 else math.nan


class Playable(Protocol):
    """A trained agent, or a learner."""

    def snapshot(self) -> Model: ...


def evaluate(
    agent: Playable,
    env: EnvSource | None = None,
    episodes: int = 10,
    *,
    seed: int = 0,
    deterministic: bool = True,
    max_steps: int | None = None,
) -> Evaluation:
    """Play whole episodes on the agent's own task, or on `env`: a name, a factory or an environment."""
    check_play(episodes, seed, max_steps)
    model, rng = agent.snapshot(), None if deterministic else np.random.default_rng(seed)
    with runner_for(model, env) as (runner, _):
        played = (play_episode(model, runner, seed + index, rng, max_steps) for index in range(int(episodes)))
        return Evaluation.of(played, max_steps)


def check_play(episodes: int, seed: int, max_steps: int | None) -> None:
    for name, value, allowed in (("episodes", episodes, COUNT), ("seed", seed, SEED), ("max_steps", max_steps, COUNT)):
        check(name, value, allowed)


@contextmanager
def runner_for(model: Model, env: EnvSource | None) -> Iterator[tuple[Runner, Task]]:
    """A runner on that environment, and what is known of its task. An environment that is made here is closed."""
    task = model.task if env is None else model.task.named(env) if isinstance(env, str) else None
    if task and (code := task.foreign_code(named=env is not None)):
        require_trust(model.trusted, "Making this agent's task", ", ".join(code), "pass an environment")
    if is_factory(env):
        task = Task(factory=env)
    made = require_environment(task.make() if task else env, "env")
    try:
        runner = Runner(made)
        model.check_spaces("The agent", runner.observation_space, runner.action_space)
        yield runner, task if task and task.id else task_of(made)
    finally:
        if task and hasattr(made, "close"):
            made.close()
