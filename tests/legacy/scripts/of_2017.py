"""A task, a wrapper and PPO as people wrote them in 2017. `train` forks two ranks, `enjoy` restores."""

import logging
import os.path as osp
import sys

import gym
import mujoco_py  # noqa: F401
import numpy as np
import tensorflow as tf
from baselines import bench, logger
from baselines.common import set_global_seeds
from baselines.common import tf_util as U
from baselines.common.mpi_fork import mpi_fork
from baselines.ppo1 import cnn_policy, mlp_policy, pposgd_simple  # noqa: F401
from gym import spaces
from gym.envs.registration import register
from gym.utils import seeding
from mpi4py import MPI


class Corridor(gym.Env):
    def __init__(self, width):
        self.width = np.float(width)
        self.observation_space, self.action_space = spaces.Box(-9, 9, 1), spaces.Discrete(2)
        self._seed()

    def _seed(self, seed=None):
        self.np_random, seed = seeding.np_random(seed)
        return [seed]

    def _reset(self):
        self.x = self.np_random.rand(1)
        return self.x

    def _step(self, action):
        assert self.action_space.contains(action)
        self.x = self.x + self.width * (np.int(action) - 0.5)
        return self.x, self.x[0], False, {}


class Shifted(gym.ObservationWrapper):
    def _observation(self, observation):
        return observation + 1


def policy_fn(name, ob_space, ac_space):
    return mlp_policy.MlpPolicy(name=name, ob_space=ob_space, ac_space=ac_space, hid_size=8, num_hid_layers=2)


def callback(local_names, global_names):
    if rank == 0:
        saver.save(tf.get_default_session(), "saved/model", global_step=local_names["iters_so_far"])
    if rank == 0 and local_names["timesteps_so_far"] == 4 * local_names["timesteps_per_batch"]:
        print("value", local_names["pi"].act(False, np.ones(1))[1])


if sys.argv[1] == "train" and mpi_fork(2) == "parent":
    sys.exit()
rank = MPI.COMM_WORLD.Get_rank()
register(id="Corridor-v0", entry_point="__main__:Corridor", timestep_limit=10, kwargs={"width": 0.1})
gym.logger.setLevel(logging.WARN)
U.make_session(num_cpu=1).__enter__()
logger.session("logs").__enter__()
set_global_seeds(rank)
env = Shifted(gym.make("Corridor-v0"))
assert env.spec.timestep_limit == 10
saver = tf.train.Saver(max_to_keep=2)
if sys.argv[1] == "train":
    env = bench.Monitor(env, osp.join(logger.get_dir(), f"{rank}.monitor.csv"))
    env.seed(rank)
    pposgd_simple.learn(
        env, policy_fn, max_timesteps=256, timesteps_per_batch=64, clip_param=0.2, entcoeff=0.0, optim_epochs=2,
        optim_stepsize=3e-3, optim_batchsize=32, gamma=0.99, lam=0.95, schedule="linear", callback=callback,
    )  # fmt: skip
else:
    pi = policy_fn("pi", env.observation_space, env.action_space)
    U.initialize()
    saver.restore(tf.get_default_session(), tf.train.latest_checkpoint("saved"))
    print("value", pi.act(False, np.ones(1))[1])
