import gymnasium
import numpy as np
import pytest
import tasks  # noqa: F401
from support import SMALL, assert_same_run, progress

from baselines_bnn import evaluate, train
from baselines_bnn.agents.actors import Actions
from baselines_bnn.ddpg.hindsight import Hindsight
from baselines_bnn.envs.copies import TaskCopies
from baselines_bnn.envs.runner import Runner

ACHIEVED, DESIRED = slice(4, 8), slice(8, 12)


def vector(envs):
    return gymnasium.vector.SyncVectorEnv([lambda env=env: env for env in envs])


def retold(env, n_step, gamma=0.5):
    runner, rng = Runner(env), np.random.default_rng(0)
    actions = Actions(runner.action_space, scaled=True)
    hindsight = Hindsight(runner, actions, n_step, rng)
    runner.restart(0)
    steps = runner.collect(31 * runner.copies, lambda obs: rng.uniform(-1, 1, (len(obs), 4)), actions.in_task_units)
    return hindsight.transitions(gamma), steps


@pytest.mark.parametrize("n_step", [1, 4])
@pytest.mark.parametrize("ends", [False, True])
@pytest.mark.parametrize("join", [TaskCopies, vector])
def test_retold_transitions_are_what_the_task_would_have_given(n_step, ends, join):
    env = join([gymnasium.make("Goal-v0", ends=ends, cost=2.0) for _ in range(2)])
    retellings, steps = retold(env, n_step)
    assert len(retellings) == 8
    for number, rows in enumerate(retellings):
        path, actions = steps.following[:30, number // 4, ACHIEVED], steps.actions[:30, number // 4]
        np.testing.assert_allclose(rows["actions"], actions, atol=1e-6)
        for start, goal in enumerate(rows["obs0"][:, DESIRED]):
            last = min((start // n_step + 1) * n_step, 30) - 1
            assert (path[last:] == goal).all(axis=1).any()
            total = 0.0
            for step in range(start, last + 1):
                reached = np.linalg.norm(path[step] - goal) < 0.15
                total += 0.5 ** (step - start) * (reached - 1.0 - 2 * 0.04 * actions[step] @ actions[step])
                if ends and reached:
                    break
            np.testing.assert_array_equal(rows["obs1"][start, 4:], [*path[step], *goal])
            assert rows["rewards"][start, 0] == pytest.approx(total, abs=1e-5)
            assert rows["terminals1"][start, 0] == (1 if ends and reached else 1 - 0.5 ** (step - start))


def test_rewards_that_a_wrapper_changed_are_not_mixed_with_the_tasks_own(capsys):
    env = gymnasium.wrappers.TransformReward(gymnasium.make("Goal-v0"), lambda reward: 3 * reward)
    assert retold(env, 1)[0] == []
    assert "compute_reward" in capsys.readouterr().err


@pytest.mark.training
def test_with_no_flags_a_sparse_goal_is_reached(tmp_path):
    agent = train("ddpg", "tasks:Goal", num_timesteps=10_000, log_dir=tmp_path / "run")
    assert evaluate(agent, episodes=30).info["is_success"].mean() > 0.8
    assert progress(tmp_path / "run")[["info/is_success", "eval/info/is_success"]].iloc[-1].min() > 0.2


@pytest.mark.training
def test_resuming_in_the_middle_of_episodes_is_exact(tmp_path):
    flags = SMALL["ddpg"] | {"her": True, "n_step": 3, "num_env": 2, "memory_limit": 2000, "critic": "plain"}
    for name, steps in (("whole", 384), ("parts", 128), ("parts", 384)):
        train("ddpg", "tasks:Goal", num_timesteps=steps, log_dir=tmp_path / name, resume=True, **flags)
    assert_same_run(tmp_path / "whole", tmp_path / "parts")
