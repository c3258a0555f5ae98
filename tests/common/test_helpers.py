"""baselines' small helpers."""

import argparse
import importlib

import gymnasium
import numpy as np
import pytest
import tasks
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from baselines_bnn.common import Dataset, boolean_flag, explained_variance, set_global_seeds, tf_util, zipsame
from baselines_bnn.common.cg import cg
from baselines_bnn.common.cmd_util import make_mujoco_env, make_vec_env
from baselines_bnn.common.models import get_network_builder
from baselines_bnn.common.mpi_adam import MpiAdam
from baselines_bnn.common.mpi_running_mean_std import RunningMeanStd
from baselines_bnn.common.vec_env import DummyVecEnv, VecNormalize
from baselines_bnn.envs.tasks import make_task


@given(st.integers(0, 1000), st.integers(1, 6))
def test_conjugate_gradients_solve_n_equations_in_n_steps(seed, size):
    rng = np.random.default_rng(seed)
    root, b = rng.normal(size=(size, size)), rng.normal(size=size)
    matrix = root @ root.T + np.eye(size)
    np.testing.assert_allclose(cg(lambda v: matrix @ v, b, cg_iters=size), np.linalg.solve(matrix, b), atol=1e-5)


def test_conjugate_gradients_stop_without_curvature():
    assert not cg(lambda v: 0 * v, np.ones(2)).any()
    assert not cg(lambda v: v, np.zeros(2)).any()


def test_adam_by_hand():
    weights = tf.Variable([1.0, 2.0])
    adam = MpiAdam([weights], beta1=0.5, beta2=0.75, epsilon=1.0)
    adam.update(np.array([2.0, -6.0]), 0.1)  # m = 1, −3; √v = 1, 3; the corrections cancel
    np.testing.assert_allclose(adam.getflat(), [1 - 0.1 / 2, 2 + 0.3 / 4], rtol=1e-6)


def test_the_normaliser_starts_at_one_and_has_a_floor():
    rms = RunningMeanStd(shape=(2,))
    assert (rms.mean.tolist(), rms.std.tolist()) == ([0, 0], [1, 1])
    rms.update(np.tile([[0, 1], [0, 5]], (5000, 1)))
    np.testing.assert_allclose([rms.mean, rms.std], [[0, 3], [0.1, 2]], rtol=1e-4)


def test_a_dataset_serves_whole_minibatches_with_their_rows_together():
    batches = list(Dataset({"x": np.arange(7), "y": -np.arange(7)}).iterate_once(3))
    assert len({x for batch in batches for x in batch["x"]}) == 6
    assert all((batch["x"] == -batch["y"]).all() for batch in batches)


def test_small_functions():
    assert explained_variance(np.array([0, 1.0]), np.array([0, 2.0])) == 0.75
    assert np.isnan(explained_variance(np.ones(2), np.ones(2)))
    with pytest.raises(AssertionError):
        zipsame([1], [1, 2])
    parser = argparse.ArgumentParser()
    boolean_flag(parser, "layer-norm", default=True)
    assert parser.parse_args(["--no-layer-norm"]).layer_norm is False
    assert float(tf_util.lrelu(tf.constant(-1.0))) == pytest.approx(-0.2)


def test_each_rank_gets_its_own_seeds(monkeypatch):
    draws = []
    for rank in (0, 1, 0):
        monkeypatch.setenv("PMI_RANK", str(rank))
        set_global_seeds(3)
        first = np.random.random()
        with make_mujoco_env("tasks:Target", 3) as env:
            draws.append((first, env.reset()[0]))
    assert draws[0] == draws[2] and not set(draws[0]) & set(draws[1])


def test_vector_environments_reset_themselves_and_keep_raw_returns(log_dir):
    env = VecNormalize(make_vec_env("tasks:Constant", "test", 2, seed=0, reward_scale=3))
    env.reset()
    for _ in range(10):
        obs, rewards, dones, infos = env.step(np.zeros((2, 1)))
    assert obs.shape == (2, 2) and dones.all() and infos[1]["episode"]["r"] == 10
    returns = 3 * np.cumsum(0.99 ** np.arange(10))
    np.testing.assert_allclose(rewards, 3 / returns.std(), rtol=1e-3)
    assert sorted(path.name for path in log_dir.glob("*monitor*")) == ["0.0.monitor.csv", "0.1.monitor.csv"]
    assert DummyVecEnv([tasks.OldGym]).reset().shape == (1, 1)


@pytest.mark.parametrize(
    "attempt, advice",
    [
        (lambda: tf_util.function([], []), "Keras builder"),
        (lambda: importlib.import_module("baselines_bnn.common.policies").build_policy, "PolicyWithValue"),
        (lambda: importlib.import_module("baselines_bnn.common.cmd_util").make_robotics_env, "bench.Monitor"),
        (lambda: importlib.import_module("baselines_bnn.common.input"), "Keras builder"),
        (lambda: tf_util.get_session().run([]), "predict"),
        (lambda: get_network_builder("lstm"), "use 'mlp'"),
        (lambda: get_network_builder("impala_cnn"), "Keras model"),
        (lambda: importlib.import_module("baselines_bnn.ppo2.ppo2"), "ppo1, trpo_mpi and ddpg"),
        (lambda: importlib.import_module("baselines_bnn.fork2017.ddpg.ddpg"), "training.train"),
    ],
)
def test_what_is_not_ported_says_what_to_use(attempt, advice):
    with pytest.raises((NotImplementedError, ImportError), match=advice):
        attempt()


def test_our_tasks_step_as_gymnasiums_do_without_the_profiler():
    def last_observation(env):
        env.reset(seed=0)
        return [env.step(np.full(3, 0.1))[0] for _ in range(20)][-1]

    stock, ours = last_observation(gymnasium.make("Hopper-v5")), make_task("Hopper")
    np.testing.assert_array_equal(last_observation(ours), stock)
    assert ours.unwrapped.data.timer[0].duration == 0
