"""What old scripts do around `learn`, without training. Its last line builds a graph."""

import os

import gym
import numpy as np
import pytest
import tensorflow as tf
import tensorflow.compat.v1 as v1
from baselines import bench, logger
from baselines.common import tf_util as U
from baselines.common.cmd_util import make_mujoco_env, make_robotics_env, make_vec_env, mujoco_arg_parser
from baselines.common.models import mlp
from baselines.common.vec_env.subproc_vec_env import SubprocVecEnv
from baselines.ppo1.mlp_policy import MlpPolicy
from baselines.ppo2 import ppo2
from gym.envs.classic_control import CartPoleEnv
from gym.envs.mujoco import mujoco_env
from gym.wrappers import FlattenDictWrapper, Monitor, RescaleAction, TimeLimit


class Goal(gym.GoalEnv):
    observation_space = gym.spaces.Dict({name: gym.spaces.Box(-9, 9, [1]) for name in "ab"})
    action_space = gym.spaces.Box(np.array([0]), np.array([4]))

    def reset(self):
        super().reset()
        self._close = self._seed = 0
        return {"a": np.zeros(1), "b": np.ones(1)}

    def step(self, action):
        return {"a": action, "b": np.array([os.getpid() % 9])}, os.getpid(), False, {}


class Moon(CartPoleEnv):
    def __init__(self):
        super().__init__()
        self.gravity = 1.6


class Robot(mujoco_env.MujocoEnv, gym.utils.EzPickle):
    pass


assert gym.utils.seeding.np_random(0)[0].randint(10**6) == 690800  # as in Gym 0.15
assert gym.spaces.MultiDiscrete([[0, 4], [0, 1]]).nvec.tolist() == [5, 2]
assert mlp(activation=tf.nn.relu).activation == "relu" and v1.Session is tf.Session

# Stock tasks: the seed, the limit, and attributes that are read and written.
env = gym.make("Hopper-v2")
starts = [(env.seed(seed), env.reset())[1] for seed in (1, 1, 2)]
assert (starts[0] == starts[1]).all() and (starts[0] != starts[2]).any() and env.sim.data.qpos.shape == (6,)
env._max_episode_steps = 1
assert env.step(np.zeros(3))[2] and len(env.env.step(np.zeros(3))) == 4 and isinstance(env.action_space, gym.spaces.Box)
assert make_mujoco_env("Hopper-v1", 0).unwrapped.reset().shape == (11,)
if os.environ.get("MUJOCO_GL") == "osmesa":
    assert env.render(mode="rgb_array", width=32, height=24).shape == (24, 32, 3)
speeds = []
for cart in (Moon(), gym.make("CartPole-v0").unwrapped):
    cart.reset()
    cart.state = np.array([0, 0, 0.1, 0])
    speeds.append(cart.step(0)[0][3])
assert speeds[0] < speeds[1] - 0.02

# A task of the script's own, in wrappers and in other processes.
gym.envs.register(id="Goal-v0", entry_point=Goal, max_episode_steps=2)
with Monitor(RescaleAction(FlattenDictWrapper(TimeLimit(Goal(), 1), ["b", "a"]), -1, 1), "gym", force=True) as env:
    assert env.reset().tolist() == [1, 0] and env.step(np.float32([0.5]))[0][1] == 3
assert bench.load_results("gym").l.tolist() == [1]
logger.configure("logs")
workers = SubprocVecEnv([lambda i=i: bench.Monitor(gym.make("Goal-v0"), f"{logger.get_dir()}/{i}") for i in range(2)])
for vec_env, processes in ((workers, 2), (make_vec_env("Goal-v0", "custom", 2, 0, start_index=5), 1)):
    vec_env.reset()
    _, rewards, dones, _ = [vec_env.step(np.ones((2, 1))) for _ in range(2)][-1]
    assert dones.all() and len(set(rewards)) == processes
    vec_env.close()
assert len(bench.load_results("logs")) == 4

# Scopes, variables and summaries.
sess, spaces = U.get_session(), (Goal.action_space, Goal.action_space)
with tf.variable_scope("player"):
    pi = MlpPolicy("pi", *spaces, 4, 1)
with tf.variable_scope("player", reuse=tf.AUTO_REUSE):
    assert MlpPolicy("pi", *spaces, 4, 1) is pi
weights = tf.get_collection(tf.GraphKeys.TRAINABLE_VARIABLES, scope="player/pi/vf")
sess.run([tf.assign(w, np.ones(w.shape)) for w in weights])
assert pi.act(False, np.zeros(1))[1] == pytest.approx(1 + 4 * np.tanh(1)) and sess.run(weights)[0].all()
pi.ob_rms.update(np.float32([[2], [6]]))
twin = MlpPolicy("twin", *spaces, 4, 1)
for source, target in zip(pi.get_variables(), twin.get_variables(), strict=True):
    sess.run(target.assign(source.eval()))
assert twin.act(False, np.ones(1)) == pi.act(False, np.ones(1))
tf.train.Saver(tf.global_variables("twin")).save(sess, "twin")
assert mujoco_arg_parser().parse_args(["--num-timesteps", "5"]).seed == 0
tf.summary.FileWriter("tb", sess.graph).add_summary(tf.Summary(value=[tf.Summary.Value(tag="r", simple_value=2)]), 7)
events = list(tf.train.summary_iterator(f"tb/{os.listdir('tb')[0]}"))
assert (events[-1].step, events[-1].summary.value[0].simple_value) == (7, 2)

for attempt, advice in (
    (ppo2.learn, "ppo1, trpo_mpi and ddpg"),
    (make_robotics_env, "Gymnasium"),
    (Robot, "gymnasium.envs.mujoco"),
    (U.function, "Keras builder"),
    (tf.train.AdamOptimizer, "Keras builder"),
    (type("Tired", (CartPoleEnv,), {"get_wrapper_attr": None}), "would not call it"),
    (lambda: tf.train.Saver(weights).save(sess, "part"), "whole"),
    (lambda: sess.run("pi/out:0"), "predict"),
):
    with pytest.raises(NotImplementedError, match=advice):
        attempt()
tf.placeholder(tf.float32, [None, 3])
