import numpy as np
import pytest
import tasks
import tensorflow as tf
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit

from baselines_bnn import AlphaBNN
from baselines_bnn.common.models import mlp
from baselines_bnn.common.policies import PolicyWithValue
from baselines_bnn.ppo1.pposgd_simple import add_vtarg_and_adv, traj_segment_generator


def test_gae_across_an_ending_a_time_limit_and_the_segments_end():
    seg = {
        "rew": np.float32([1, 2, 3, 4, 5]),
        "vpred": np.float32([10, 20, 30, 40, 50]),
        "new": np.int32([1, 0, 1, 0, 1]),  # step 1 ends an episode, and a time limit follows step 3
        "cutvpred": np.float32([0, 0, 0, 100, 0]),
        "nextvpred": 60.0,
    }
    add_vtarg_and_adv(seg, gamma=0.5, lam=0.5)
    # δ = 1, −18, −7, 14, −15
    np.testing.assert_allclose(seg["adv"], [1 - 18 / 4, -18, -7 + 14 / 4, 14, -15])
    np.testing.assert_allclose(seg["tdlamret"], seg["adv"] + seg["vpred"])


@pytest.mark.parametrize("ends_after, bootstrapped", [(None, True), (3, False)], ids=["time limit", "both at once"])
def test_only_a_time_limit_bootstraps(ends_after, bootstrapped):
    env = TimeLimit(tasks.Constant(ends_after=ends_after), 3)
    pi = PolicyWithValue(env.observation_space, env.action_space)
    seg = next(traj_segment_generator(pi, env, 7, stochastic=True))
    add_vtarg_and_adv(seg, gamma=0.9, lam=1)
    value = seg["vpred"][0]
    assert abs(value) > 1e-3
    assert seg["new"].tolist() == [1, 0, 0, 1, 0, 0, 1]
    assert (seg["ep_lens"], seg["ep_rets"]) == ([3, 3], [3, 3])
    assert seg["tdlamret"][2] == pytest.approx(1 + 0.9 * value * bootstrapped)
    assert seg["tdlamret"][6] == pytest.approx(1 + 0.9 * value)


def test_risk_moves_the_advantages_and_not_the_targets():
    env = tasks.make("Target")
    pi = PolicyWithValue(env.observation_space, env.action_space, alpha_bnn=AlphaBNN(keep_prob=0.5, risk=-2))
    seg = next(traj_segment_generator(pi, env, 8, stochastic=True))
    add_vtarg_and_adv(seg, gamma=0.9, lam=0)
    mean, cautious = seg["vpasses"].mean(0), seg["vpasses"].mean(0) - 2 * seg["vpasses"].std(0)
    np.testing.assert_allclose(seg["tdlamret"][:-1], seg["rew"][:-1] + 0.9 * mean[1:], atol=1e-5)
    np.testing.assert_allclose(seg["adv"][:-1], seg["rew"][:-1] + 0.9 * cautious[1:] - cautious[:-1], atol=1e-5)


def test_sample_dropout_takes_one_pass_for_each_state():
    env, option = tasks.make("Target"), AlphaBNN(keep_prob=0.5, mc_samples=5, sample_dropout=True)
    pi = PolicyWithValue(env.observation_space, env.action_space, alpha_bnn=option)
    seg = next(traj_segment_generator(pi, env, 100, stochastic=True))
    chosen = seg["vpasses"] == seg["vpred"]
    assert chosen.any(axis=0).all() and chosen.any(axis=1).all()


@pytest.mark.parametrize("activation, layer_norm", [("relu", False), ("tanh", True), ("leaky_relu", False)])
def test_the_numpy_actor_equals_tensorflows(activation, layer_norm):
    rng = np.random.default_rng(0)
    pi = PolicyWithValue(
        spaces.Box(-np.inf, np.inf, (4,)), spaces.Box(-np.inf, np.inf, (3,)),
        network=mlp(3, 16, activation, layer_norm), normalize_observations=True, alpha_bnn=AlphaBNN(keep_prob=0.5),
    )  # fmt: skip
    for _ in range(2):  # the copy must follow new weights and a new normaliser
        for variable in pi.actor_variables:
            variable.assign_add(np.float32(0.3 * rng.normal(size=variable.shape)))
        pi.ob_rms.update(rng.normal(30, 2, (5000, 4)))
        obs = rng.normal(30, 10, (20, 4))  # some beyond the clip
        expected = pi.actor_network(tf.constant(pi.normalize(obs)))
        np.testing.assert_allclose(pi.predict(obs), expected, atol=2e-4)
        np.testing.assert_allclose(pi.predict(obs[0]), expected[0], atol=2e-4)


@pytest.mark.parametrize(
    "space",
    [spaces.Box(-np.inf, np.inf, (2,)), spaces.Discrete(3), spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(2)],
    ids=str,
)
def test_numpy_samples_follow_tensorflow_probabilitys_distribution(space):
    np.random.seed(0)
    pi = PolicyWithValue(spaces.Box(-1, 1, (1,)), space)
    bias = pi.actor_network.output.variables["b"]
    bias.assign(np.linspace(-1, 1.5, bias.shape[0]))
    if pi._logstd is not None:
        pi._logstd.assign([-1, 0.5])
    _, _, _, neglogp = pi.step(np.zeros((20_000, 1)))
    assert neglogp.mean() == pytest.approx(float(pi.pdtype.entropy(pi.pd_params(tf.zeros([1, 1])))[0]), abs=0.03)
