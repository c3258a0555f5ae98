"""The lines that the 2017 fork's scripts have around `learn`."""

import logging
import os.path as osp

import gym
import tensorflow as tf
from baselines import bench, logger
from baselines.common import set_global_seeds
from baselines.common import tf_util as U
from baselines.common.mpi_fork import mpi_fork  # noqa: F401
from baselines.ppo1 import mlp_policy, pposgd_simple


def policy_fn(name, ob_space, ac_space):
    return mlp_policy.MlpPolicy(name, ob_space, ac_space, 8, 8, 2, 0.9, 3, False, U.lrelu, tf.nn.relu, False)


logger.configure(dir="logs")
U.make_session(num_cpu=1).__enter__()
set_global_seeds(0)
env = bench.Monitor(gym.make("Hopper-v1"), logger.get_dir() and osp.join(logger.get_dir(), "monitor.json"))
env.seed(0)
gym.logger.setLevel(logging.WARN)
pposgd_simple.learn(
    env, policy_fn, max_timesteps=64, timesteps_per_batch=64, clip_param=0.2, entcoeff=0.0, optim_epochs=1,
    optim_stepsize=3e-4, optim_batchsize=64, gamma=0.995, lam=0.97, schedule="linear", dropout_on_V=False,
)  # fmt: skip
env.close()
U.save_state("model")
