"""The interface of a VecEnv."""

from typing import Any

from baselines_bnn.envs.types import StepResult


class VecEnv:
    """`step` gives batches of observations, rewards and dones, and a list of infos. A copy that ends is reset."""

    def __init__(self, num_envs: int, observation_space: Any, action_space: Any) -> None:
        self.num_envs, self.observation_space, self.action_space = num_envs, observation_space, action_space

    def reset(self) -> Any:
        raise NotImplementedError

    def step_async(self, actions: Any) -> None:
        raise NotImplementedError

    def step_wait(self) -> StepResult:
        raise NotImplementedError

    def step(self, actions: Any) -> StepResult:
        self.step_async(actions)
        return self.step_wait()

    def close(self) -> None:
        """Release the copies."""


class VecEnvWrapper(VecEnv):
    def __init__(self, venv: Any, observation_space: Any = None, action_space: Any = None) -> None:
        self.venv = venv
        ob_space = venv.observation_space if observation_space is None else observation_space
        super().__init__(venv.num_envs, ob_space, venv.action_space if action_space is None else action_space)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "venv":
            raise AttributeError(name)
        return getattr(self.venv, name)

    def step_async(self, actions: Any) -> None:
        self.venv.step_async(actions)

    def close(self) -> None:
        self.venv.close()
