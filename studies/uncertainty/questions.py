"""One agent's answers to the three questions, scored on episodes that nothing was fitted to."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from baselines_bnn.agents import calibration
from baselines_bnn.agents.agent import Agent
from baselines_bnn.agents.detector import Detector, Steps, as_steps
from baselines_bnn.agents.episodes import Episode, play_episode
from baselines_bnn.envs.returns import discounted_sums
from baselines_bnn.envs.runner import Runner
from baselines_bnn.experiments.report.stats import probability_of_improvement
from studies.uncertainty.changes import CHANGES, Changing

WINDOW = 50  # steps before a fall, and after a change
_CHANGED_EPISODES, _GAIT_EPISODES, _LATEST_ONSET = 30, 10, 100


def auroc(higher: Any, lower: Any) -> float:
    return float(probability_of_improvement([np.asarray(higher), np.asarray(lower)]))


def calibrate(agent: Agent, episodes: int, fresh: int) -> tuple[list[Episode], list[Episode], float]:
    """As `agent.calibrate` does. Gives its episodes, fresh ones, and the seconds of the fit."""
    with agent.task.make() as env:
        runner = Runner(env)
        used = calibration.play(agent, runner, episodes, 0, True, None)
        start = time.process_time()
        agent.calibration = calibration.Calibration.fit(
            agent, used, agent.trained_gamma or 0.99, runner.wrappings[0].time_limit(), 0
        )
        seconds = time.process_time() - start
        played = [play_episode(agent, runner, seed) for seed in range(fresh)]
    return used, played, seconds


def intervals(agent: Agent, used: Sequence[Episode], fresh: Sequence[Episode]) -> dict[str, Any]:
    """Each episode counts once. The constant interval holds the same share of the calibration's returns."""
    gamma, limit = agent.calibrated().gamma, agent.calibrated().time_limit or 0
    known, truths = ([discounted_sums(one.rewards, gamma) for one in part] for part in (used, fresh))
    weights = np.concatenate([np.full(len(one), 1 / len(one)) for one in known])
    constant = np.quantile(np.concatenate(known), [0.05, 0.95], weights=weights, method="inverted_cdf")

    def score(ends: Sequence[Any]) -> float:
        """Gneiting and Raftery's, for 90%: the width, and 20 times the distance of a miss."""
        pairs = zip(ends, truths, strict=True)
        return float(np.mean([np.mean(b - a + 20 * np.abs(y - np.clip(y, a, b))) for (a, b), y in pairs]))

    figures: dict[str, Any] = {"constant_score": score([constant] * len(fresh))}
    for name, level, timed in (("90", 0.9, True), ("50", 0.5, True), ("90_untimed", 0.9, False)):
        ends = [agent.return_interval(e.obs, level, limit - np.arange(len(e.obs)) if timed else None) for e in fresh]
        inside = [(low <= y) & (y <= high) for (low, high), y in zip(ends, truths, strict=True)]
        figures[f"coverage{name}"] = float(np.mean([one.mean() for one in inside]))
        if level == 0.9:
            figures[f"score{name}"] = score(ends)
        if name == "90":
            falls = [one[-WINDOW:].mean() for one, episode in zip(inside, fresh, strict=True) if not episode.cut]
            figures |= {"falls": len(falls) / len(fresh), "before_fall": float(np.mean(falls)) if falls else None}
    return figures


def familiarity(agent: Agent, other: Agent) -> dict[str, float]:
    """The spread's AUROC between the agent's own states, and those of a random policy and of the other agent."""
    with agent.task.make() as env:
        runner = Runner(env)
        own, gait = (
            np.concatenate([play_episode(player, runner, seed).obs for seed in range(_GAIT_EPISODES)])
            for player in (agent, other)
        )
        runner.restart(0)
        random = runner.collect(3000, lambda obs: env.action_space.sample()[None]).obs[:, 0]
    usual, by_chance, by_other = (agent.flat_posterior(np.array(obs)).std for obs in (own, random, gait))
    return {"random": auroc(by_chance, usual), "other_seed": auroc(by_other, usual)}


def detection(agent: Agent, used: Sequence[Episode], fresh: Sequence[Episode]) -> dict[str, Any]:
    """An episode's score is its highest in the steps after the onset, which is at the start or in mid-episode."""

    def with_critic(episode: Episode) -> Steps:
        obs = np.vstack([episode.obs, episode.last_ob])
        posterior = agent.flat_posterior(obs)
        obs = np.column_stack([obs, posterior.mean, posterior.std])
        return as_steps(obs[:-1], episode.actions, episode.rewards, obs[1:])

    assert agent.standardizer
    detector, threshold = agent.calibrated().detector, agent.watch().threshold
    helped = Detector.fit([with_critic(episode) for episode in used], np.random.default_rng(0))

    def scores(episodes: Sequence[Episode]) -> list[np.ndarray]:
        """[2, T] each: as `watch` has them, and with the critic."""
        pairs = ((calibration.steps_of(agent, one), with_critic(one)) for one in episodes)
        return [np.array([detector.scores(plain), helped.scores(more)]) for plain, more in pairs]

    ordinary, rows = scores(fresh), []
    middle = min(_LATEST_ONSET, int(np.median([len(one.rewards) for one in used])) // 2)
    for index, (onset, name) in enumerate(((onset, name) for onset in (0, middle) for name in CHANGES), 1):
        with Changing(
            agent.task.make(), CHANGES[name], onset, agent.standardizer.std, np.random.default_rng(index)
        ) as env:
            runner, seeds = Runner(env), range(10_000 * index, 10_000 * index + _CHANGED_EPISODES)
            changed = scores([play_episode(agent, runner, seed, max_steps=onset + WINDOW) for seed in seeds])
        after, usual = (
            [s[:, onset : onset + WINDOW] for s in part if s.shape[1] > onset] for part in (changed, ordinary)
        )
        alone, more = (auroc([s[i].max() for s in after], [s[i].max() for s in usual]) for i in (0, 1))
        delays = [int(np.argmax(s[0] > threshold)) + 1 for s in after if s[0].max() > threshold]
        rows.append(
            {"change": name, "onset": onset, "auroc": alone, "with_critic": more, "detected": len(delays) / len(after)}
            | {"delay": float(np.median(delays)) if delays else None}
        )
    return {"false_alarms": float(np.mean([s[0].max() > threshold for s in ordinary])), "changes": rows}
