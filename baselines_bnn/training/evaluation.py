"""Evaluation during training."""

import math
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from baselines_bnn.agents.agent import Agent
from baselines_bnn.agents.episodes import info_values, play_episode
from baselines_bnn.common.math_util import discount
from baselines_bnn.envs.runners import EnvRunner
from baselines_bnn.system import mpi

_UNSEEN_WEIGHT = 0.01  # a state's discounted return counts as known if a cut hides no more than this share of it
_LAST_EPISODES = 10  # at least, in the last evaluation, unless the user has set an interval


class Evaluator:
    """Noise-free episodes, shared among the ranks that have an environment for them.

    They run every `interval` iterations (0: never), or with None, as often as `share` of training's steps allows.
    """

    def __init__(
        self, env: Any, episodes: int, interval: int | None, share: float, gamma: float, render: bool = False
    ) -> None:
        self.env, self._runner = env, None if env is None else EnvRunner(env)
        self._episodes, self._interval, self._share, self.gamma = episodes, interval, share, gamma
        self._on_step = self._runner.env.render if render and self._runner else None
        self._steps = self._played = 0
        self._history: deque[float] = deque(maxlen=100)
        self._only_last = False

    def attach(self, agent: Agent, seed: int, info_keys: Sequence[str], comm: Any) -> None:
        self._agent, self._seed, self._info_keys, self._comm = agent, seed, info_keys, comm
        self._players = [rank for rank, has_env in enumerate(comm.allgather(self._runner is not None)) if has_env]

    def only_last(self, env: Any) -> None:
        """Make the last evaluation, and no other, on the environment of training, which has then ended."""
        self._runner, self._players, self._only_last = EnvRunner(env), list(range(self._comm.size)), True

    def evaluate(self, iteration: int, timesteps: int) -> dict[str, Any]:
        """The row's eval/ entries; none if no evaluation is due."""
        results: list[dict[str, Any]] = []
        while self._players and not self._only_last and self._due(iteration, timesteps, first=not results):
            results += self._play_round(self._episodes)
        return self._summarize(results) if results else {}

    def owes_last(self, row: dict[str, Any]) -> bool:
        """Whether a run that ends with this row needs `evaluate_last`."""
        due = self._share > 0 if self._interval is None else self._interval > 0 and "eval/return" not in row
        return bool(self._players) and due

    def evaluate_last(self) -> dict[str, Any]:
        """It leaves no trace, so that a run which is extended is the same as a longer one."""
        state = self.get_state()
        entries = self._summarize(self._play_round(max(self._episodes, 0 if self._interval else _LAST_EPISODES)))
        self.set_state(state)
        return entries

    def _due(self, iteration: int, timesteps: int, first: bool) -> bool:
        if self._interval is None:
            return self._steps < self._share * timesteps
        return first and self._interval > 0 and iteration % self._interval == 0

    def _play_round(self, episodes: int) -> list[dict[str, Any]]:
        """Every player takes the same number, so that none only waits."""
        players, comm = self._players, self._comm
        numbers = range(self._played, self._played + math.ceil(episodes / len(players)) * len(players))
        mine = numbers[players.index(comm.rank) :: len(players)] if self._runner else ()
        played = mpi.gather_lists(comm, [self._play(number) for number in mine])
        self._played += len(numbers)
        self._steps += sum(len(result["values"]) for result in played)
        return played

    def _play(self, number: int) -> dict[str, Any]:
        assert self._runner
        seed = int(np.random.SeedSequence([self._seed, number]).generate_state(1)[0])
        episode = play_episode(self._agent, self._runner, seed, on_step=self._on_step)
        obtained = discount(episode.rewards, self.gamma)
        if episode.cut:
            obtained[self.gamma ** np.arange(len(obtained), 0, -1) > _UNSEEN_WEIGHT] = np.nan
        values, info = self._agent.flat_posterior(episode.obs).mean, info_values(episode.info, self._info_keys)
        return {"total": episode.total, "values": values, "obtained": obtained, "info": info}

    def _summarize(self, results: list[dict[str, Any]]) -> dict[str, Any]:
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
            **info_means([result["info"] for result in results], self._info_keys, "eval/info/"),
        }

    def get_state(self) -> dict[str, Any]:
        return {"steps": self._steps, "played": self._played, "history": list(self._history)}

    def set_state(self, state: dict[str, Any]) -> None:
        self._steps, self._played, self._history = state["steps"], state["played"], deque(state["history"], 100)


def info_means(infos: Sequence[dict[str, float]], keys: Sequence[str], prefix: str) -> dict[str, float]:
    """Each key's mean over the episodes that have it."""
    return {prefix + key: mean_or_nan([info[key] for info in infos if key in info]) for key in keys}


def mean_or_nan(values: Any) -> float:
    return float(np.mean(values)) if len(values) else math.nan
