"""A task of one's own: push a puck on a slippery plane into a goal."""

from typing import Any

import gymnasium
import numpy as np


class Reach(gymnasium.Env[np.ndarray, np.ndarray]):
    def __init__(self, drag: float = 0.1) -> None:
        self.drag = drag
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (4,), np.float64)
        self.action_space = gymnasium.spaces.Box(-1, 1, (2,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.position, self.speed = self.np_random.uniform(-1, 1, 2), np.zeros(2)
        return np.concatenate([self.position, self.speed]), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self.speed = (1 - self.drag) * self.speed + 0.02 * action
        self.position = self.position + self.speed
        distance = float(np.linalg.norm(self.position))
        return np.concatenate([self.position, self.speed]), -distance, False, False, {"is_success": distance < 0.1}


gymnasium.register("Reach-v0", "reach:Reach", max_episode_steps=50)
