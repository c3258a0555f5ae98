"""Exploration that keeps its direction. Independent draws cancel out, and never find what needs a lasting push."""

from collections.abc import Iterator

import numpy as np

from baselines_bnn.envs.runner import Runner

_PATIENCE, _HOLD = 200, 32  # steps


def sticky(draws: Iterator[np.ndarray], runner: Runner) -> Iterator[np.ndarray]:
    """One [copies, m] for each step. Once its episode has dragged on, a copy takes only every 32nd of its rows."""
    held = next(draws)
    while True:
        yield held
        renewed = [[episode.length < _PATIENCE or episode.length % _HOLD == 0] for episode in runner.episodes]
        held = np.where(renewed, next(draws), held)
