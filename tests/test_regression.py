"""Short seeded runs with the paper's settings. If one moves, the arithmetic has changed: the records under results/
that it affects must be run again. Then write the new numbers with: python tests/test_regression.py
"""

import json

import numpy as np
import pytest
import tasks
from support import DATA, learn_with

from baselines_bnn.runs.algorithms import ALGORITHMS

FILE = DATA / "regression.json"
STEPS = {"ppo": 4096, "trpo": 3072, "ddpg": 2000}


def outcome(algorithm):
    settings = ALGORITHMS[algorithm].resolve(
        {"preset": "paper", "env": "Target", "seed": 1, "num_timesteps": STEPS[algorithm]}
    )
    agent, obs = learn_with(settings, tasks.make("Target")), np.linspace(-1, 1, 9)[:, None]
    posterior = agent.posterior(obs)
    return {"action": agent.predict(obs)[:, 0].tolist(), "mean": posterior.mean.tolist(), "std": posterior.std.tolist()}


@pytest.mark.training
@pytest.mark.parametrize("algorithm", STEPS)
def test_the_arithmetic_is_unchanged(algorithm):
    expected = json.loads(FILE.read_text())[algorithm]
    for name, values in outcome(algorithm).items():
        assert np.linalg.norm(np.subtract(values, expected[name])) < 0.02 * np.linalg.norm(expected[name]), name


if __name__ == "__main__":
    FILE.write_text(json.dumps({algorithm: outcome(algorithm) for algorithm in STEPS}) + "\n")
