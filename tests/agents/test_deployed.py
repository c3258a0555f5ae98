"""A trained agent away from its training: without TensorFlow, in ONNX and TFLite, and calibrated from logs."""

import functools
import json
import operator
import sys

import numpy as np
import onnxruntime
import pytest
import tasks
import tensorflow as tf
from gymnasium import spaces
from support import DATA, ROOT, succeed

from baselines_bnn import AlphaBNN, load
from baselines_bnn.cli.main import main
from baselines_bnn.common.models import mlp
from baselines_bnn.common.policies import PolicyWithValue
from baselines_bnn.ddpg.ddpg_learner import DDPG
from baselines_bnn.ddpg.models import Actor, Critic
from baselines_bnn.envs.spaces import leaves
from baselines_bnn.errors import UsageError

BOX = spaces.Box(0, 4, (2,))
ODD_KEYS = spaces.Dict({"arm/1": BOX, "arm 1": spaces.Discrete(3), "é": spaces.Tuple([spaces.MultiBinary(2)])})


def remembering(learner):
    learner.observation_space.seed(0)
    obs = [learner.observation_space.sample() for _ in range(600)]
    learner.ob_rms.update(flat := np.array([learner.observations.flatten_one(ob) for ob in obs]))
    learner.remember(flat)
    for variable in learner.get_trainable_variables():
        variable.assign_add(np.float32(np.random.default_rng(0).normal(0, 0.5, variable.shape)))
    return learner.snapshot(), obs[:20]


def policy(ob_space, ac_space, **critic):
    return PolicyWithValue(ob_space, ac_space, network=mlp(2, 4), normalize_observations=True, unit_free=True, **critic)


@pytest.mark.training
@pytest.mark.parametrize(
    "make",
    [
        lambda: policy(BOX, BOX, alpha_bnn=AlphaBNN(mc_samples=3)),
        lambda: policy(ODD_KEYS, spaces.MultiDiscrete([2, 3]), critic="ensemble"),
        lambda: policy(spaces.Discrete(4), spaces.MultiBinary(2)),
        lambda: DDPG(
            Actor(2, num_hidden=4),
            Critic(alpha_bnn=AlphaBNN(dropout_layers="last"), layer_norm=True),
            None,
            (2,),
            (2,),
            action_space=BOX,
        ),
    ],
)
def test_onnx_and_tflite_give_the_agents_answers(make, tmp_path):
    agent, obs = remembering(make())
    agent.export(tmp_path / "agent.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "agent.onnx")
    columns = (
        np.array([functools.reduce(operator.getitem, keys, ob) for ob in obs])
        for keys, _ in leaves(agent.observation_space)
    )
    inputs = {
        one.name: x.astype(np.float32 if "float" in one.type else np.int64)
        for one, x in zip(session.get_inputs(), columns, strict=True)
    }
    action, mean, std, unfamiliar = session.run(None, inputs)
    np.testing.assert_allclose(action, agent.predict(obs), atol=1e-4)
    np.testing.assert_allclose([mean, std], [agent.posterior(obs).mean, agent.posterior(obs).std], atol=1e-3)
    np.testing.assert_array_equal(unfamiliar, agent.unfamiliar(obs))

    agent.export(tmp_path / "saved")
    lite = tf.lite.Interpreter(
        model_content=tf.lite.TFLiteConverter.from_saved_model(str(tmp_path / "saved")).convert()
    )
    np.testing.assert_allclose(lite.get_signature_runner("act")(**inputs)["action"], action, atol=1e-4)
    np.testing.assert_allclose(
        lite.get_signature_runner("unfamiliar")(**inputs)["novelty"], agent.novelty(obs), atol=1e-3
    )


@pytest.mark.training
def test_the_control_loop_of_the_docs(tmp_path):
    load("builtin:walker2d-ppo").export(tmp_path / "walker.onnx")
    code = (ROOT / "docs" / "examples" / "control_loop.py").read_text()
    calm, pushed = map(int, succeed([sys.executable, "-c", code], cwd=tmp_path).stdout.split()[::5])
    assert calm > 500 and 200 <= pushed < 250 and code in (ROOT / "docs" / "deploying.md").read_text()


@pytest.mark.parametrize("length", [5, 16, 1000])
def test_about_one_own_state_in_a_hundred_is_unfamiliar_whatever_the_episodes_length(length):
    rng, pi = np.random.default_rng(0), policy(spaces.Box(-9, 9, (3,)), BOX)

    def states(count):
        return np.column_stack([rng.normal(size=count), np.arange(count) % length, np.ones(count)])

    for cycle in np.split(states(32_000), 320):
        pi.remember(cycle)
    assert 0.002 < pi.unfamiliar(states(5000)).mean() < 0.025
    assert pi.unfamiliar([[9, 0, 1], [0, 3 * length, 1], [0, 0, 1.1], [1e30, 0, 1]]).all()


@pytest.fixture(scope="module")
def logged():
    rng, env, episodes = np.random.default_rng(0), tasks.Target(), []
    for seed in range(40):
        actions = np.float32(rng.uniform(1, 3, (10, 1)))
        first, steps = env.reset(seed=seed)[0], [env.step(action) for action in actions]
        obs, rewards = [first, *(step[0] for step in steps)], [step[1] for step in steps]
        episodes.append(
            {"observations": np.array(obs), "actions": actions, "rewards": np.array(rewards), "terminated": False}
        )
    return episodes


@pytest.mark.training
def test_a_calibration_from_a_file_of_logs_bounds_its_intervals_and_watches_without_rewards(logged, tmp_path):
    load(DATA / "format1" / "ppo").save(model := tmp_path / "model.npz")
    joined = {key: np.concatenate([np.atleast_1d(one[key]) for one in logged[1:]]) for key in logged[0]}
    np.savez(tmp_path / "most.npz", lengths=[10] * 39, **joined)
    (tmp_path / "one.json").write_text(
        json.dumps([{key: np.array(x).tolist() for key, x in logged[0].items()}]), "utf-8-sig"
    )
    assert (
        main("play", [str(model), "--calibrate", "--data", str(tmp_path / "most.npz"), str(tmp_path / "one.json")]) == 0
    )
    agent, one = load(model), logged[0]
    low, high = agent.return_interval(np.linspace(-5, 5, 50)[:, None], steps_left=1)
    assert high.max() <= 0 and low.min() >= joined["rewards"].min() and agent.calibrated().time_limit == 10
    for shift, alarm in [(0, False), (50, True)]:
        watch, obs = agent.watch(), one["observations"]
        for t in list(range(10)) * (1 + 3 * alarm):
            watch.update(obs[t], one["actions"][t], None, obs[t + 1] + shift)
        assert watch.alarm == alarm


@pytest.mark.parametrize(
    "change, cause",
    [
        ({"rewards": None}, "no rewards"),
        ({"observations": np.zeros((10, 1))}, "10 observations need 9 rewards"),
        ({"observations": np.zeros((11, 2))}, "shape"),
        ({"actions": np.zeros((10, 2))}, "shape"),
        ({"rewards": np.full(10, np.nan)}, "NaN"),
        ({"terminated": np.arange(10) == 4}, "only the last step"),
    ],
)
def test_a_malformed_episode_is_refused_with_the_cause(logged, change, cause):
    with pytest.raises(UsageError, match=f"Episode 1 .*{cause}"):
        load(DATA / "format1" / "ppo").calibrate(data=[logged[0], logged[1] | change])
