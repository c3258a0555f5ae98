"""Scoring an agent."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from baselines_bnn.agents.episodes import Player, play_episode
from baselines_bnn.envs.description import Task, require_environment
from baselines_bnn.envs.runners import EnvRunner
from baselines_bnn.fields import COUNT, SEED, check
from baselines_bnn.storage.user_code import require_trust


@dataclass(frozen=True, eq=False)
class Evaluation:
    returns: np.ndarray
    lengths: np.ndarray

    @property
    def mean(self) -> float:
        return float(self.returns.mean())

    @property
    def error(self) -> float:
        """The standard error of the mean; NaN from one episode."""
        count = len(self.returns)
        return float(self.returns.std(ddof=1)) / math.sqrt(count) if count > 1 else math.nan


def evaluate(
    agent: Player,
    env: Any = None,
    episodes: int = 10,
    *,
    seed: int = 0,
    deterministic: bool = True,
    max_steps: int | None = None,
) -> Evaluation:
    """Play whole episodes, as play.py does. env: a name, a factory or an environment; by default the agent's task."""
    for name, value, allowed in (("episodes", episodes, COUNT), ("seed", seed, SEED), ("max_steps", max_steps, COUNT)):
        check(name, value, allowed)
    rng = None if deterministic else np.random.default_rng(seed)
    with runner_for(agent, env) as runner:
        played = (play_episode(agent, runner, seed + index, rng, max_steps) for index in range(int(episodes)))
        return Evaluation(*map(np.array, zip(*((one.total, len(one.rewards)) for one in played), strict=True)))


@contextmanager
def runner_for(agent: Player, env: Any) -> Iterator[EnvRunner]:
    """An environment that is made here is closed afterwards."""
    task = agent.task if env is None else agent.task.named(env) if isinstance(env, str) else None
    if task and (code := task.foreign_code(named=env is not None)):
        require_trust(agent.trusted, "Making this agent's task", ", ".join(code), "pass an environment")
    if isinstance(env, type) or (callable(env) and not hasattr(env, "step")):
        task = Task(factory=env)
    made = task.make() if task else env
    try:
        require_environment(made, "env")
        runner = EnvRunner(made)
        agent.check_spaces("The agent", runner.observation_space, runner.action_space)
        yield runner
    finally:
        if task and hasattr(made, "close"):
            made.close()
