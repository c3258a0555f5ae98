"""With no flags, a run is right in any units."""

import numpy as np
import pytest

from baselines_bnn import train

pytestmark = pytest.mark.training
OBS = np.column_stack([np.linspace(-1, 1, 9), np.full(9, 0.1), np.zeros(9)])


def trained(algorithm, folder, steps, env="tasks:InUnits", **flags):
    return train(algorithm, env, num_timesteps=steps, num_hidden=32, eval_interval=0, log_dir=folder, **flags)


@pytest.mark.parametrize("algorithm, factor", [("ppo", 2.0**20), ("trpo", 2.0**-20), ("ddpg", 2.0**20)])
def test_other_units_give_the_same_run_bit_for_bit(algorithm, factor, tmp_path):
    units = {"reward": 1 / factor, "observation": factor, "action": 1 / factor}
    usual, other = (trained(algorithm, tmp_path / str(len(kw)), 1500, env_kwargs=kw) for kw in ({}, units))
    np.testing.assert_array_equal(other.predict(OBS * factor), usual.predict(OBS) / factor)
    np.testing.assert_array_equal(other.posterior(OBS * factor).samples, usual.posterior(OBS).samples / factor)
    np.testing.assert_array_equal(usual.predict(OBS + np.array([0, 50, 0])), usual.predict(OBS))  # it never varied


def test_an_offset_that_float32_cannot_hold_does_not_hide_the_observations(tmp_path):
    actions = trained("ddpg", tmp_path, 1500, env_kwargs={"origin": 1e9}).predict(OBS + 1e9)[:, 0]
    assert np.corrcoef(actions, OBS[:, 0])[0, 1] > 0.9 and np.ptp(actions) > 0.5  # the best action is 2 + x


@pytest.mark.parametrize("algorithm, jackpot", [("ppo", 25), ("trpo", 0), ("ddpg", 25), ("ddpg", -25)])
def test_the_posteriors_mean_is_the_value(algorithm, jackpot, tmp_path):
    agent = trained(algorithm, tmp_path, 20_000, "tasks:Drift", env_kwargs={"jackpot": jackpot}, gamma=0.9)
    x = np.linspace(-1.5, 1.5, 31)
    posterior, true = agent.posterior(x[:, None]), 20 + x / 0.28
    assert np.sqrt(np.mean((posterior.mean - true) ** 2)) < 0.15 * true.mean() and posterior.std.min() > 0


@pytest.mark.parametrize("reward, holds", [(1.0, True), (-1.0, False)])
def test_trpo_keeps_a_policy_that_never_fails_unless_an_ending_would_be_better(reward, holds, tmp_path):
    trained("trpo", tmp_path, 2000, "tasks:Constant", env_kwargs={"reward": reward})
    assert ("The gradient is zero" in (tmp_path / "log.txt").read_text()) == holds
