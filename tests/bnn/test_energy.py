import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

from baselines_bnn.bnn.energy import alpha_energy, minibatch_energy

PASSES = np.float32([[1, 0], [3, 2]])
TARGETS = np.float32([1, 3])  # squared errors: [[0, 9], [4, 1]]


def test_numbers_worked_out_on_paper():
    per_example = [-2 * np.log((1 + np.exp(-2)) / 2), -2 * np.log((np.exp(-4.5) + np.exp(-0.5)) / 2)]
    np.testing.assert_allclose(alpha_energy(PASSES, TARGETS, alpha=0.5, tau=2), per_example, rtol=1e-6)
    summed_first = -2 * np.log((np.exp(-4.5) + np.exp(-2.5)) / 2)
    np.testing.assert_allclose(minibatch_energy(PASSES, TARGETS, alpha=0.5, tau=2), summed_first, rtol=1e-6)


@pytest.mark.parametrize("alpha", [0, 0.5, 1, 7])
@pytest.mark.parametrize("copies", [1, 5])
def test_one_pass_or_equal_passes_give_the_squared_error(alpha, copies):
    passes = np.repeat(PASSES[:1], copies, axis=0)
    np.testing.assert_allclose(alpha_energy(passes, TARGETS, alpha, tau=0.8), [0, 3.6], rtol=1e-6)
    np.testing.assert_allclose(minibatch_energy(passes, TARGETS, alpha, tau=0.8), 3.6, rtol=1e-6)


@pytest.mark.parametrize("alpha", [0, 1e-7])
def test_the_limit_at_zero_is_the_mean_over_passes(alpha):
    np.testing.assert_allclose(alpha_energy(PASSES, TARGETS, alpha, tau=2), [2, 5], rtol=1e-5)
    np.testing.assert_allclose(minibatch_energy(PASSES, TARGETS, alpha, tau=2), 7, rtol=1e-5)


@given(st.integers(0, 1000), st.sampled_from([0.01, 0.5, 1, 3]), st.sampled_from([1, 100, 5000]))
def test_value_and_gradient_match_float64_at_any_scale(seed, alpha, scale):
    rng = np.random.default_rng(seed)
    passes, targets = np.float32(scale * rng.normal(size=(6, 4))), np.float32(scale * rng.normal(size=4))
    watched = tf.Variable(passes)
    with tf.GradientTape() as tape:
        energy = alpha_energy(watched, targets, alpha, 0.85)
    errors = passes.astype(float) - targets
    exponents = -alpha * 0.85 / 2 * errors**2
    np.testing.assert_allclose(energy, (np.log(6) - logsumexp(exponents, axis=0)) / alpha, rtol=1e-4)
    weights = np.exp(exponents - logsumexp(exponents, axis=0))
    np.testing.assert_allclose(tape.gradient(energy, watched), weights * 0.85 * errors, rtol=1e-3, atol=1e-5 * scale)


@pytest.mark.parametrize("passes, targets", [(PASSES, TARGETS[:, None]), (PASSES[0], TARGETS), (PASSES, TARGETS[:1])])
def test_shapes_that_would_broadcast_are_refused(passes, targets):
    with pytest.raises(ValueError, match=r"\[K, B\]"):
        alpha_energy(passes, targets, 0.5, 1)
