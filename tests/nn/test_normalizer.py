import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from baselines_bnn import load
from baselines_bnn.common.policies import PolicyWithValue
from baselines_bnn.errors import SavedFileError
from baselines_bnn.nn.normalizer import ExactMeanStd, UnitFreeMeanStd

SPACES = spaces.Box(-np.inf, np.inf, (4,), np.float64), spaces.Box(-9, 9, (1,))


@given(st.sampled_from([0, 1800, -1e6]), st.sampled_from([1e-4, 1, 1e4]), st.lists(st.integers(2, 40), min_size=1))
def test_the_moments_are_those_of_all_batches(mean, spread, sizes):
    rng, rms = np.random.default_rng(0), ExactMeanStd((3,))
    batches = [rng.normal(mean, spread * (1 + abs(mean) / 100), (size, 3)) + index for index, size in enumerate(sizes)]
    for batch in batches:
        rms.update(batch)
    np.testing.assert_allclose(rms.mean, np.concatenate(batches).mean(axis=0), rtol=1e-6)
    np.testing.assert_allclose(rms.get_state()["variance"], np.concatenate(batches).var(axis=0), rtol=1e-6)


def test_large_small_and_constant_features_act_alike_in_numpy_in_tensorflow_and_when_loaded(tmp_path):
    obs = np.random.default_rng(0).normal([1800, 0, 1800.1, 0], [1, 1e-3, 0, 0], (500, 4))
    pi = PolicyWithValue(*SPACES, normalize_observations=True, exact_normalizer=True)
    pi.ob_rms.update(obs)
    np.testing.assert_allclose(pi.normalize(obs).std(axis=0), [1, 1, 0, 0], atol=1e-3)
    compiled = tf.function(pi.pd_params, jit_compile=True)(pi.normalize(obs))[:, :1]
    np.testing.assert_allclose(pi.predict(obs), compiled, atol=0.01 * np.std(compiled))

    pi.save(tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").predict(obs), pi.predict(obs))
    with pytest.raises(SavedFileError, match="exact_normalizer = True"):
        PolicyWithValue(*SPACES, normalize_observations=True).load(tmp_path / "model")


def test_a_rare_feature_is_not_magnified_and_a_normal_one_keeps_its_deviation():
    rng, normalizer = np.random.default_rng(0), UnitFreeMeanStd((4,))
    for _ in range(20):
        normalizer.update(
            np.column_stack([rng.normal(7, 3, 5000), np.arange(5000)[:, None] < [50, 1], np.full(5000, 0.1)])
        )
    assert normalizer.std.tolist() == pytest.approx([3, 0.4, 0.4, np.inf], rel=0.05)


def test_a_batch_without_weight_does_not_move_the_normaliser():
    normalizer = UnitFreeMeanStd((1,))
    normalizer.update([[1.0], [3.0]])
    normalizer.update([[100.0]], weight=0)
    assert (normalizer.mean, normalizer.std) == (2, 1)
