import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from support import energy_in_float64

from baselines_bnn.bnn import energy

# As training runs them: XLA rounds otherwise than eager TensorFlow.
alpha_energy, minibatch_energy = (
    tf.function(f, jit_compile=True) for f in (energy.alpha_energy, energy.minibatch_energy)
)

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


@tf.function(jit_compile=True)
def value_and_gradient(function, passes, targets, alpha):
    with tf.GradientTape() as tape:
        tape.watch(passes)
        values = function(passes, targets, alpha, 0.85)
    return values, tape.gradient(values, passes)


@pytest.mark.parametrize("alpha", [0, 1e-4, 0.5, 1, 7])
@pytest.mark.parametrize("kind", ["example", "minibatch"])
@settings(max_examples=60)
@given(seed=st.integers(0, 1000), exponent=st.floats(-6, 12), spread=st.sampled_from([1, 1e-3, 1e-9, 0]))
def test_value_and_gradient_match_float64_at_any_scale(kind, alpha, seed, exponent, spread):
    rng, scale = np.random.default_rng(seed), 10**exponent
    passes, targets = np.float32(spread * scale * rng.normal(size=(50, 8))), np.float32(scale * rng.normal(size=8))
    function = energy.alpha_energy if kind == "example" else energy.minibatch_energy
    values, gradient = value_and_gradient(function, passes, targets, alpha)
    expected, expected_gradient, resolved = energy_in_float64(passes, targets, alpha, 0.85, kind)
    np.testing.assert_allclose(values, expected, rtol=1e-4)
    # Where float32 cannot tell two passes' losses apart, either may take the weight, but the weights sum to one.
    np.testing.assert_allclose(np.sum(gradient / (0.85 * (passes - targets)), axis=0), 1, rtol=1e-3)
    np.testing.assert_allclose(
        gradient.numpy()[:, resolved], expected_gradient[:, resolved], rtol=2e-3, atol=1e-6 * scale
    )


@pytest.mark.parametrize("passes, targets", [(PASSES, TARGETS[:, None]), (PASSES[0], TARGETS), (PASSES, TARGETS[:1])])
def test_shapes_that_would_broadcast_are_refused(passes, targets):
    with pytest.raises(ValueError, match=r"\[K, B\]"):
        alpha_energy(passes, targets, 0.5, 1)
