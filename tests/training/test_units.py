"""With no flags, a run is right in any units."""

import numpy as np
import pytest

from baselines_bnn import evaluate, train
from baselines_bnn.runs.algorithms import ALGORITHMS

pytestmark = pytest.mark.training
OBS = np.column_stack([np.linspace(-1, 1, 9), np.full(9, 0.1), np.zeros(9)])


def trained(algorithm, folder, steps, env="tasks:InUnits", **flags):
    return train(algorithm, env, num_timesteps=steps, num_hidden=32, eval_interval=0, log_dir=folder, **flags)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_other_units_give_the_same_run_bit_for_bit(algorithm, tmp_path):
    units = {"reward": 2.0**-20, "observation": 2.0**20, "action": 2.0**-20}
    usual = trained(algorithm, tmp_path / "usual", 1500)
    for number, changed in enumerate([units, {name: 1 / factor for name, factor in units.items()}]):
        agent = trained(algorithm, tmp_path / str(number), 1500, env_kwargs=changed)
        obs = OBS * changed["observation"]
        np.testing.assert_array_equal(agent.predict(obs), usual.predict(OBS) * changed["action"])
        np.testing.assert_array_equal(agent.posterior(obs).samples, usual.posterior(OBS).samples * changed["reward"])
    np.testing.assert_array_equal(usual.predict(OBS + np.array([0, 50, 0])), usual.predict(OBS))  # it never varied


@pytest.mark.parametrize("algorithm", ["trpo", "ddpg"])
def test_an_offset_that_float32_cannot_hold_does_no_harm(algorithm, tmp_path):
    agent = trained(algorithm, tmp_path, 8000, env_kwargs={"origin": 1e9})
    assert np.abs(agent.predict(OBS + 1e9)[:, 0] - 2 - OBS[:, 0]).mean() < 0.2  # a constant action misses by 0.55
    assert evaluate(agent).mean > -1


@pytest.mark.parametrize("jackpot", [0, 25, -25])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_the_posteriors_mean_is_the_value(algorithm, jackpot, tmp_path):
    agent = trained(algorithm, tmp_path, 20_000, "tasks:Drift", env_kwargs={"jackpot": jackpot}, gamma=0.9)
    x = np.linspace(-1.5, 1.5, 31)
    posterior, true = agent.posterior(x[:, None]), 20 + x / 0.28
    assert np.sqrt(np.mean((posterior.mean - true) ** 2)) < 0.15 * true.mean() and posterior.std.min() > 0
