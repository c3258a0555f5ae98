"""Small tasks for the tests. Importing this registers them, so a command can name one as tasks:Target."""

import os
import signal
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces

RANK = int(os.environ.get("PMI_RANK") or os.environ.get("OMPI_COMM_WORLD_RANK") or 0)


class Target(gymnasium.Env):
    """The best action is 2 + x, inside bounds that are not symmetric. x wanders, and the actions push it a little."""

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Box(0, 4, (1,))
    steps = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-1, 1)
        return np.float32([self.x]), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.steps += 1
        reward = -((float(action[0]) - 2 - self.x) ** 2)
        self.x = 0.95 * self.np_random.uniform(-1, 1) + 0.01 * float(action[0])
        return np.float32([self.x]), reward, False, False, {}


class Eventful(Target):
    """Target until the variable EVENT, "what:rank:step", says otherwise."""

    def step(self, action):
        ob, reward, *rest = super().step(action)
        what, rank, step = os.environ.get("EVENT", "none:0:0").split(":")
        if (int(rank), int(step)) == (RANK, self.steps):
            if what == "raise":
                raise RuntimeError("the simulator broke")
            if what == "exit":
                sys.exit(0)
            if what == "hang":
                Path(os.environ["HANGING"]).write_text(str(os.getpid()))
                time.sleep(1000)
            if what.startswith("SIG"):
                os.kill(os.getpid(), getattr(signal, what))
            ob, reward = ob * np.nan if what == "nan" else ob, np.inf if what == "inf" else reward
        return ob, reward, *rest


class Uneven(Target):
    """Episodes of one step on rank 0, and without end on the others."""

    def step(self, action):
        ob, reward, _, truncated, info = super().step(action)
        return ob, reward, RANK == 0, truncated, info


class Unrepeatable(Target):
    def step(self, action):
        ob, *rest = super().step(action)
        return ob * np.float32(np.random.default_rng().uniform(0.9, 1)), *rest


class Constant(gymnasium.Env):
    observation_space = spaces.Box(-1, 1, (2,))
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, reward=1.0, ends_after=None):
        self.reward, self.ends_after = reward, ends_after

    def reset(self, *, seed=None, options=None):
        self.age = 0
        return np.float32([0.5, 0]), {}

    def step(self, action):
        self.age += 1
        return np.float32([0.5, 0]), self.reward, self.age == self.ends_after, False, {}


class AnySpaces(gymnasium.Env):
    """Random observations. The reward is the sum of the action's entries."""

    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space
        observation_space.seed(0)
        self.observations = [observation_space.sample() for _ in range(7)]

    def reset(self, *, seed=None, options=None):
        self.age = 0
        return self.observations[0], {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.age += 1
        return self.observations[self.age], np.sum(action), self.age == 6, False, {}


class OldGym:
    """Target as it would have been written for old gym."""

    observation_space, action_space = Target.observation_space, Target.action_space

    def __init__(self):
        self.inner, self.next_seed = make("Target"), None

    def seed(self, seed):
        self.next_seed = seed

    def reset(self):
        seed, self.next_seed = self.next_seed, None
        return self.inner.reset(seed=seed)[0]

    def step(self, action):
        ob, reward, _, done, _ = self.inner.step(np.clip(action, 0, 4))
        return ob, reward, done, {}


class Counter(gymnasium.Env):
    """It shows its age. Episodes end by turns: after `length` steps in a fall, then after two more in a time limit."""

    observation_space, action_space = spaces.Box(0, 99, (1,), np.float64), spaces.Box(-1, 1, (1,))

    def __init__(self, length=3, shape=(1,)):
        assert isinstance(shape, tuple)
        self.length, self.episodes = length, 0

    def reset(self, *, seed=None, options=None):
        self.age, self.episodes = 0, 1 if seed is not None else self.episodes + 1
        return np.zeros(1), {}

    def step(self, action):
        self.age += 1
        falls, cut = self.episodes % 2 == 1 and self.age == self.length, self.age == self.length + 2
        return np.array([float(self.age)]), 1.0, falls, cut, {"is_success": cut}


class Doubled(gymnasium.RewardWrapper):
    def reward(self, reward):
        return 2 * reward


def make(name, **keywords):
    return gymnasium.make(f"{name}-v0", disable_env_checker=True, **keywords)


def target():
    return make("Target")


for task in (Target, Eventful, Unrepeatable, Constant):
    gymnasium.register(f"{task.__name__}-v0", task, max_episode_steps=10)
gymnasium.register("Uneven-v0", Uneven)
gymnasium.register("Counter-v0", Counter)


class InUnits(Target):
    """Target with an ending, a constant feature and a rare one, and with its units changed."""

    def __init__(self, reward=1.0, observation=1.0, action=1.0, origin=0.0):
        self.units = reward, observation, action, origin
        self.observation_space, self.action_space = (
            spaces.Box(-np.inf, np.inf, (3,), float),
            spaces.Box(0, 4 * action, (1,)),
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.look(), {}

    def look(self):
        return np.array([self.x, 0.1, self.x > 0.9]) * self.units[1] + self.units[3]

    def step(self, action):
        reward, self.x = -((float(action[0]) / self.units[2] - 2 - self.x) ** 2), self.np_random.uniform(-1, 1)
        return self.look(), reward * self.units[0], self.x < -0.8, False, {}


class Drift(gymnasium.Env):
    """x′ = 0.8 x + noise. The mean reward is 2 + x whatever the action, so V(x) = 2 / (1 − γ) + x / (1 − 0.8 γ)."""

    observation_space, action_space = spaces.Box(-np.inf, np.inf, (1,), float), spaces.Box(-1, 1, (1,))

    def __init__(self, jackpot=0.0):
        """With a jackpot, the noise in the reward is that much at one step in 25. Without, it is normal."""
        self.jackpot = jackpot

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.normal()
        return np.array([self.x]), {}

    def step(self, action):
        noise = (
            self.jackpot * ((self.np_random.random() < 0.04) - 0.04) if self.jackpot else self.np_random.normal(0, 3)
        )
        reward, self.x = 2 + self.x + noise, 0.8 * self.x + 0.6 * self.np_random.normal()
        return np.array([self.x]), reward, False, False, {}


gymnasium.register("InUnits-v0", InUnits, max_episode_steps=20)
gymnasium.register("Drift-v0", Drift, max_episode_steps=100)


def paying():
    return gymnasium.wrappers.TimeLimit(Constant(10.0), 10)


def normalized_rewards():
    return gymnasium.wrappers.RecordEpisodeStatistics(gymnasium.wrappers.NormalizeReward(paying()))


def normalized_observations():
    return gymnasium.wrappers.NormalizeObservation(make("Target"))


class Spot(gymnasium.Env):
    """One step: name the quarter of the picture in which a spot lies."""

    def __init__(self, shape=(18, 18, 3)):
        self.observation_space, self.action_space = spaces.Box(0, 255, shape, np.uint8), spaces.Discrete(4)
        self.first = shape[0] < shape[1]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        frame = self.np_random.integers(0, 40, self.observation_space.shape, np.uint8)
        self.quarter = int(self.np_random.integers(4))
        row, column = 9 * np.array(divmod(self.quarter, 2)) + self.np_random.integers(7, size=2)
        frame[(slice(None),) * self.first + (slice(row, row + 3), slice(column, column + 3))] = 255
        self.frame = frame
        return frame, {}

    def step(self, action):
        return self.frame, float(action == self.quarter), True, False, {"is_success": action == self.quarter}


class Goal(gymnasium.Env):
    """A point in four dimensions, with a goal that chance almost never meets. Its methods take no batch."""

    def __init__(self, ends=False, cost=0.0):
        box = spaces.Box(-2, 2, (4,), np.float64)
        self.observation_space = spaces.Dict(observation=box, achieved_goal=box, desired_goal=box)
        self.action_space, self.ends, self.cost = spaces.Box(-0.2, 0.2, (4,)), ends, cost

    def observe(self):
        return {"observation": self.position, "achieved_goal": self.position, "desired_goal": self.goal}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.goal = self.np_random.uniform(-1, 1, (2, 4))
        return self.observe(), {}

    def step(self, action):
        self.position = np.clip(self.position + action, -2, 2)
        info = {"effort": float(action @ action), "is_success": np.linalg.norm(self.position - self.goal) < 0.15}
        arguments = self.position, self.goal, info
        return self.observe(), self.compute_reward(*arguments), self.compute_terminated(*arguments), False, info

    def compute_reward(self, achieved, desired, info):
        return -float(np.linalg.norm(achieved - desired) >= 0.15) - self.cost * info["effort"]

    def compute_terminated(self, achieved, desired, info):
        return self.ends and np.linalg.norm(achieved - desired) < 0.15


gymnasium.register("Spot-v0", Spot)
gymnasium.register("Goal-v0", Goal, max_episode_steps=30)
