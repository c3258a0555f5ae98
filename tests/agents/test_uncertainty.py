import re
import sys
from dataclasses import asdict

import numpy as np
import pytest
import tasks
from gymnasium.wrappers import TransformReward
from hypothesis import given
from hypothesis import strategies as st
from mpi4py import MPI
from scipy.special import ndtr
from support import ROOT, learn, progress, succeed

from baselines_bnn.bnn.critic import build_value_function
from baselines_bnn.bnn.posterior import Posterior, noise_from_moments
from baselines_bnn.errors import UsageError
from baselines_bnn.experiments.records import Record
from baselines_bnn.learners.value import ValueFunction
from baselines_bnn.runs.algorithms import ALGORITHMS
from studies.uncertainty import calibration


def test_the_interval_of_one_pass_is_a_gaussians():
    low, high = Posterior(np.array([[10.0, -3.0]]), noise_std=2).interval(0.95)
    np.testing.assert_allclose([low, high], [[6.080, -6.920], [13.920, 0.920]], atol=1e-3)
    with pytest.raises(UsageError, match="no noise estimate"):
        Posterior(np.ones((1, 1))).interval()


def test_intervals_and_likelihoods_are_those_of_the_mixture():
    posterior = Posterior(np.random.default_rng(0).normal(0, 3, (7, 4)), noise_std=0.5)
    mixture, targets = posterior.distribution(), np.arange(4.0)
    low, high = posterior.interval(0.8)
    np.testing.assert_allclose([mixture.cdf(low), mixture.cdf(high)], [[0.1] * 4, [0.9] * 4], atol=1e-5)
    np.testing.assert_allclose(mixture.log_prob(targets), posterior.log_likelihood(targets), rtol=1e-5)
    np.testing.assert_allclose(mixture.variance(), posterior.std**2 + 0.25, rtol=1e-5)


def test_diagnostics_use_the_noise_of_earlier_batches_only():
    rng, value = np.random.default_rng(0), ValueFunction(build_value_function(1))
    passes = np.zeros((1, 50_000))
    first, second, third = (
        value.assess(passes, rng.normal(mean, deviation, 50_000), MPI.COMM_SELF)
        for mean, deviation in [(0, 2), (0, 2), (30, 2)]
    )
    assert np.isnan(first["value_coverage90"])
    assert [second[f"value_{name}"] for name in ("coverage50", "coverage90", "loglik")] == pytest.approx(
        [0.5, 0.9, -0.5 * np.log(2 * np.pi * np.e * 4)], abs=0.02
    )
    assert (third["value_offset"], third["value_coverage90"]) == pytest.approx((-30, 0), abs=0.05)


@pytest.mark.training
def test_pop_art_keeps_every_pass():
    agent, obs = learn("ppo", tasks.make("Target"), 64, keep_prob_V=0.5, mc_samples=4), np.linspace(-1, 1, 5)[:, None]
    before = agent.posterior(obs).samples
    agent.value_function.add_to_scale(np.array([2000.0, 500_000.0, 10.0]))
    assert [float(moment) for moment in agent.value_function.scale.moments()] == pytest.approx([200, 100], rel=0.01)
    np.testing.assert_allclose(agent.posterior(obs).samples, before, atol=1e-3)


@pytest.mark.training
def test_normalised_returns_make_the_critic_scale_free(log_dir):
    settings = {"keep_prob_V": 0.7, "mc_samples": 8, "gamma": 0.5, "vf_stepsize": 0.01, "normalize_returns": True}
    settings["max_kl"] = 1e-12  # so that both critics value one policy
    agents = [
        learn("trpo", TransformReward(tasks.make("Target"), lambda r, scale=scale: scale * r), 3200, **settings)
        for scale in (100, 10_000)
    ]
    obs = np.linspace(-1, 1, 5)[:, None]
    small, large = (agent.posterior(obs) for agent in agents)
    assert large.mean.mean() / small.mean.mean() == pytest.approx(100, rel=0.2)
    assert large.std.mean() / small.std.mean() == pytest.approx(100, rel=0.3)

    agent = agents[0]
    assert np.mean(agent.posterior(agent._familiar).std > agent.spread_limit(0.9)) == pytest.approx(0.1, abs=0.01)
    assert progress(log_dir).value_coverage90.tail(25).mean() > 0.85


@pytest.mark.training
def test_in_the_example_priors_widen_the_gap_and_keep_the_fit(tmp_path):
    output = succeed([sys.executable, ROOT / "docs" / "examples" / "critic_alone.py"], cwd=tmp_path).stdout
    fresh, prior = np.reshape(list(map(float, re.findall(r"\d+\.\d+", output))), (2, 4))  # gap, data, beyond, error
    assert fresh[2] > 2 * fresh[1] and prior[0] > 5 * prior[1] and prior[3] <= fresh[3]
    assert (tmp_path / "critic_alone.png").exists()


def test_logged_diagnostics_name_their_critic_and_average_late_halves_over_seeds(tmp_path):
    names = ("value_std", "value_offset", "value_coverage50", "value_coverage90", "value_loglik")
    for critic, seed, late in (("plain", 1, 0.5), ("alpha", 1, 0.8), ("alpha", 2, 0.9)):
        settings = asdict(
            ALGORITHMS["ppo"].resolve({"preset": "paper", "env": "Hopper-v5", "seed": seed, "critic": critic})
        )
        curves = {name: [0.0] * 50 + [late] * 50 for name in names}
        final = {"episodes": 500, "return": 10.0}
        Record("ppo", "Hopper-v5", settings, 1, None, True, settings["num_timesteps"], final, curves).save(tmp_path)
    rows = [
        (row["Critic"], row["Seeds"], row["In 90%"], row["In 90%, by seed"]) for row in calibration.logged([tmp_path])
    ]
    assert rows == [("plain", "1", "50.0%", "50.0% to 50.0%"), ("α-BNN", "2", "85.0%", "80.0% to 90.0%")]


@given(st.integers(0, 1000), st.floats(-6, 12), st.sampled_from([0.01, 1, 30]), st.sampled_from([0.5, 0.9, 0.999]))
def test_intervals_hold_their_level_in_float64_at_any_scale(seed, exponent, spread, level):
    scale = 10**exponent
    samples = np.float32(scale * np.random.default_rng(seed).normal(3, spread, (7, 4)))
    posterior = Posterior(samples, noise_from_moments(scale**2, 0))
    ends = [ndtr((end - samples.astype(float)) / scale).mean(axis=0) for end in posterior.interval(level)]
    np.testing.assert_allclose(ends, [[(1 - level) / 2] * 4, [(1 + level) / 2] * 4], atol=1e-6)
    np.testing.assert_allclose(posterior.std, samples.astype(float).std(axis=0), rtol=1e-4)
