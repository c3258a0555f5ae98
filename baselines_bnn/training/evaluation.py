"""Evaluation during training."""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from baselines_bnn.agents.episodes import info_values, play_episode, report_cuts
from baselines_bnn.agents.model import Model
from baselines_bnn.console.messages import notice
from baselines_bnn.envs.names import SUCCESS
from baselines_bnn.envs.returns import discounted_sums
from baselines_bnn.envs.runner import Runner
from baselines_bnn.envs.types import Env
from baselines_bnn.learners.learner import Learner
from baselines_bnn.storage.archives import State
from baselines_bnn.system import mpi
from baselines_bnn.system.mpi import Comm

Row = dict[str, float]  # of the log
_UNSEEN_WEIGHT = 0.01  # the share of a state's discounted return that a time limit may hide
LAST_EPISODES = 10  # at least, in the last evaluation, unless the user has set an interval


class _Played(NamedTuple):
    """What an episode adds to the log. The two arrays cover the same states."""

    total: float
    length: int
    values: np.ndarray
    obtained: np.ndarray  # the discounted returns
    info: dict[str, float]


class Evaluator:
    """Noise-free episodes, shared among the ranks that have an environment for them.

    They run every `interval` iterations (0: never), or with None, as often as `share` of training's steps allows.
    """

    def __init__(
        self, env: Env | None, episodes: int, interval: int | None, share: float, gamma: float, render: bool = False
    ) -> None:
        self.env, self._runner = env, None if env is None else Runner(env)
        self._episodes, self._interval, self._share, self.gamma = episodes, interval, share, gamma
        self._on_step = self._runner.render if render and self._runner else None
        self._steps = self._played = 0
        self._history: deque[float] = deque(maxlen=100)
        self._only_last = self._told_of_cut = False

    def attach(self, agent: Learner, seed: int, info_keys: Sequence[str], bootstraps: bool, comm: Comm) -> None:
        self._agent, self._seed, self._info_keys, self._bootstraps, self._comm = (
            agent,
            seed,
            info_keys,
            bootstraps,
            comm,
        )
        self._players = [rank for rank, has_env in enumerate(comm.allgather(self._runner is not None)) if has_env]
        if self._interval and not self._players:
            notice("eval_interval has no effect without an eval_env.")

    def only_last(self, env: Env) -> None:
        """Make the last evaluation, and no other, on the environment of training, which has then ended."""
        self._runner, self._players, self._only_last = Runner(env), list(range(self._comm.size)), True

    @property
    def has_own_env(self) -> bool:
        return not self._only_last

    def evaluate(self, iteration: int, timesteps: int) -> Row:
        """The row's eval/ entries; none if no evaluation is due."""
        results: list[_Played] = []
        while self._players and not self._only_last and self._due(iteration, timesteps, first=not results):
            results += self._play_round(self._episodes)
        return self._summarize(results) if results else {}

    def owes_last(self, row: Row) -> bool:
        """Whether a run that ends with this row needs `evaluate_last`."""
        due = self._share > 0 if self._interval is None else self._interval > 0 and "eval/return" not in row
        return bool(self._players) and due

    def evaluate_last(self) -> Row:
        """It leaves no trace, so that a run which is extended is the same as a longer one."""
        state = self.get_state()
        entries = self._summarize(self._play_round(max(self._episodes, 0 if self._interval else LAST_EPISODES)))
        self.set_state(state)
        return entries

    def _due(self, iteration: int, timesteps: int, first: bool) -> bool:
        if self._interval is None:
            return self._steps < self._share * timesteps
        return first and self._interval > 0 and iteration % self._interval == 0

    def _play_round(self, episodes: int) -> list[_Played]:
        """Every player takes the same number, so that none only waits."""
        players, comm, model = self._players, self._comm, self._agent.snapshot()
        numbers = range(self._played, self._played + math.ceil(episodes / len(players)) * len(players))
        mine = numbers[players.index(comm.rank) :: len(players)] if self._runner else ()
        played = mpi.gather_lists(comm, [self._play(model, number) for number in mine])
        self._played += len(numbers)
        self._steps += sum(result.length for result in played)
        return played

    def _play(self, model: Model, number: int) -> _Played:
        assert self._runner
        seed = int(np.random.SeedSequence([self._seed, number]).generate_state(1)[0])
        episode = play_episode(model, self._runner, seed, on_step=self._on_step)
        if not (episode.ended or self._told_of_cut):
            report_cuts([episode], None)
            self._told_of_cut = True
        values = model.flat_passes(np.vstack([episode.obs, episode.last_ob])).mean(axis=0)
        obtained, length = discounted_sums(episode.rewards, self.gamma), len(episode.rewards)
        # After a time limit, the critic's own value stands in for the rest. So only the states count in which the
        # rest has little weight, or in a short episode, at most twice the least weight.
        unseen = self.gamma ** np.arange(length, 0, -1) * (episode.cut and self._bootstraps)
        known = unseen <= max(_UNSEEN_WEIGHT, 2 * unseen[0] * (unseen[0] > _UNSEEN_WEIGHT))
        obtained += unseen * values[-1]
        return _Played(
            episode.total, length, values[:-1][known], obtained[known], info_values(episode.info, self._info_keys)
        )

    def _summarize(self, results: list[_Played]) -> Row:
        returns, _, values, obtained, infos = zip(*results, strict=True)
        self._history.extend(returns)
        value, discounted = (float(np.concatenate(column).mean()) for column in (values, obtained))
        return {
            "eval/return": float(np.mean(returns)),
            "eval/return_history": float(np.mean(self._history)),
            "eval/episodes": len(results),
            "eval/Q": value,
            "eval/discounted_return": discounted,
            "eval/Q_bias": value - discounted,
            **info_means(infos, self._info_keys, "eval/info/"),
        }

    def get_state(self) -> State:
        return {"steps": self._steps, "played": self._played, "history": list(self._history)}

    def set_state(self, state: State) -> None:
        self._steps, self._played, self._history = state["steps"], state["played"], deque(state["history"], 100)


def info_means(infos: Sequence[dict[str, float]], keys: Sequence[str], prefix: str) -> dict[str, float]:
    """Each key's mean over the episodes that have it. Success is logged wherever a task reports it."""
    keys = [*keys, *(SUCCESS for info in infos if SUCCESS in info)]
    return {prefix + key: mean_or_nan([info[key] for info in infos if key in info]) for key in dict.fromkeys(keys)}


def mean_or_nan(values: Sequence[float] | np.ndarray) -> float:
    return float(np.mean(values)) if len(values) else math.nan
