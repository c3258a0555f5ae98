"""A trained agent is NumPy code that threads may share. A learner answers from one that is never out of date."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from support import succeed

from baselines_bnn import AlphaBNN, CriticChoice, load
from baselines_bnn.common.models import mlp
from baselines_bnn.common.policies import PolicyWithValue
from baselines_bnn.ddpg.ddpg_learner import DDPG
from baselines_bnn.ddpg.models import Actor, Critic

BOX = spaces.Box(-9, 9, (3,))
OBS = np.random.default_rng(0).normal(size=(20, 3))


@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"alpha_bnn": AlphaBNN(tau=1, keep_prob=0.7, mc_samples=4)},
        {"alpha_bnn": AlphaBNN(keep_prob=0.7, mc_samples=4, layer_norm_after_dropout=True), "action_layer": 1},
        {
            "alpha_bnn": AlphaBNN(
                keep_prob=0.7, mc_samples=4, dropout_layers="last", mask_refresh="never", prior_scale=2
            )
        },
        {"critic": CriticChoice(prior_scale=1), "action_layer": 1, "layer_norm": True},
    ],
)
def test_the_passes_in_numpy_equal_those_that_training_compiles(keywords):
    agent = DDPG(Actor(2, num_hidden=8), Critic(num_hidden=8, **keywords), None, (3,), (2,), reward_scale=0.5)
    agent.value_function.scale.totals.assign([30.0, 500.0, 10.0])
    for variable in agent.critic.trainable_vars:
        variable.assign_add(np.float32(np.random.default_rng(0).normal(0, 0.3, variable.shape)))
    compiled = agent.value_function.passes(agent.normalize(OBS), agent.predict(OBS)) / 0.5
    for rows in (1, 20):
        np.testing.assert_allclose(agent.posterior(OBS[:rows]).samples, compiled[:, :rows], atol=1e-4)


@pytest.mark.parametrize("how", ["assign", "optimizer", "function"])
def test_a_change_to_the_variables_is_seen_at_once(how):
    pi = PolicyWithValue(BOX, BOX, network=mlp(1, 4), alpha_bnn=AlphaBNN(keep_prob=0.5, mc_samples=3))
    pi.remember(np.repeat(OBS, 16, axis=0))
    variables, optimizer = pi.get_trainable_variables(), tf.keras.optimizers.SGD(0.1)

    def assign():
        for variable in variables:
            variable.assign_add(0.1 * tf.ones_like(variable))

    steps = {"assign": assign, "function": tf.function(assign)}
    step = steps.get(how) or (lambda: optimizer.apply([tf.ones_like(v) for v in variables], variables))
    answers = []
    for _ in range(3):
        answers.append([pi.predict(OBS[0])[0], pi.posterior(OBS[0]).mean[0], pi.spread_limit()])
        step()
    assert np.diff(answers, axis=0).all()


def test_a_trained_agent_imports_no_tensorflow():
    asking = "a = load('builtin:walker2d-ddpg'); o = [1.0] * 17; a.predict(o), a.unfamiliar(o), a.return_interval(o)"
    asking += "; a.calibrate(episodes=40, max_steps=5)"
    code = f"import sys; from baselines_bnn import load; {asking}; print('tensorflow' in sys.modules)"
    assert succeed([sys.executable, "-c", code]).stdout.endswith("False\n")


@pytest.mark.parametrize("kind", ["learner", "agent"])
def test_threads_that_share_an_agent_get_their_own_answers(kind):
    pi = PolicyWithValue(BOX, BOX, alpha_bnn=AlphaBNN(mc_samples=3))
    agent, interval = pi if kind == "learner" else pi.snapshot(), sys.getswitchinterval()

    def ask(ob):
        return [*agent.predict(ob), *agent.posterior(ob).mean]

    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as threads:
            answers = list(threads.map(ask, np.tile(OBS, (100, 1))))
    finally:
        sys.setswitchinterval(interval)
    np.testing.assert_array_equal(answers, [ask(ob) for ob in OBS] * 100)


def test_an_agent_can_be_sent_to_another_process():
    agent = load("builtin:walker2d-ppo")
    np.testing.assert_equal(
        pickle.loads(pickle.dumps(agent)).return_interval(np.ones(17)), agent.return_interval(np.ones(17))
    )


@pytest.mark.parametrize("space", [BOX, spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(2)], ids=str)
def test_the_numpy_log_probability_is_tensorflow_probabilitys(space):
    pdtype, rng = PolicyWithValue(BOX, space).pdtype, np.random.default_rng(0)
    params = np.float32(rng.normal(size=(9, pdtype.param_size)))
    actions = pdtype.sampling.choose(params, pdtype.sampling.noise(rng, 9)).astype(pdtype.sampling.dtype)
    expected = tf.function(pdtype.logp, jit_compile=True, autograph=False)(params, actions)
    np.testing.assert_allclose(pdtype.sampling.neglogp(params, actions), -expected, rtol=1e-5)
