"""TRPO in a configured session, and DDPG with the networks of early 2018."""

import gym
import tensorflow as tf
from baselines.common import tf_util as U
from baselines.ddpg import training
from baselines.ddpg.memory import Memory
from baselines.ddpg.models import Actor, Critic
from baselines.ddpg.noise import *  # noqa: F403
from baselines.ppo1.mlp_policy import MlpPolicy
from baselines.trpo_mpi import trpo_mpi
from tensorflow.contrib import layers  # noqa: F401


class Scaled(gym.Wrapper):
    def step(self, action):
        ob, reward, done, info = self.env.step(action)
        return ob, reward / 10, done, info

    def reset(self, **kwargs):
        return self.env.reset(**kwargs)


env = Scaled(gym.make("Pendulum-v0"))
env.seed(0)
config = tf.ConfigProto(allow_soft_placement=True, intra_op_parallelism_threads=1)
config.gpu_options.allow_growth = True
with tf.Graph().as_default(), tf.Session(config=config) as sess:
    tf.set_random_seed(0)
    trpo_mpi.learn(
        env, lambda *args: MlpPolicy(*args, hid_size=8, num_hid_layers=2), timesteps_per_batch=64, max_kl=0.01,
        cg_iters=2, max_timesteps=64, gamma=0.99, lam=0.98,
    )  # fmt: skip
    sess.run(tf.global_variables_initializer())
    U.save_state("trpo")

tf.reset_default_graph()
training.train(
    env=env, actor=Actor(1), critic=Critic(layer_norm=False), memory=Memory(500, (1,), (3,)), nb_epochs=1,
    nb_epoch_cycles=1, nb_rollout_steps=50, nb_train_steps=2, nb_eval_steps=0, batch_size=16, render=False,
    render_eval=False, reward_scale=1.0, param_noise=None, gamma=0.99, normalize_returns=False, popart=False,
    action_noise=NormalActionNoise(np.zeros(1), np.ones(1)),  # noqa: F405
    normalize_observations=True, clip_norm=None, critic_l2_reg=0.01, actor_lr=1e-4, critic_lr=1e-3,
)  # fmt: skip
tf.train.Saver().save(None, "ddpg")
