import os
from functools import partial

import gymnasium
import numpy as np
import pytest
import tasks

from baselines_bnn import bench
from baselines_bnn.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack, VecMonitor
from baselines_bnn.common.wrappers import ClipActionsWrapper, TimeLimit
from baselines_bnn.envs.protocols import last_observation
from baselines_bnn.errors import TrainingError


@pytest.mark.training
def test_workers_give_what_one_process_gives():
    makers = [partial(tasks.make, "Target"), tasks.OldGym] * 2
    results = []
    for env in (DummyVecEnv(makers), SubprocVecEnv(makers, in_series=2)):
        env.seed(3)
        results.append([env.reset(), *(env.step(np.float32([[0], [1], [2], [3]])) for _ in range(12))])
        env.close()
    np.testing.assert_equal(*results)


@pytest.mark.training
@pytest.mark.parametrize(
    "ending, cause", [(lambda: os._exit(3), r"1 \(exit code 3\)"), (lambda: 1 / 0, "ZeroDivision")]
)
def test_a_worker_that_dies_or_fails_is_an_error(ending, cause):
    def failing():
        return gymnasium.wrappers.TransformReward(tasks.Constant(), lambda reward: ending())

    env = SubprocVecEnv([tasks.Constant, failing])
    env.reset()
    with pytest.raises(TrainingError, match=cause):
        env.step(np.zeros((2, 1)))
    env.close()


def test_frames_are_stacked_within_an_episode_and_episodes_are_logged(tmp_path):
    env = VecMonitor(VecFrameStack(DummyVecEnv([tasks.Counter]), 3), tmp_path, 5, ["is_success"])
    env.reset()
    steps = [env.step(np.zeros((1, 1))) for _ in range(4)]
    env.close()
    assert [obs.tolist() for obs, *_ in steps] == [[[0, 0, 1]], [[0, 1, 2]], [[0, 0, 0]], [[0, 0, 1]]]
    assert last_observation(steps[2][3][0]).tolist() == [1, 2, 3] and list(env.epret_buf) == [3]
    assert bench.load_results(tmp_path)[["r", "l", "is_success"]].values.tolist() == [[3, 3, "False"]]


def test_baselines_wrappers_keep_either_protocol():
    old, new = (ClipActionsWrapper(TimeLimit(env, 1)) for env in (tasks.OldGym(), tasks.Target()))
    old.reset(), new.reset()
    assert old.step(np.float32([9]))[2:] == (True, {"TimeLimit.truncated": True})
    assert new.step(np.float32([np.nan]))[2:] == (False, True, {})
