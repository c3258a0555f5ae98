"""Environments as people write and wrap them."""

import itertools
import json

import gymnasium
import numpy as np
import pytest
import tasks
from gymnasium import spaces, wrappers

from baselines_bnn.bench import Monitor
from baselines_bnn.common.vec_env import DummyVecEnv, VecNormalize
from baselines_bnn.envs.description import Task, task_of
from baselines_bnn.envs.layers import require_separate_tasks
from baselines_bnn.envs.runner import Runner
from baselines_bnn.envs.spaces import action_decoder, build_space, describe_space
from baselines_bnn.errors import UsageError

ACTION = np.float32([1])


class TakesOptions(tasks.Target):
    def reset(self, **options):
        return super().reset(**options)


class StraySeed(TakesOptions):
    def seed(self):
        raise AssertionError("this is not the old protocol's")


class DrawsFromItsSpace(tasks.Target):
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observation_space.sample(), {}


class OldWithKeywords(tasks.OldGym, gymnasium.Env):
    def reset(self, **kwargs):
        return super().reset()


class DropsTheSeed(gymnasium.Wrapper):
    def reset(self):
        return self.env.reset()


@pytest.mark.parametrize(
    "wrap", [lambda env: env, lambda env: Monitor(env, None), lambda env: DummyVecEnv([lambda: env])]
)
@pytest.mark.parametrize(
    "make",
    [TakesOptions, StraySeed, DrawsFromItsSpace, tasks.OldGym, OldWithKeywords, lambda: DropsTheSeed(tasks.Target())],
)
def test_the_seed_decides_the_episode(make, wrap):
    def first(seed):
        runner = Runner(wrap(make()))
        runner.restart(seed)
        return runner.episodes[0].ob.item()

    assert first(1) == first(1) != first(2)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_wrappers_in_any_order_log_each_episode(order):
    makers = [lambda env: wrappers.TimeLimit(env, 4), wrappers.RecordEpisodeStatistics, lambda env: Monitor(env, None)]
    monitors, env = [], tasks.Constant()
    for index in order:
        env = makers[index](env)
        monitors += [env] * (index == 2)
    runner = Runner(env)
    runner.restart(0)
    runner.collect(1, lambda obs: ACTION[None])
    runner.restart()  # this gives an episode up, as evaluation does with an endless one
    runner.collect(8, lambda obs: ACTION[None])
    assert [episode.total for episode in runner.take_finished()] == monitors[0].get_episode_rewards() == [4, 4]


def test_a_monitor_keeps_the_digits_of_a_tiny_return():
    env = Monitor(tasks.Constant(reward=1.234e-9, ends_after=1), None)
    env.reset()
    assert env.step(ACTION)[-1]["episode"]["r"] == 1.234e-9


def test_a_shared_task_is_refused_however_it_is_wrapped():
    task = tasks.Target()
    require_separate_tasks(task, tasks.Target())
    for env, eval_env in [
        (Monitor(task, None), wrappers.ClipAction(task)),
        (VecNormalize(DummyVecEnv([tasks.Target, lambda: task])), task),
        (DummyVecEnv([lambda: task] * 2), None),
    ]:
        with pytest.raises(UsageError, match=r"shares its task|one and the same"):
            require_separate_tasks(env, eval_env)


def test_an_episode_replays_through_wrappers_that_keep_statistics():
    first, second = (Runner(wrappers.NormalizeReward(wrappers.NormalizeObservation(DrawsFromItsSpace()))) for _ in "ab")
    for seed in (0, None):
        first.restart(seed)
        first.collect(3, lambda obs: ACTION[None])
    second.restart()
    second.set_state(first.get_state())
    assert second.replayed
    np.testing.assert_equal(first.advance(ACTION[None], 1), second.advance(ACTION[None], 1))


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(3, start=-1, dtype=np.int8),
        spaces.MultiDiscrete([[2, 3], [200, 5]], dtype=np.uint8),
        spaces.MultiBinary(3),
        spaces.MultiBinary([3]),
        spaces.Box(0, 1, (2,), bool),
        spaces.Box(-np.inf, np.inf, (2,), np.int64),
        spaces.Box(0, 2**63, (), np.uint64),
        spaces.Box(-1, np.inf, (), np.float16),
        spaces.Box(-1, 1, (1,), np.longdouble),
        spaces.Dict(
            [("b", spaces.Discrete(2, dtype=np.int32)), ((1, "a"), spaces.Tuple([])), (3, spaces.MultiBinary(1))]
        ),
    ],
    ids=str,
)
def test_a_space_survives_the_file_and_holds_its_actions(space):
    copy = build_space(json.loads(json.dumps(describe_space(space))))
    assert copy == space and copy.dtype == space.dtype
    if not isinstance(space, spaces.Dict):
        action = action_decoder(copy)(np.ones(int(np.prod(space.shape))))
        assert space.contains(action) and action.dtype == space.dtype


def test_a_finished_environment_is_described_or_said_to_be_lost():
    assert task_of(Monitor(gymnasium.make("Pendulum-v1"), None)) == Task("Pendulum-v1")
    changed = task_of(gymnasium.make("Pendulum-v1", g=3.0, max_episode_steps=7)).make()
    assert (changed.unwrapped.g, changed.spec.max_episode_steps) == (3, 7)
    for env, cause in [
        (tasks.Doubled(tasks.make("Target")), "wrapped in Doubled"),
        (tasks.Target(), "not a registered"),
    ]:
        with pytest.raises(UsageError, match=cause):
            task_of(env).make()


@pytest.mark.parametrize(
    "wrapper, foreign",
    [
        ("gymnasium.wrappers:FrameStackObservation(2)", False),
        ("gymnasium.wrappers.transform_action:ClipAction", False),
        ("gymnasium.wrappers:RecordVideo('anywhere')", True),
        ("gymnasium.wrappers:importlib.import_module", True),
        ("gymnasium_extras:ClipAction", True),
    ],
)
def test_only_gymnasiums_own_wrappers_need_no_trust(wrapper, foreign):
    assert Task("Pendulum-v1", wrappers=(wrapper,)).foreign_code() == [wrapper] * foreign
