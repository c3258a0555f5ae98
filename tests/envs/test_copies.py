from functools import partial

import gymnasium
import numpy as np
import pytest
import tasks
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from baselines_bnn.common.policies import PolicyWithValue
from baselines_bnn.common.vec_env import DummyVecEnv
from baselines_bnn.envs.copies import TaskCopies
from baselines_bnn.envs.runner import Runner
from baselines_bnn.ppo1.pposgd_simple import add_vtarg_and_adv, traj_segment_generator

MAKERS = [partial(tasks.Counter, length) for length in (2, 3, 4)]
VECTORS = {
    "ours": lambda: TaskCopies([make() for make in MAKERS]),
    "baselines": lambda: DummyVecEnv(MAKERS),
    **{mode.name: partial(SyncVectorEnv, MAKERS, autoreset_mode=mode, copy=False) for mode in AutoresetMode},
    "processes": partial(AsyncVectorEnv, MAKERS, context="spawn"),
}


@pytest.mark.parametrize("kind", VECTORS)
def test_every_step_is_a_real_one_with_its_true_last_observation(kind):
    env = VECTORS[kind]()
    runner = Runner(env, bootstrap_time_limits=True)
    runner.restart(0)
    steps = runner.collect(50, lambda ob: np.zeros((3, 1), np.float32))
    getattr(env, "close", int)()
    assert steps.taken.sum() == 50 and (steps.rewards[steps.taken] == 1).all()
    np.testing.assert_array_equal(steps.following[steps.taken], steps.obs[steps.taken] + 1)
    for copy, length in enumerate((2, 3, 4)):
        endings = steps.ended[:, copy] & steps.taken[:, copy]
        assert steps.following[endings, copy, 0].tolist()[:2] == [length, length + 2]
        assert steps.terminal[endings, copy].tolist()[:2] == [True, False]
    found = {(episode.length, episode.total, bool(episode.info["is_success"])) for episode in runner.take_finished()}
    assert found == {(n + 2 * cut, n + 2 * cut, cut) for n in (2, 3, 4) for cut in (False, True)}


@pytest.mark.parametrize("kind", ["ours", "NEXT_STEP"])
def test_no_target_mixes_two_copies(kind):
    np.random.seed(0)
    pi = PolicyWithValue(tasks.Counter.observation_space, tasks.Counter.action_space)
    seg = next(traj_segment_generator(pi, VECTORS[kind](), 31, stochastic=True))
    add_vtarg_and_adv(seg, gamma=0.9, lam=0)
    falls = np.isclose(seg["tdlamret"], 1)
    assert len(falls) == 31 and falls.sum() == sum(not episode.info["is_success"] for episode in seg["episodes"])
    np.testing.assert_allclose(seg["tdlamret"][~falls], 1 + 0.9 * pi.value(seg["ob"] + 1)[~falls], atol=1e-5)


def test_a_task_that_is_vectorised_natively():
    runner = Runner(gymnasium.make_vec("CartPole-v1", 4), bootstrap_time_limits=True)
    runner.restart(0)
    steps = runner.collect(200, lambda ob: np.ones((4, 1), int))
    assert (steps.rewards[steps.taken] == 1).all() and np.abs(steps.obs[steps.taken][:, 2]).max() < 0.21
    assert all(episode.total == episode.length for episode in runner.take_finished())
