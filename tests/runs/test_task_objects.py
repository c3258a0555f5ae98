"""Tasks, networks and critics that are handed over as Python objects."""

import multiprocessing
from functools import partial

import gymnasium
import numpy as np
import pytest
import tasks
import tensorflow as tf
from support import SMALL

from baselines_bnn import evaluate, load, train
from baselines_bnn.common.policies import PolicyWithValue
from baselines_bnn.envs.identity import digest
from baselines_bnn.envs.runner import Runner
from baselines_bnn.envs.tasks import make_task
from baselines_bnn.errors import DivergenceError, UsageError
from baselines_bnn.runs.algorithms import ALGORITHMS
from baselines_bnn.runs.metadata import read_metadata

SHORT = SMALL["ppo"] | {"critic": "plain", "num_timesteps": 64}
SECRET = "not-a-real-token"


def make_constant():
    assert SECRET
    return tasks.Constant(ends_after=4)


@pytest.mark.training
def test_a_factory_is_recorded_by_its_name_alone(tmp_path):
    shared = multiprocessing.Value("i", 4)  # which cannot be pickled
    local = train(
        "ppo", lambda: SECRET and tasks.Constant(ends_after=shared.value), log_dir=tmp_path / "local", **SHORT
    )
    train("ppo", make_constant, log_dir=tmp_path / "named", **SHORT)
    assert not [path for path in tmp_path.rglob("*.*") if SECRET.encode() in path.read_bytes()]
    assert evaluate(local).mean == evaluate(load(tmp_path / "named", trust=True)).mean == 4
    for name, cause in [("named", "make_constant.*trust"), ("local", "env_fn")]:
        with pytest.raises(UsageError, match=cause):
            evaluate(load(tmp_path / name))


def test_a_builder_that_refers_to_data_is_not_saved(tmp_path):
    def trunk(shape):
        return SECRET and tf.keras.Sequential([tf.keras.Input(shape), tf.keras.layers.Dense(4)])

    pi = PolicyWithValue(tasks.Constant.observation_space, tasks.Constant.action_space, network=trunk)
    pi.save(path := tmp_path / "model.npz")
    assert SECRET.encode() not in path.read_bytes()
    with pytest.raises(UsageError, match="network="):
        load(path, trust=True)
    np.testing.assert_allclose(load(path, network=trunk).predict([0.3, 1]), pi.predict([0.3, 1]))


def changed(env, **attributes):
    vars(env.unwrapped).update(attributes)
    return env


def heavier():
    env = make_task("Hopper")
    env.unwrapped.model.body_mass[1] *= 2
    return env


def test_objects_that_were_built_differently_are_different_tasks_and_episodes_change_nothing():
    makers = [
        partial(tasks.Constant, 1.0), partial(tasks.Constant, 100.0), partial(gymnasium.make, "CartPole-v1"),
        lambda: changed(gymnasium.make("CartPole-v1"), gravity=3.0), partial(make_task, "Hopper"), heavier,
        *(partial(lambda k: gymnasium.wrappers.TransformReward(tasks.Constant(), lambda r: k * r), k) for k in (2, 3)),
    ]  # fmt: skip
    digests = [digest(make()) for make in makers]
    assert len(set(digests)) == len(makers)
    for make, expected in zip(makers, digests, strict=True):
        env = make()
        env.reset(seed=1)
        env.step(env.action_space.sample())
        assert digest(env) == expected


@pytest.mark.training
def test_another_object_does_not_resume_this_ones_run(tmp_path):
    env = tasks.Constant(1.0, 4)
    for _ in range(2):
        train("ppo", env, log_dir=tmp_path, resume=True, **SHORT)
    with pytest.raises(UsageError, match="env_name"):
        train("ppo", tasks.Constant(100.0, 4), log_dir=tmp_path, resume=True, **SHORT)


@pytest.mark.training
def test_a_long_episode_is_played_to_its_end_and_a_cut_is_reported(tmp_path, capsys):
    agent = train("ppo", make_constant, log_dir=tmp_path / "ends", **SHORT)
    assert evaluate(agent, tasks.Constant(ends_after=12_345), 1).mean == 12_345 and not capsys.readouterr().err
    agent = train("ppo", tasks.Constant, log_dir=tmp_path / "endless", eval_interval=0, **SHORT)
    assert evaluate(agent, episodes=1).mean == 10_000 and "cut there" in capsys.readouterr().err


@pytest.mark.training
def test_a_vector_gets_the_gradient_steps_of_as_many_copies(tmp_path):
    keywords = {"preset": "tuned", "num_timesteps": 8, "num_hidden": 8, "nb_epoch_cycles": 1, "eval_interval": 0}
    train("ddpg", gymnasium.make_vec("Pendulum-v1", 4), log_dir=tmp_path, **keywords)
    copies = ALGORITHMS["ddpg"].resolve(keywords | {"num_env": 4, "env": "Pendulum", "few_actions": True}).as_json()
    assert read_metadata(tmp_path)["settings"] | {"env": "Pendulum"} == copies


@pytest.mark.parametrize("vector", [False, True])
def test_a_simulation_that_blows_up_is_an_error(vector, tmp_path, monkeypatch):
    def make():
        env = make_task("HalfCheetah")
        env.unwrapped.model.opt.timestep = 10
        return env

    monkeypatch.chdir(tmp_path)  # MuJoCo writes a log there
    runner = Runner(gymnasium.vector.SyncVectorEnv([make] * 2) if vector else make())
    runner.restart(0)
    with pytest.raises(DivergenceError, match="simulation is unstable"):
        runner.collect(200, lambda obs: np.ones((len(obs), 6)))
