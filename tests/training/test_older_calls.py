"""Renamed scripts, without the launcher."""

import gymnasium
import numpy as np
import pytest
import tasks
import tensorflow as tf
from mpi4py import MPI

from baselines_bnn import load
from baselines_bnn.common import mpi_util, tf_util
from baselines_bnn.common.cmd_util import make_mujoco_env, make_vec_env
from baselines_bnn.envs.runner import Runner
from baselines_bnn.errors import NotPortedError, SavedFileError, UsageError
from baselines_bnn.learners import registry
from baselines_bnn.ppo1.mlp_policy import MlpPolicy
from baselines_bnn.trpo_mpi import trpo_mpi

SPACES = tasks.Target.observation_space, tasks.Target.action_space


@pytest.fixture(autouse=True)
def empty_graph(monkeypatch):
    monkeypatch.setattr(registry, "graphs", [registry.Graph(holds=True)])


@pytest.mark.training
def test_the_older_call_of_trpo_is_the_newer_one():
    shared = {"timesteps_per_batch": 64, "max_kl": 0.01, "cg_iters": 2, "gamma": 0.9, "lam": 0.9, "seed": 1}
    older = trpo_mpi.learn(tasks.OldGym(), lambda *a: MlpPolicy(*a, 8), max_timesteps=64, entcoeff=0.1, **shared)
    np.random.seed(1)
    pi = MlpPolicy("pi", *SPACES, 8)
    trpo_mpi.learn(env=tasks.OldGym(), network=pi, total_timesteps=64, ent_coef=0.1, **shared)
    np.testing.assert_equal(older.get_state(), pi.get_state())


@pytest.mark.parametrize("save, restore", [("save_state", "load_state"), ("save_variables", "load_variables")])
def test_all_agents_are_saved_and_restored_by_name(save, restore, tmp_path):
    path = tmp_path / "new" / "modèle 1"
    saved = [MlpPolicy(name, *SPACES, 4).predict([0.5]) for name in ("pi", "rival")]
    getattr(tf_util, save)(path)
    agents = [MlpPolicy(name, *SPACES, 4) for name in ("rival", "oldpi", "pi")]
    getattr(tf_util, restore)(tf.train.latest_checkpoint(path.parent) or path)
    np.testing.assert_array_equal([agent.predict([0.5]) for agent in agents], [saved[1], saved[0], saved[0]])
    assert load(f"{path}.npz" if save == "save_state" else path).predict([0.5]) == saved[0]
    MlpPolicy("third", *SPACES, 4)
    with pytest.raises(SavedFileError, match="no agent named third"):
        getattr(tf_util, restore)(path)


def test_what_cannot_be_restored_is_refused(tmp_path):
    with pytest.raises(UsageError, match="no agent"):
        tf_util.save_state(tmp_path / "a")
    pi = MlpPolicy("pi", *SPACES, 4)
    (tmp_path / "old.index").write_bytes(b"\0")
    (tmp_path / "old.pkl").write_bytes(b"\x80\x03}")
    with pytest.raises(SavedFileError, match="damaged"):
        tf_util.load_state(tmp_path / "old")
    with pytest.raises(SavedFileError, match="damaged"):
        tf_util.load_variables(tmp_path / "old.pkl")
    with pytest.raises(NotPortedError, match="whole"):
        tf_util.save_variables(tmp_path / "a", pi.actor_variables)


def test_a_real_session_is_refused_with_the_launchers_name():
    with tf.compat.v1.Session(), pytest.raises(UsageError, match="baselines-bnn legacy"):
        MlpPolicy("pi", *SPACES, 4)


def test_gymnasiums_wrappers_work_around_the_old_protocol():
    runner = Runner(tasks.Doubled(make_mujoco_env("tasks:Constant", 0)))
    runner.restart(0)
    assert runner.advance(np.zeros((1, 1)), 1)[0][1] == 2

    class Old(tasks.OldGym, gymnasium.Env):
        pass

    gymnasium.register("OldWithLimit-v0", Old, max_episode_steps=2)
    env = make_vec_env("OldWithLimit-v0", "custom", 1, 0, wrapper_kwargs={"frame_stack": False})
    env.reset()
    assert [env.step(np.ones((1, 1), np.float32))[2][0] for _ in range(4)] == [False, True, False, True]


def test_summaries_over_ranks():
    class Two:
        rank, size = 1, 2
        gather = allgather = staticmethod(lambda own: [{"a": (1, 3)} if "b" in own else {"a": 1, "c": 0}, own])

    assert mpi_util.mpi_weighted_mean(Two, {"a": (5, 1), "b": (2, 1)}) == {"a": 2, "b": 2}
    assert mpi_util.dict_gather(Two, {"a": 5}, "sum", assert_all_have_data=False) == {"a": 6, "c": 0}
    with pytest.raises(AssertionError, match="1 of 2"):
        mpi_util.dict_gather(Two, {"a": 5})
    assert mpi_util.get_local_rank_size(MPI.COMM_SELF) == (0, 1)
