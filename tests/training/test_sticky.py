import itertools

import gymnasium
import numpy as np
import pytest

from baselines_bnn import evaluate, train
from baselines_bnn.envs.runner import Runner
from baselines_bnn.training.sticky import sticky


def test_draws_are_held_late_in_an_episode():
    runner = Runner(gymnasium.make("Pendulum-v1", max_episode_steps=260))
    runner.restart(0)
    draws = sticky((np.full((1, 1), n) for n in itertools.count()), runner)
    expected = [*range(199), *[199] * 25, *[224] * 32, *[256] * 4, *range(260, 270)]
    assert runner.collect(270, lambda obs: next(draws)).actions[:, 0, 0].tolist() == expected


@pytest.mark.training
def test_with_no_flags_ddpg_gets_the_car_up_the_mountain(tmp_path):
    assert evaluate(train("ddpg", "MountainCarContinuous", num_timesteps=20_000, log_dir=tmp_path)).mean > 90
