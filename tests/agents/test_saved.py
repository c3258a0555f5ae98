"""Saved agents. Releases 1.0.0 and 1.1.0 wrote data/format1 and data/format2: never write those again."""

import json
import shutil
import sys

import numpy as np
import pytest
import tasks
from gymnasium import spaces
from support import DATA, SMALL, learn, learn_with, progress, succeed, train

from baselines_bnn import AlphaBNN, load
from baselines_bnn.common.policies import PolicyWithValue
from baselines_bnn.common.vec_env import DummyVecEnv, VecNormalize
from baselines_bnn.errors import SavedFileError, UsageError
from baselines_bnn.experiments import records
from baselines_bnn.learners import snapshots
from baselines_bnn.runs.algorithms import settings_class
from baselines_bnn.runs.loading import _new_learner
from baselines_bnn.storage.archives import load_tree
from baselines_bnn.trpo_mpi import trpo_mpi

KEPT = DATA / "format1"
EXPECTED = json.loads((KEPT / "expected.json").read_text())
OBS = np.array([[-0.9], [0.1], [0.7]])
ALGORITHMS = ["ppo", "trpo", "ddpg"]


@pytest.mark.training
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_released_run_opens_and_continues(algorithm, tmp_path):
    agent, expected = load(KEPT / algorithm), EXPECTED[algorithm]
    np.testing.assert_allclose(agent.predict(OBS), expected["actions"], rtol=1e-5)
    np.testing.assert_allclose(agent.posterior(OBS).samples, expected["passes"], atol=1e-5)
    [path] = KEPT.glob(f"{algorithm}-*.record.json")
    assert records.read_record(path).final == records.reduce_run(KEPT / algorithm).final

    folder = shutil.copytree(KEPT / algorithm, tmp_path / "run")
    assert train(algorithm, folder, 192, resume=True, preset=None, **EXPECTED["settings"]) == 0
    assert len(progress(folder)) == 3
    np.testing.assert_allclose(load(folder).posterior(OBS).samples, expected["passes_after_resume"], atol=1e-3)


@pytest.mark.training
@pytest.mark.parametrize("algorithm", ["trpo", "ddpg"])
def test_a_run_of_format_2_opens_and_continues(algorithm, tmp_path):
    kept = DATA / "format2"
    agent, expected = load(kept / algorithm), json.loads((kept / "expected.json").read_text())[algorithm]
    np.testing.assert_allclose(agent.predict(OBS), expected["actions"], rtol=1e-5)
    np.testing.assert_allclose(agent.posterior(OBS).samples, expected["passes"], atol=1e-5)
    [path] = kept.glob(f"{algorithm}-*.record.json")
    assert records.read_record(path).final == records.reduce_run(kept / algorithm).final
    if algorithm == "trpo":
        np.testing.assert_allclose(agent.return_interval(OBS, 0.9, 5), expected["interval"], rtol=1e-3)
        watch = agent.watch()
        watch.update([0.1], [2.0], -1.0, [0.5])
        np.testing.assert_allclose([watch.score, watch.threshold], expected["watch"], rtol=1e-3)
    else:
        actions = load(kept / "trpo" / "best.npz").predict(OBS)
        rival = _new_learner(load_tree(kept / "trpo" / "best.npz", "model"), False, None, None)
        rival.actor_variables[-2].assign_add([0.5])
        snapshots.restore(kept / "both.npz", {"rival": rival})
        np.testing.assert_array_equal(rival.predict(OBS), actions)

    folder = shutil.copytree(kept / algorithm, tmp_path / "run")
    assert train(algorithm, folder, 192, resume=True, preset=None, **expected["settings"]) == 0
    np.testing.assert_allclose(load(folder).posterior(OBS).samples, expected["passes_after_resume"], atol=1e-3)


@pytest.mark.training
@pytest.mark.parametrize("algorithm", ["trpo", "ddpg"])
def test_a_loaded_agent_acts_exactly_as_the_saved_one(algorithm, tmp_path):
    agent = learn(algorithm, tasks.make("Target"), 64, keep_prob_V=0.5, mc_samples=3, normalize_returns=True)
    agent.save(tmp_path / "agent.npz")
    copy = load(tmp_path / "agent.npz")
    np.testing.assert_array_equal(copy.predict(OBS), agent.predict(OBS))
    np.testing.assert_array_equal(copy.posterior(OBS).samples, agent.posterior(OBS).samples)
    np.testing.assert_array_equal(copy.posterior(OBS).interval(), agent.posterior(OBS).interval())
    assert copy.spread_limit() == agent.spread_limit()


@pytest.mark.training
def test_load_path_starts_from_the_model(tmp_path):
    frozen = {"load_path": KEPT / "ppo", "optim_stepsize": 0, "critic": "plain"}
    assert train("ppo", tmp_path / "run", 64, **frozen) == 0
    old, new = (load_tree(folder / "model.npz", "model")["state"] for folder in (KEPT / "ppo", tmp_path / "run"))
    np.testing.assert_equal(new["actor"], old["actor"])
    assert new["ob_rms"]["count"] == old["ob_rms"]["count"] + 64


@pytest.mark.training
@pytest.mark.parametrize(
    "algorithm, settings, cause",
    [
        ("ppo", {"env": "tasks:Eventful"}, "was trained on tasks:Target-v0"),
        ("ppo", {"env": "tasks:Constant", "allow_other_task": True}, "is for another task"),
        ("ppo", {"num_hidden": 9}, "has network"),
        ("ddpg", {}, "holds a PPO/TRPO agent"),
    ],
)
def test_a_model_that_does_not_fit_is_refused(algorithm, settings, cause, tmp_path, capsys):
    assert train(algorithm, tmp_path / "run", 64, load_path=KEPT / "ppo", **settings) != 0
    assert cause in capsys.readouterr().err


def rewritten(path, change):
    arrays = dict(np.load(KEPT / "ppo" / "model.npz"))
    change(arrays)
    np.savez(path, **arrays)


def newer(arrays):
    arrays["header"] = np.frombuffer(arrays["header"].tobytes().replace(b'"version": 1', b'"version": 9'), np.uint8)


@pytest.mark.parametrize(
    "write, cause",
    [
        (lambda path: None, "There is no model"),
        (lambda path: path.write_bytes(b""), "no .npz"),
        (lambda path: path.write_bytes((KEPT / "ppo" / "model.npz").read_bytes()[:3000]), "damaged"),
        (lambda path: np.savez(path, weights=np.ones(3)), "not a baselines_bnn model"),
        (lambda path: shutil.copy(next(KEPT.glob("ppo/checkpoint/*/*")), path), "baselines_bnn.checkpoint"),
        (lambda path: rewritten(path, newer), "format version 9"),
        (lambda path: rewritten(path, lambda arrays: arrays.pop("state/actor/w0")), "damaged"),
        (lambda path: rewritten(path, lambda arrays: arrays.update({"state/actor/w0": np.ones(2)})), "damaged"),
        (lambda path: rewritten(path, lambda arrays: arrays.update(header=np.array([{}]))), "damaged"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(write, cause, tmp_path):
    write(tmp_path / "model.npz")
    with pytest.raises(SavedFileError, match=cause):
        load(tmp_path)


@pytest.mark.parametrize("obs, cause", [([1, 2], "shape"), ([np.nan], "NaN")])
def test_a_bad_observation_is_refused(obs, cause):
    with pytest.raises(UsageError, match=cause):
        load(KEPT / "ppo").predict(obs)


@pytest.mark.training
def test_an_export_runs_without_this_package(tmp_path):
    nested = spaces.Dict(cell=spaces.Discrete(3, start=1), speed=spaces.Box(-1, 1, (1,)))
    discrete = PolicyWithValue(nested, spaces.MultiDiscrete([4, 5], start=[1, 0]), alpha_bnn=AlphaBNN(mc_samples=3))
    agents = {"ppo": load(KEPT / "ppo"), "ddpg": load(KEPT / "ddpg"), "discrete": discrete}
    for name, agent in agents.items():
        agent.export(tmp_path / name)
    code = f"""
import json, sys, tensorflow as tf
obs, answers = tf.constant({OBS.tolist()}), {{}}
for name in {list(agents)}:
    inputs = dict(observation=obs)
    if name == "discrete":
        inputs = dict(observation_cell=tf.constant([1, 3, 2], tf.int64), observation_speed=obs)
    model = tf.saved_model.load(name)
    outputs = model.signatures["act"](**inputs) | model.signatures["posterior"](**inputs)
    answers[name] = {{key: value.numpy().tolist() for key, value in outputs.items()}}
assert "baselines_bnn" not in sys.modules
print(json.dumps(answers))
"""
    for name, answer in json.loads(succeed([sys.executable, "-c", code], cwd=tmp_path).stdout).items():
        obs = {"cell": [1, 3, 2], "speed": OBS} if name == "discrete" else OBS
        np.testing.assert_allclose(answer["action"], agents[name].predict(obs), atol=1e-5)
        for key in ("samples", "mean", "std"):
            np.testing.assert_allclose(answer[key], getattr(agents[name].posterior(obs), key), atol=1e-5)


@pytest.mark.training
@pytest.mark.parametrize("algorithm", ["trpo", "ddpg"])
def test_load_path_keeps_the_masks_and_converts_standardised_returns(algorithm):
    settings = settings_class(algorithm).resolve(
        {"preset": "paper", "seed": 9, "keep_prob_V": 0.5, "mc_samples": 3} | SMALL[algorithm]
    )
    agent = learn_with(settings, tasks.make("Target"), total_timesteps=0, load_path=KEPT / algorithm)
    np.testing.assert_allclose(agent.posterior(OBS).samples, EXPECTED[algorithm]["passes"], atol=1e-4)
    assert [float(moment) for moment in agent.value_function.scale.moments()] == [0, 1]


@pytest.mark.training
def test_vec_normalize_with_use_tf_comes_back_with_the_model(tmp_path):
    first, second = (VecNormalize(DummyVecEnv([tasks.Constant]), use_tf=True) for _ in range(2))
    agent = trpo_mpi.learn(network="mlp", env=first, total_timesteps=0)
    for _ in range(20):
        first.step(np.zeros((1, 1)))
    agent.save(tmp_path / "model")
    trpo_mpi.learn(network="mlp", env=second, total_timesteps=0, load_path=tmp_path / "model")
    assert (second.ob_rms.count, second.ret_rms.var) == (first.ob_rms.count + 1, first.ret_rms.var)


@pytest.mark.parametrize("taus", [(0.85, None), (None, 0.85)])
def test_weights_pass_between_a_fixed_tau_and_one_that_follows_the_error(taus, tmp_path):
    spaces = tasks.Target.observation_space, tasks.Target.action_space
    first, second = (PolicyWithValue(*spaces, alpha_bnn=AlphaBNN(tau=tau, keep_prob=1)) for tau in taus)
    for variable in first.critic.trainable_variables[-2:]:
        variable.assign_add(np.ones(variable.shape, np.float32))
    first.save(tmp_path / "model.npz")
    second.load(tmp_path / "model.npz")
    np.testing.assert_allclose(second.posterior(OBS).mean, first.posterior(OBS).mean, atol=1e-5)
