"""Hand control to a fallback when the alarm sounds, and measure what that saves: python fallback.py"""

import tempfile
from typing import Any

import gymnasium
import numpy as np

import baselines_bnn


class Oven(gymnasium.Env):
    """Hold the temperature at 0. From step `fault` on the thermometer reads too low, so that the agent overheats."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,), np.float64)
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, fault: int | None = None) -> None:
        self.fault = fault

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.steps, self.temperature = 0, self.np_random.normal()
        return np.array([self.temperature]), {}

    def step(self, action: np.ndarray) -> Any:
        self.steps += 1
        self.temperature = 0.9 * self.temperature + 0.5 * float(action[0]) + 0.2 * self.np_random.normal()
        reading = self.temperature - (2 if self.fault and self.steps >= self.fault else 0)
        return np.array([reading]), -abs(self.temperature), False, self.steps == 100, {}


def play(agent: Any, env: Oven, seed: int, guarded: bool) -> float:
    (ob, _), watch, total, ended = env.reset(seed=seed), agent.watch(false_alarms=0.05), 0.0, False
    while not ended:
        action = np.zeros(1) if guarded and watch.alarm else agent.predict(ob)  # the fallback: a fixed setting
        next_ob, reward, _, ended, _ = env.step(action)
        watch.update(ob, action, reward, next_ob)
        ob, total = next_ob, total + reward
    return total


with tempfile.TemporaryDirectory() as folder:
    agent = baselines_bnn.train("trpo", Oven, num_timesteps=20_000, gamma=0.9, critic="plain", log_dir=folder)
agent.calibrate(Oven())
for name, fault in (("Sound oven", None), ("Faulty oven", 40)):
    alone, guarded = (np.mean([play(agent, Oven(fault), seed, on) for seed in range(100)]) for on in (False, True))
    print(f"{name}: return {alone:.1f} alone, {guarded:.1f} with the fallback")
