from functools import partial

import numpy as np
import pytest
import tasks
from hypothesis import given
from hypothesis import strategies as st
from support import learn

from baselines_bnn.ddpg.ddpg import Cycles
from baselines_bnn.ddpg.n_step import NStep
from baselines_bnn.envs.copies import TaskCopies
from baselines_bnn.envs.runner import Runner


@given(st.integers(2, 7), st.lists(st.integers(1, 9), min_size=1, max_size=12), st.integers(1, 3))
def test_each_target_sums_the_steps_of_its_own_episode(n, counts, copies):
    """Counter pays 1 and shows its age. Its episodes fall after `length` steps, or are cut after two more, by turns."""
    runner, joiner, found = Runner(TaskCopies([tasks.Counter(4) for _ in range(copies)])), NStep(n), []
    runner.restart(0)
    for count in counts:
        s = runner.collect(count * copies, lambda obs: np.zeros((copies, 1)))
        columns = {"obs0": s.obs, "rewards": s.rewards, "obs1": s.following, "terminals1": s.terminal}
        fresh = {name: column[s.taken].reshape(-1, 1) for name, column in columns.items()}
        found += np.hstack(
            list(joiner.join(fresh, s.taken.nonzero()[1], s.ended[s.taken], 0.5, False).values())
        ).tolist()
        joiner, state = NStep(n), joiner.get_state()
        joiner.set_state(state)
    steps = ([(age, 4) for age in range(4)] + [(age, 6) for age in range(6)]) * 11
    expected = [
        [age, 2 - 2 * 0.5**k, age + k, 1 if age + k == length == 4 else 1 - 0.5 ** (k - 1)]
        for t, (age, length) in enumerate(steps)
        if t + (k := min(n, length - age)) <= sum(counts)
    ]
    assert sorted(found) == sorted(expected * copies)


@pytest.mark.training
def test_the_value_is_right_when_the_buffer_wraps():
    env = TaskCopies([tasks.make("Constant") for _ in range(3)])
    agent = learn("ddpg", env, 1920, critic="plain", n_step=4, gamma=0.8, train_ratio=0.7, tau=0.1, critic_lr=0.01)
    assert agent.posterior([0.5, 0]).mean[0] == pytest.approx(5, rel=0.03)
    assert agent.critic_optimizer.t == int(0.7 * 1920)


@pytest.mark.parametrize("ratio", [0.004, 1 / 3, 2.5])
def test_any_ratio_of_gradient_steps_is_kept_over_the_cycles(ratio):
    steps = partial(Cycles.gradient_steps, Cycles(1, 100, 50, 50, "", False, train_ratio=ratio))
    assert sum(steps(start, start + 100) for start in range(0, 3000, 100)) == round(3000 * ratio)
