"""The options that the tuned preset uses, in the loops that training runs."""

from unittest import mock

import numpy as np
import pytest
import tasks
from gymnasium import spaces
from support import learn

from baselines_bnn.common.policies import PolicyWithValue
from baselines_bnn.nn.step_loop import StepLoop
from baselines_bnn.ppo1.pposgd_simple import add_vtarg_and_adv
from baselines_bnn.training.rollouts import Sampler


def watched(algorithm, steps, look, **settings):
    """What `look` makes of `learn`'s local variables after each iteration."""
    seen = []
    callback = lambda local, _: seen.append(look(local)) if local["iters_so_far"] else None  # noqa: E731
    learn(algorithm, tasks.make("Target"), steps, {"callback": callback}, critic="plain", **settings)
    return seen


def test_the_initial_sigma():
    pi = PolicyWithValue(spaces.Discrete(2), spaces.Box(-9, 9, (2,)), initial_logstd=-1)
    assert pi.predict(np.zeros(5000, int), deterministic=False).std() == pytest.approx(np.exp(-1), rel=0.03)


@pytest.mark.training
def test_ppo_clips_each_network_recomputes_its_advantages_and_ends_its_schedule_above_zero():
    agents, stepsizes, advantages, run = [], [], [], StepLoop.__call__

    def epoch(loop, steps, inputs):
        local = agents[-1]
        pi, adam = local["pi"], local["adam"]
        seg = local["sampler"].with_values(segments[-1])
        add_vtarg_and_adv(seg, local["gamma"], local["lam"])
        if len(stepsizes) % 2:
            np.testing.assert_allclose(inputs.batch.targets, seg["tdlamret"], rtol=1e-6)
            np.testing.assert_allclose(
                inputs.batch.advantages, (seg["adv"] - seg["adv"].mean()) / seg["adv"].std(), atol=1e-5
            )
        stepsizes.append(float(inputs.stepsize))
        advantages.append(np.array(inputs.batch.advantages))
        losses = run(loop, steps, inputs)
        if len(stepsizes) == 1:  # Adam's first step keeps a tenth of the gradient
            parts = np.split(adam.m.numpy() / 0.1, [sum(np.prod(v.shape) for v in pi.actor_variables)])
            np.testing.assert_allclose(list(map(np.linalg.norm, parts)), 1e-4, rtol=1e-4)
        return losses

    def noted(*arguments):
        segments.append(collect(*arguments))
        return segments[-1]

    segments, collect = [], Sampler.collect
    options = {"max_grad_norm": 1e-4, "recompute_advantages": True, "schedule_end": 0.5, "optim_stepsize": 0.1}
    with mock.patch.object(StepLoop, "__call__", epoch), mock.patch.object(Sampler, "collect", noted):
        callback = {"callback": lambda local, _: agents.append(local)}
        learn("ppo", tasks.make("Target"), 128, callback, critic="plain", optim_batchsize=64, **options)
    assert stepsizes == pytest.approx([0.1, 0.1, 0.075, 0.075])
    assert not np.allclose(advantages[0], advantages[1], atol=1e-3)


@pytest.mark.training
def test_trpos_critic_gets_new_targets_before_each_pass():
    scopes, given, expected, run = [], [], [], StepLoop.__call__

    def one_pass(loop, steps, inputs):
        seg = scopes[-1]["sampler"].with_values(segments[-1])
        add_vtarg_and_adv(seg, scopes[-1]["gamma"], scopes[-1]["lam"])
        given.append(np.array(inputs.batch.targets))
        expected.append(seg["tdlamret"])
        return run(loop, steps, inputs)

    def noted(*arguments):
        segments.append(collect(*arguments))
        return segments[-1]

    segments, collect = [], Sampler.collect
    options = {"recompute_advantages": True, "vf_iters": 3, "vf_stepsize": 0.1, "lam": 0.5}
    with mock.patch.object(StepLoop, "__call__", one_pass), mock.patch.object(Sampler, "collect", noted):
        callback = {"callback": lambda local, _: scopes.append(local)}
        learn("trpo", tasks.make("Target"), 64, callback, critic="plain", **options)
    assert len(given) == 3 and not np.allclose(given[0], given[1], atol=1e-3)
    np.testing.assert_allclose(given[1:], expected[1:], rtol=1e-6)


@pytest.mark.training
def test_trpos_trust_region_follows_its_schedule():
    def look(local):
        stretch = np.linalg.norm(local["fullstep"]) / np.linalg.norm(local["stepdir"])
        return local["shs"] * stretch**2, len(local["fvpargs"])

    kls, rows = zip(*watched("trpo", 256, look, schedule_end=0.2, fisher_stride=2), strict=True)
    assert kls == pytest.approx([0.01, 0.008, 0.006, 0.004], rel=1e-3) and set(rows) == {32}


@pytest.mark.training
def test_ddpg_acts_at_random_before_it_trains_and_its_step_sizes_fall():
    def look(local):
        agent = local["agent"]
        return int(agent.critic_optimizer.t), local["row"]["rollout/actions_std"], agent.lr_factor

    steps, spreads, factors = zip(
        *watched("ddpg", 192, look, random_steps=96, schedule_end=0.4, noise_type="none"), strict=True
    )
    assert steps == (0, 4, 12) and factors == pytest.approx([1, 0.8, 0.6])
    assert spreads[0] == pytest.approx(3**-0.5, abs=0.1) and spreads[2] < 0.05
