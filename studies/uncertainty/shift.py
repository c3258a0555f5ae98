"""Whether the spread tells episodes of a changed task from ordinary ones."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from baselines_bnn.agents.episodes import play_episode
from baselines_bnn.envs.runner import Runner
from baselines_bnn.envs.tasks import make_task
from baselines_bnn.experiments.report.stats import probability_of_improvement
from baselines_bnn.runs.loading import load
from baselines_bnn.runs.metadata import read_metadata
from studies.uncertainty.changes import Change, Changing

_EPISODES = 20
_SCORES = ("Spread", "Distance", "Value")
_CHANGES = {"mass × 1.5": {"mass": 1.5}, "friction × 0.5": {"friction": 0.5}, "sensor noise, 0.3 SD": {"noise": 0.3}}


def detection(runs: Sequence[Path]) -> Iterator[dict[str, str]]:
    """AUROC of each episode's mean score, where "changed" means a higher score, and then an unusual one."""
    for run in runs:
        agent, settings = load(run), read_metadata(run)["settings"]
        ordinary = _scores(agent, first_seed=0)
        usual = np.median(_scores(agent, first_seed=(len(_CHANGES) + 1) * _EPISODES), axis=0)
        for index, (name, change) in enumerate(_CHANGES.items(), 1):
            changed = _scores(agent, index * _EPISODES, **change)
            higher = probability_of_improvement([changed.T, ordinary.T])
            unusual = probability_of_improvement([np.abs(changed - usual).T, np.abs(ordinary - usual).T])
            yield {
                "Agent": f"{settings['env']}, {'standardised' if settings['normalize_returns'] else 'raw'}",
                "Change": name,
                **{title: f"{higher[i]:.2f} / {unusual[i]:.2f}" for i, title in enumerate(_SCORES)},
                "Steps flagged": f"{ordinary[:, 3].mean():.1%} → {changed[:, 3].mean():.1%}",
                "Return": f"{ordinary[:, 4].mean():,.0f} → {changed[:, 4].mean():,.0f}",
            }


def _scores(agent: Any, first_seed: int, mass: float = 1, friction: float = 1, noise: float = 0) -> np.ndarray:
    """[episodes, 5]: spread, distance from the observation mean, |value|, share of steps flagged, and return."""
    rng, rms, limit = np.random.default_rng(first_seed), agent.standardizer, agent.spread_limit()
    env = Changing(make_task(agent.env_id), Change(mass, friction, noise=noise), 0, rms.std, rng)
    runner, rows = Runner(env), []
    for seed in range(first_seed, first_seed + _EPISODES):
        episode = play_episode(agent, runner, seed, rng)
        posterior = agent.posterior(episode.obs)
        distance = np.linalg.norm((episode.obs - rms.mean) / rms.std, axis=1)
        per_step = (posterior.std, distance, np.abs(posterior.mean), posterior.std > limit)
        rows.append([*(values.mean() for values in per_step), episode.total])
    env.close()
    return np.array(rows)
