"""No wrapper makes a return, a value or an action wrong."""

from functools import partial

import numpy as np
import pytest
import tasks
import tensorflow as tf
from gymnasium import vector, wrappers
from support import SMALL, learn, progress
from tasks import normalized_observations, normalized_rewards, paying

from baselines_bnn import evaluate, load, train
from baselines_bnn.common.vec_env import DummyVecEnv, SubprocVecEnv, VecNormalize
from baselines_bnn.common.wrappers import RewardScaler
from baselines_bnn.envs.runner import Runner

SHORT = SMALL["ppo"] | {"critic": "plain", "num_timesteps": 128}
RAW = np.float32([[-0.9], [0.1], [0.7]])


def same_step(make):
    return vector.SyncVectorEnv([make] * 2, autoreset_mode=vector.AutoresetMode.SAME_STEP)


@pytest.mark.parametrize(
    "make",
    [
        normalized_rewards,
        lambda: vector.SyncVectorEnv([normalized_rewards] * 2),
        lambda: vector.AsyncVectorEnv([normalized_rewards] * 2, context="spawn"),
        lambda: wrappers.vector.NormalizeReward(vector.SyncVectorEnv([paying] * 2)),
        lambda: wrappers.vector.DictInfoToList(vector.SyncVectorEnv([paying] * 2)),
        lambda: same_step(lambda: tasks.Doubled(wrappers.RecordEpisodeStatistics(paying()))),
        lambda: VecNormalize(DummyVecEnv([paying] * 2)),
    ],
)
def test_returns_are_the_tasks_own(make):
    runner = Runner(env := make())
    runner.restart(0)
    runner.collect(60, lambda obs: np.zeros((len(obs), 1)))
    env.close()
    totals = [episode.total for episode in runner.take_finished()]
    assert len(totals) > 3 and totals == pytest.approx([100] * len(totals))


@pytest.mark.training
@pytest.mark.parametrize("wrap", [partial(wrappers.NormalizeReward, gamma=0.5), partial(RewardScaler, scale=0.1)])
def test_the_posterior_is_in_units_of_the_tasks_return(wrap):
    agent = learn("trpo", wrap(paying()), 3200, critic="plain", gamma=0.5, vf_stepsize=0.02, vf_iters=10)
    assert agent.posterior([0.5, 0]).mean[0] == pytest.approx(20, rel=0.1)


@pytest.mark.training
def test_with_env_wrapper_the_agent_takes_raw_observations_by_every_way_out(tmp_path):
    wrapper = "gymnasium.wrappers:NormalizeObservation"
    train("ppo", "tasks:Target", env_wrapper=wrapper, log_dir=tmp_path, optim_stepsize=0.03, **SHORT)
    agent = load(tmp_path, trust=True)
    agent.export(tmp_path / "served")
    served = tf.saved_model.load(str(tmp_path / "served")).signatures["act"](observation=tf.constant(RAW))["action"]
    np.testing.assert_allclose(served, agent.predict(RAW), atol=1e-5)
    env, total = tasks.make("Target"), 0
    ob = env.reset(seed=0)[0]
    for _ in range(10):
        ob, reward, *_ = env.step(agent.predict(ob))
        total += reward
    assert [evaluate(agent, task, 1).mean for task in (None, tasks.make("Target"))] == pytest.approx(
        [total] * 2, rel=1e-4
    )


@pytest.mark.training
@pytest.mark.parametrize("kind", [vector.SyncVectorEnv, partial(vector.AsyncVectorEnv, context="spawn"), SubprocVecEnv])
def test_statistics_inside_a_vector_are_saved_and_applied_to_a_bare_task(kind, tmp_path):
    env = kind([normalized_observations] * 2)
    train("ppo", env, log_dir=tmp_path, optim_stepsize=0.03, **SHORT)
    env.close()
    agent = load(tmp_path)
    assert agent.statistics["observations0"]["count"] > 64
    assert evaluate(agent, tasks.make("Target")).mean == pytest.approx(
        evaluate(agent, normalized_observations()).mean, rel=1e-4
    )


def test_a_vector_resumes_the_statistics_of_each_copy():
    first, second = (Runner(vector.SyncVectorEnv([normalized_observations] * 2)) for _ in range(2))
    first.restart(0)
    first.collect(2000, lambda obs: np.zeros((2, 1)))
    second.restart(1)
    second.set_state(first.get_state())
    for one, other in zip(first.env.envs, second.env.envs, strict=True):
        assert other.obs_rms.count == one.obs_rms.count + 1 and other.obs_rms.var == pytest.approx(
            one.obs_rms.var, rel=0.01
        )


@pytest.mark.training
def test_the_q_columns_cover_the_same_states_under_a_short_time_limit(log_dir):
    learn("ddpg", tasks.make("Target"), 64, {"eval_env": tasks.make("Target")}, critic="plain")
    row = progress(log_dir).iloc[-1]
    assert row["eval/Q"] - row["eval/discounted_return"] == pytest.approx(row["eval/Q_bias"]) and row["eval/Q_bias"] > 1
