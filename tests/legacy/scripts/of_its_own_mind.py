"""What an old script overrides, probes or reaches into has the effect that it had under baselines, or is refused."""

import subprocess
import sys

import gym
import numpy as np
import pytest
import tensorflow as tf
from baselines import bench, logger
from baselines.common.cmd_util import make_mujoco_env
from baselines.common.vec_env import DummyVecEnv
from baselines.ddpg.ddpg_learner import DDPG
from baselines.ddpg.memory import Memory
from baselines.ddpg.models import Actor, Critic
from baselines.ppo1 import mlp_policy, pposgd_simple

BOX = gym.spaces.Box(-0.1, 0.1, (1,))
actions = []


class Arm(gym.Env):
    observation_space = action_space = BOX
    pay = 1.0

    def reset(self):
        return np.zeros(1)

    def step(self, action):
        actions.append(float(action))
        return np.zeros(1), self.pay, False, {}


def learn(env, policy=mlp_policy.MlpPolicy):
    return pposgd_simple.learn(
        env, lambda name, ob, ac: policy(name, ob, ac, 4, 2), max_iters=1, timesteps_per_actorbatch=16, clip_param=0.2,
        entcoeff=0, optim_epochs=1, optim_stepsize=1e-3, optim_batchsize=16, gamma=0.9, lam=0.9,
    )  # fmt: skip


# The task lies two wrappers deep, gets unclipped actions, and each monitor keeps its own file.
logger.configure("logs")
gym.envs.register(id="Arm-v0", entry_point=Arm, max_episode_steps=4)
env = make_mujoco_env("Arm-v0", 0)
env.env.env.pay = 3.0
pi = learn(gym.wrappers.Monitor(env, "logs", video_callable=False, force=True))
assert max(np.abs(actions)) > 0.2 and bench.load_results("logs").r.tolist() == [12] * 4
names = [variable.name for variable in pi.get_variables()]
assert len(set(names)) == len(names) and {"pi/pol/fc2/kernel:0", "pi/vf/final/bias:0", "pi/pol/logstd:0"} < set(names)


class Careful(mlp_policy.MlpPolicy):
    def act(self, stochastic, ob):
        action, value = super().act(stochastic, ob)
        return 0 * action + np.float64(0.05), value


class Linear(Critic):
    def __call__(self, obs, action, reuse=False):
        return action


with pytest.raises(NotImplementedError, match=r"Careful\.act"):
    learn(env, Careful)
with pytest.raises(NotImplementedError, match="network="):
    DDPG(Actor(1), Linear(), None, (1,), (1,))


def own_segments(pi, env, horizon, stochastic):
    ob = env.reset()
    chosen, values = zip(*(pi.act(stochastic, ob) for _ in range(horizon)), strict=True)
    rewards = [env.step(action)[1] for action in chosen]
    zeros = np.zeros(horizon, int)
    steps = {"ob": zeros[:, None], "ac": np.array(chosen), "rew": np.array(rewards), "vpred": np.array(values)}
    yield steps | {"new": zeros, "nextvpred": 0, "ep_lens": [], "ep_rets": []}


pposgd_simple.traj_segment_generator = own_segments
learn(Arm(), Careful)
assert actions[-16:] == [0.05] * 16

# A saver holds every agent.
tf.reset_default_graph()
pair = [DDPG(Actor(1, name=side), Critic(name=f"{side}_q"), Memory(4, (1,), (1,)), (1,), (1,)) for side in "ab"]
before = [agent.predict([1.0]) for agent in pair]
path = tf.train.Saver().save(tf.Session(), "./pair")
for variable in tf.trainable_variables():
    variable.assign_add(tf.ones_like(variable))
tf.train.Saver().restore(tf.Session(), path)
assert before == [agent.predict([1.0]) for agent in pair]

# Old Gym's and old NumPy's habits.
vector = DummyVecEnv([lambda: gym.wrappers.TimeLimit(Arm(), 1)])
vector.reset()
_, reward, _, [info] = vector.step(np.zeros(1))
assert float(reward) == 1 and list(info) == ["TimeLimit.truncated"]
pendulum = gym.make("Pendulum-v0")
pendulum.action_space.np_random.seed(1)
first = pendulum.action_space.sample()
pendulum.action_space.np_random.seed(1)
assert first == pendulum.action_space.sample() and pendulum.unwrapped.np_random.randint(1) == 0
assert list(gym.spaces.Dict(z=BOX, a=BOX).spaces) == ["a", "z"] and type(gym.spaces.Discrete(2).n) is int
with pytest.raises(gym.error.Error):
    gym.make("Absent-v0")

# Python's conventions for what is missing.
assert not hasattr(logger, "ProfileKV") and getattr(gym.wrappers, "Absent", None) is None
try:
    from baselines.common.atari_wrappers import make_atari
except ImportError as error:
    make_atari = str(error)
assert "gymnasium.wrappers" in make_atari

subprocess.run([sys.executable, "-c", "import gym, baselines.bench; gym.make('CartPole-v0').seed(0)"], check=True)
