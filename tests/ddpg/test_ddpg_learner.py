import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from baselines_bnn import AlphaBNN
from baselines_bnn.ddpg.ddpg_learner import DDPG
from baselines_bnn.ddpg.memory import Memory, RingBuffer
from baselines_bnn.ddpg.models import Actor, Critic
from baselines_bnn.ddpg.noise import AdaptiveParamNoiseSpec, NormalActionNoise, OrnsteinUhlenbeckActionNoise
from baselines_bnn.training.loop import Streams


def filled_agent(option=None, **keywords):
    np.random.seed(0)
    critic = Critic(alpha_bnn=option, num_hidden=8)
    agent = DDPG(Actor(1, num_hidden=8), critic, Memory(100, (1,), (2,)), (2,), (1,), batch_size=16, **keywords)
    critic.output_vars[0].assign(np.random.normal(size=(8, 1)))
    obs0, obs1 = np.random.normal(size=(2, 50, 2))
    agent.store_transition(obs0, np.random.uniform(-1, 1, (50, 1)), 100 + obs0[:, 0], obs1, obs1[:, 0] > 1)
    batch = agent.memory.sample(16)
    agent.memory.sample = lambda count: batch
    agent.initialize()
    return agent, batch


def passes_at_the_actors_action(agent, obs, masks):
    obs = agent.normalize(obs)
    return agent.value_function.critic.passes(obs, masks, agent.actor(obs)).numpy()


@pytest.mark.parametrize("target_q, deviations", [("mean", 0), ("lower", 0.56), ("min", None)])
def test_targets_from_the_target_critics_passes(target_q, deviations):
    agent, batch = filled_agent(AlphaBNN(keep_prob=0.7, mc_samples=6), target_q=target_q, gamma=0.9)
    passes = passes_at_the_actors_action(agent, batch["obs1"], agent.target_masks)
    following = (1 - batch["terminals1"][:, 0]) * (
        passes.min(0) if target_q == "min" else passes.mean(0) - deviations * passes.std(0)
    )
    np.testing.assert_allclose(agent.preview(batch)[-2], batch["rewards"][:, 0] + 0.9 * following, rtol=1e-6)


@pytest.mark.training
@pytest.mark.parametrize("keep_prob", [0.7, 1])
def test_the_actor_climbs_mean_plus_risk_even_at_zero_spread(keep_prob):
    agent, batch = filled_agent(AlphaBNN(keep_prob=keep_prob, mc_samples=6, risk=-1.5))
    passes = passes_at_the_actors_action(agent, batch["obs0"], agent.actor_masks)
    assert agent.train()[1] == pytest.approx(-np.mean(passes.mean(0) - 1.5 * passes.std(0)), abs=1e-4)
    assert np.isfinite(agent.actor_optimizer.m).all() and np.any(agent.actor_optimizer.m)


@pytest.mark.training
def test_clipping_limits_each_variables_gradient():
    agent, _ = filled_agent(clip_norm=1e-4)
    agent.train()
    flat = tf.concat([agent.actor_optimizer.m, agent.critic_optimizer.m], 0) / 0.1  # Adam's first step keeps a tenth
    sizes = [int(np.prod(variable.shape)) for variable in agent.actor.trainable_vars + agent.critic.trainable_vars]
    assert max(np.linalg.norm(piece) for piece in tf.split(flat, sizes)) == pytest.approx(1e-4, rel=1e-4)


@pytest.mark.training
def test_pop_art_moves_the_scale_and_keeps_the_predictions():
    agent, _ = filled_agent(normalize_returns=True, enable_popart=True, actor_lr=0, critic_lr=0)
    obs = np.random.normal(size=(5, 2))
    before = agent.posterior(obs).mean
    agent.train()
    assert agent.get_stats()["ret_rms_mean"] == pytest.approx(100, abs=3)
    np.testing.assert_allclose(agent.posterior(obs).mean, before, atol=1e-3)


@pytest.mark.training
def test_the_next_step_uses_a_changed_learning_rate():
    agent, _ = filled_agent()
    agent.train()
    before = agent.actor_optimizer.getflat(), agent.critic_optimizer.getflat()
    agent.actor_lr = 0.0
    agent.train()
    np.testing.assert_array_equal(agent.actor_optimizer.getflat(), before[0])
    assert np.any(agent.critic_optimizer.getflat() != before[1])


@pytest.mark.parametrize("initialized", [True, False])
def test_loading_restores_the_target_networks_and_every_set_of_masks(initialized, tmp_path):
    option = AlphaBNN(keep_prob=0.5, mc_samples=2, mask_refresh="never")
    saved, _ = filled_agent(option, target_q="mean")
    saved.actor.trainable_vars[0].assign_add(np.ones((2, 8), np.float32))  # so that its target differs from it
    saved.save(tmp_path / "model")
    networks = Actor(1, num_hidden=8), Critic(alpha_bnn=option, num_hidden=8)
    agent = DDPG(*networks, None, (2,), (1,), target_q="mean")
    steps = [agent.initialize, lambda: agent.load(tmp_path / "model")]
    for step in steps if initialized else steps[::-1]:
        step()
    np.testing.assert_equal(agent.get_targets(), saved.get_targets())
    np.testing.assert_equal(*([one.actor_masks.keep, one.target_masks.keep] for one in (agent, saved)))


@pytest.mark.parametrize("noise", [NormalActionNoise, OrnsteinUhlenbeckActionNoise])
def test_each_copy_has_its_own_action_noise(noise):
    agent, _ = filled_agent(action_noise=noise(np.zeros(1), 0.1))
    actions = np.array([agent.step(np.zeros((2, 2)), compute_Q=False)[0][:, 0] for _ in range(300)])
    assert abs(np.corrcoef(np.diff(actions, axis=0).T)[0, 1]) < 0.2


def test_parameter_noise_adapts_to_the_wanted_distance():
    agent, _ = filled_agent(param_noise=AdaptiveParamNoiseSpec(1.0, 0.1, adoption_coefficient=1.05))
    distances = [agent.adapt_param_noise() for _ in range(400)]
    assert np.median(distances[200:]) == pytest.approx(0.1, rel=0.15)


def test_action_noises_have_their_stated_deviation():
    np.random.seed(0)
    assert NormalActionNoise(np.zeros(10_000), 0.3)().std() == pytest.approx(0.3, rel=0.03)
    noise = OrnsteinUhlenbeckActionNoise(np.zeros(10_000), 0.2, theta=1.0)
    assert [noise() for _ in range(400)][-1].std() == pytest.approx(0.2 / np.sqrt(2), rel=0.03)
    noise.reset()
    assert noise().std() == pytest.approx(0.02, rel=0.03)


@given(st.integers(1, 6), st.lists(st.integers(1, 9), max_size=6))
def test_the_ring_buffer_holds_the_latest_items_in_order(limit, batch_sizes):
    ring, everything = RingBuffer(limit, ()), []
    for size in batch_sizes:
        items = list(range(len(everything), len(everything) + size))
        ring.extend(np.array(items))
        everything += items
    assert [ring[index] for index in range(len(ring))] == everything[-limit:]
    with pytest.raises(KeyError):
        ring[len(ring)]


@pytest.mark.training
def test_a_delayed_actor_and_noise_on_the_targets_action():
    agent, batch = filled_agent(actor_delay=2, target_noise=0.4, gamma=0.9, tau=1.0)
    agent.use_streams(Streams(0))
    noise = 0.4 * Streams(0).batches.standard_normal((16, 1), np.float32).clip(-2.5, 2.5)
    obs1 = agent.normalize(batch["obs1"])
    following = agent.critic(obs1, np.clip(agent.actor(obs1) + noise, -1, 1))
    targets = batch["rewards"] + 0.9 * (1 - batch["terminals1"]) * following
    errors = agent.critic(agent.normalize(batch["obs0"]), batch["actions"]) - targets
    actor, before = agent.actor_optimizer.getflat(), agent.get_targets()

    [critic_loss], [actor_loss] = agent.train(1)
    assert critic_loss == pytest.approx(np.mean(errors**2), rel=1e-6) and np.isnan(actor_loss)
    np.testing.assert_equal((agent.actor_optimizer.getflat(), agent.get_targets()), (actor, before))
    assert np.isfinite(agent.train(1)).all() and np.any(agent.actor_optimizer.getflat() != actor)
    assert (agent.actor_optimizer.t, agent.critic_optimizer.t) == (1, 2)
    np.testing.assert_equal(agent.get_targets()["critic"], agent.critic.network.get_state())


def test_minibatches_from_the_origin_are_those_that_sample_gives():
    networks = Actor(1, num_hidden=8), Critic(num_hidden=8)
    agent = DDPG(*networks, Memory(100, (1,), (3,)), (3,), (1,), batch_size=16, unit_free=True)
    obs0, obs1 = np.random.default_rng(0).normal(size=(2, 50, 3)) * [1, 1e-6, 0] + [1e9, 1, 5]
    agent.store_transition(obs0, np.zeros((50, 1)), np.arange(50.0), obs1, np.zeros(50))
    batches = agent._minibatches(3)
    rows = batches.rewards.astype(int)
    assert batches.obs0 == pytest.approx(agent.normalize(obs0)[rows], abs=1e-5)
    assert batches.obs1 == pytest.approx(agent.normalize(obs1)[rows], abs=1e-5)


def test_weight_decay_shrinks_the_hidden_matrices_and_nothing_else():
    plain, decayed = (filled_agent(actor_lr=0.1, critic_lr=0.2, weight_decay=rate)[0] for rate in (0, 0.5))
    before = [variable.numpy() for variable in plain.get_trainable_variables()]
    plain.train(), decayed.train()
    shares = [0.05, 0, 0.05, 0, 0, 0, 0.1, 0, 0.1, 0, 0, 0]  # matrix and bias of each layer, the actor's first
    for share, old, usual, shrunk in zip(
        shares, before, plain.get_trainable_variables(), decayed.get_trainable_variables(), strict=True
    ):
        assert shrunk.numpy() == pytest.approx(usual.numpy() - share * old, abs=1e-6)
