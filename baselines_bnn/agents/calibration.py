"""What a frozen policy's own episodes teach: its returns to come, and how its task behaves."""

from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from baselines_bnn.agents.detector import Detector, Steps, as_steps
from baselines_bnn.agents.episodes import Episode, play_episode, report_cuts
from baselines_bnn.agents.familiarity import most_states
from baselines_bnn.agents.forecast import Forecast
from baselines_bnn.agents.model import Model
from baselines_bnn.console.progress import ProgressDisplay
from baselines_bnn.envs.returns import discounted_sums
from baselines_bnn.envs.runner import Runner
from baselines_bnn.envs.spaces import ObservationCodec
from baselines_bnn.errors import UsageError
from baselines_bnn.storage.archives import State
from baselines_bnn.system.launcher import launcher_rank


def play(
    agent: Model, runner: Runner, count: int, seed: int, deterministic: bool, max_steps: int | None
) -> list[Episode]:
    """The episodes' seeds are far from seed, seed + 1, …, so that `evaluate` and play.py meet fresh ones."""
    rng, episodes = np.random.default_rng([seed, 1]), []
    with closing(ProgressDisplay(count, 0, "episodes", live=True)) as display:
        for own in rng.integers(2**24, 2**31, count).tolist():
            episodes.append(play_episode(agent, runner, own, None if deterministic else rng, max_steps))
            if launcher_rank() == 0:
                display.update(len(episodes), "calibrating")
    report_cuts(episodes, max_steps)
    return episodes


def steps_of(agent: Model, episode: Episode) -> Steps:
    actions = ObservationCodec(agent.action_space).flatten(episode.actions)
    return as_steps(episode.obs, actions, episode.rewards, np.vstack([episode.obs[1:], episode.last_ob]))


class Trace(NamedTuple):
    """One episode as the calibration sees it."""

    low: np.ndarray
    high: np.ndarray
    returns: np.ndarray
    scores: np.ndarray
    threshold: float


class Calibration(NamedTuple):
    fingerprint: str  # of the agent that it holds for
    gamma: float
    time_limit: int | None
    untimed: Forecast  # for a step of which only the observation is known
    timed: Forecast | None
    detector: Detector
    task: str | None = None  # its label; files up to format 2 have none
    states: np.ndarray | None = None  # a sample of its observations
    rewards: Sequence[float] = (-np.inf, np.inf)  # the least and the greatest that it saw

    @staticmethod
    def fit(
        agent: Model, episodes: Sequence[Episode], gamma: float, time_limit: int | None, seed: int
    ) -> "Calibration":
        cuts = {len(episode.rewards) for episode in episodes if episode.cut}
        if cuts == {longest := max(len(episode.rewards) for episode in episodes)}:  # also if no wrapper declares it
            time_limit = longest
        rng = np.random.default_rng([seed, 2])
        pairs = [(_inputs(agent, one.obs), discounted_sums(one.rewards, gamma)) for one in episodes]
        timed = None
        if time_limit:
            clocked = [(*_with_clock(x, time_limit - np.arange(len(x)), gamma, time_limit), y) for x, y in pairs]
            timed = Forecast.fit([(x, y / horizon) for x, horizon, y in clocked], rng)
        detector = Detector.fit([steps_of(agent, episode) for episode in episodes], rng)
        fitted = Calibration(agent.fingerprint, gamma, time_limit, Forecast.fit(pairs, rng), timed, detector)
        share = most_states(agent.observations.size) / sum(len(one.obs) for one in episodes)
        states = np.concatenate([one.obs[rng.random(len(one.obs)) < share] for one in episodes])
        rewards = np.concatenate([one.rewards for one in episodes])
        return fitted._replace(states=states, rewards=(rewards.min(), rewards.max()))

    @staticmethod
    def rebuild(saved: State) -> "Calibration":
        models: State = {name: saved[name] and Forecast.rebuild(saved[name]) for name in ("untimed", "timed")}
        models["detector"] = Detector.rebuild(saved["detector"])
        return Calibration(**saved | models)

    def interval(self, agent: Model, flat: np.ndarray, level: float, steps_left: ArrayLike | None) -> np.ndarray:
        """[2, B] from flat observations [B, n]."""
        x = _inputs(agent, flat)
        if steps_left is None:
            longest = _horizon(np.array([self.time_limit or np.inf]), self.gamma)
            return self._possible(self.untimed.interval(x, level), longest)
        if not (self.timed and self.time_limit):
            raise UsageError("steps_left needs a time limit, and the calibration had none: give calibrate max_steps.")
        left = np.asarray(steps_left)
        if left.shape not in ((), (len(x),)) or left.dtype.kind not in "iuf":
            raise UsageError(f"steps_left must be a number, or one for each of the {len(x)} observations.")
        if not np.all((left >= 0) & (left <= self.time_limit) & (left == np.round(left))):
            raise UsageError(f"steps_left must be whole, and between 0 and the time limit of {self.time_limit:,}.")
        x, horizon = _with_clock(x, np.broadcast_to(left, len(x)), self.gamma, self.time_limit)
        return self._possible(self.timed.interval(x, level) * horizon, horizon)

    def _possible(self, ends: np.ndarray, horizon: np.ndarray) -> np.ndarray:
        """Within what the rewards seen can add up to, in one step or in as many as are left."""
        with np.errstate(invalid="ignore"):  # 0 · infinity is NaN, which fmin and fmax pass over
            least, most = (np.multiply.outer(reward, [np.minimum(horizon, 1), horizon]) for reward in self.rewards)
        return np.fmin(np.fmax(ends, np.fmin(*least)), np.fmax(*most))

    def trace(self, agent: Model, episode: Episode, level: float, false_alarms: float) -> Trace:
        steps = len(episode.rewards)
        limit = steps if episode.cut else max(self.time_limit or 0, steps)
        left = self.time_limit and np.minimum(limit - np.arange(steps), self.time_limit)
        low, high = self.interval(agent, episode.obs, level, left)
        scores, threshold = self.detector.scores(steps_of(agent, episode)), self.detector.threshold(false_alarms)
        return Trace(low, high, discounted_sums(episode.rewards, self.gamma), scores, threshold)


def _inputs(agent: Model, flat: np.ndarray) -> np.ndarray:
    posterior = agent.flat_posterior(flat)
    return np.column_stack([flat, posterior.mean, posterior.std])


def _with_clock(x: np.ndarray, left: np.ndarray, gamma: float, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """The inputs with the time, and the sum of the discounts to come. A return is fitted as a multiple of that."""
    horizon = _horizon(left, gamma)
    return np.column_stack([x, left / limit, horizon, np.log1p(left)]), horizon


def _horizon(left: np.ndarray, gamma: float) -> np.ndarray:
    return left.astype(float) if gamma == 1 else (1 - gamma ** left.astype(float)) / (1 - gamma)
