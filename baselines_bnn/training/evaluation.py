"""Whole episodes played by an agent that is not learning."""

import math
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from baselines_bnn.agents.agent import Agent
from baselines_bnn.base import mpi
from baselines_bnn.base.streams import GlobalStreams
from baselines_bnn.common.math_util import discount
from baselines_bnn.envs.runners import EnvRunner

ENDLESS_EPISODE_STEPS = 10_000  # where an episode is cut if its task declares no time limit
_UNSEEN_WEIGHT = 0.01  # a state's discounted return counts as known if a cut hides no more than this share of it


class Episode(NamedTuple):
    obs: np.ndarray  # [T, n], flat
    rewards: np.ndarray  # [T]
    total: float
    cut: bool  # by a time limit


def play_episode(
    agent: Agent,
    runner: EnvRunner,
    seed: int,
    rng: np.random.Generator | None = None,
    max_steps: int | None = None,
    on_step: Callable[[], object] | None = None,
) -> Episode:
    """One episode, noise-free unless `rng` is given."""
    limit = max_steps or getattr(getattr(runner.env, "spec", None), "max_episode_steps", None) or ENDLESS_EPISODE_STEPS
    agent.refresh_actor()
    runner.reset(seed)
    obs: list[np.ndarray] = []
    rewards, terminal, ended = [], False, False
    while not ended and len(obs) < limit:
        if on_step:
            on_step()
        obs.append(runner.ob)
        _, reward, terminal, ended = runner.step(agent.act_as_refreshed(runner.ob, rng))
        rewards.append(reward)
    total = runner.take_finished()[-1][1] if ended else sum(rewards)
    return Episode(np.array(obs), np.array(rewards), total, not terminal)


class Evaluator:
    """Noise-free episodes during training, shared among the ranks that have an environment for them.

    They run every `interval` iterations (0: never), or with None, as often as `share` of training's steps allows.
    """

    def __init__(
        self, env: Any, episodes: int, interval: int | None, share: float, gamma: float, render: bool = False
    ) -> None:
        self._runner = None if env is None else EnvRunner(env)
        self._episodes, self._interval, self._share, self._gamma = episodes, interval, share, gamma
        self._on_step = self._runner.env.render if render and self._runner else None
        self._steps = self._played = 0
        self._history: deque[float] = deque(maxlen=100)

    def evaluate(self, agent: Agent, iteration: int, timesteps: int, seed: int, comm: Any) -> dict[str, Any]:
        """The row's eval/ entries; none if no evaluation is due."""
        players = [rank for rank, has_env in enumerate(comm.allgather(self._runner is not None)) if has_env]
        results: list[dict[str, Any]] = []
        while players and self._due(iteration, timesteps, first=not results):
            # Every player takes the same number, so that none only waits.
            count = math.ceil(self._episodes / len(players)) * len(players)
            numbers = range(self._played, self._played + count)
            mine = numbers[players.index(comm.rank) :: len(players)] if self._runner else ()
            with GlobalStreams().preserved():
                played = mpi.gather_lists(comm, [self._play(agent, seed, number) for number in mine])
            self._played += count
            self._steps += sum(len(result["values"]) for result in played)
            results += played
        if not results:
            return {}
        returns = [result["total"] for result in results]
        self._history.extend(returns)
        values, obtained = (np.concatenate([result[key] for result in results]) for key in ("values", "obtained"))
        known = ~np.isnan(obtained)
        return {
            "eval/return": float(np.mean(returns)),
            "eval/return_history": float(np.mean(self._history)),
            "eval/episodes": len(results),
            "eval/Q": float(values.mean()),
            "eval/discounted_return": float(obtained[known].mean()) if known.any() else math.nan,
            "eval/Q_bias": float((values - obtained)[known].mean()) if known.any() else math.nan,
        }

    def _due(self, iteration: int, timesteps: int, first: bool) -> bool:
        if self._interval is None:
            return self._steps < self._share * timesteps
        return first and self._interval > 0 and iteration % self._interval == 0

    def _play(self, agent: Agent, seed: int, number: int) -> dict[str, Any]:
        assert self._runner
        episode_seed = int(np.random.SeedSequence([seed, number]).generate_state(1)[0])
        episode = play_episode(agent, self._runner, episode_seed, on_step=self._on_step)
        obtained = discount(episode.rewards, self._gamma)
        if episode.cut:
            obtained[self._gamma ** np.arange(len(obtained), 0, -1) > _UNSEEN_WEIGHT] = np.nan
        return {"total": episode.total, "values": agent.flat_posterior(episode.obs).mean, "obtained": obtained}

    def get_state(self) -> dict[str, Any]:
        return {"steps": self._steps, "played": self._played, "history": list(self._history)}

    def set_state(self, state: dict[str, Any]) -> None:
        self._steps, self._played, self._history = state["steps"], state["played"], deque(state["history"], 100)
