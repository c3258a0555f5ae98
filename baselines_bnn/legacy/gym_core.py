"""Old Gym's Env and Wrapper, and Gymnasium's tasks in their form."""

from abc import ABCMeta
from types import SimpleNamespace
from typing import Any, Self

import numpy as np

from baselines_bnn.envs import protocols, video
from baselines_bnn.envs.types import StepResult
from baselines_bnn.errors import NotPortedError
from baselines_bnn.fields import Flags


class OldGenerator(np.random.Generator):
    """One of Gymnasium's generators, with the methods of the RandomState that old Gym had."""

    def __getattr__(self, name: str) -> object:
        return getattr(np.random.RandomState(self.bit_generator), name)

    def seed(self, seed: int | None = None) -> None:
        self.bit_generator.state = type(self.bit_generator)(seed).state


class Env(metaclass=ABCMeta):  # noqa: B024
    """Until 2018 a task defined _step, _reset, _render, _seed and _close, and these called them.

    They are looked up on the class, since later tasks have attributes of those names.
    """

    metadata: Flags = {"render.modes": []}  # noqa: RUF012
    reward_range = (-np.inf, np.inf)
    spec: Any = None
    action_space: Any = None
    observation_space: Any = None

    def step(self, action: object) -> StepResult:
        return type(self)._step(self, action)

    def reset(self, **keywords: Any) -> object:
        return type(self)._reset(self, **keywords)

    def render(self, mode: str = "human", close: bool = False, **keywords: Any) -> object:
        return None if close else type(self)._render(self, mode=mode, **keywords)

    def seed(self, seed: int | None = None) -> object:
        return type(self)._seed(self, seed)

    def close(self) -> object:
        return type(self)._close(self)

    def _step(self, action: object) -> StepResult:
        raise NotImplementedError(f"{type(self).__name__} defines no step.")

    def _reset(self, **keywords: Any) -> object:
        raise NotImplementedError(f"{type(self).__name__} defines no reset.")

    def _render(self, mode: str = "human", **keywords: Any) -> object:
        raise NotImplementedError(f"{type(self).__name__} defines no render.")

    def _seed(self, seed: int | None = None) -> object:
        return []

    def _close(self) -> object:
        return None

    @property
    def unwrapped(self) -> Any:
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class GoalEnv(Env):
    def _reset(self, **keywords: Any) -> None:
        """Tasks call it before their own."""


class Wrapper(Env):
    def __init__(self, env: Any = None) -> None:
        self.env = env
        for name in ("action_space", "observation_space", "reward_range", "metadata"):
            setattr(self, name, getattr(env, name, getattr(Env, name)))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "env":
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return getattr(self.env, name)

    @property
    def spec(self) -> Any:
        return getattr(self.env, "spec", None)

    @property
    def unwrapped(self) -> Any:
        return getattr(self.env, "unwrapped", self.env)

    @classmethod
    def class_name(cls) -> str:
        return cls.__name__

    def _step(self, action: object) -> StepResult:
        return self.env.step(action)

    def _reset(self, **keywords: Any) -> object:
        return self.env.reset(**keywords)

    def _render(self, mode: str = "human", close: bool = False, **keywords: Any) -> object:
        return self.env.render(mode, **keywords)

    def _seed(self, seed: int | None = None) -> object:
        return self.env.seed(seed)

    def _close(self) -> object:
        return self.env.close() if hasattr(self.env, "close") else None


Wrapper.register(protocols.EitherWrapper)  # so bench.Monitor is one


class ObservationWrapper(Wrapper):
    def _reset(self, **keywords: Any) -> object:
        return self.observation(self.env.reset(**keywords))

    def _step(self, action: object) -> StepResult:
        observation, *rest = self.env.step(action)
        return self.observation(observation), *rest

    def observation(self, observation: object) -> object:
        return self._observation(observation)


class RewardWrapper(Wrapper):
    def _step(self, action: object) -> StepResult:
        observation, reward, done, info = self.env.step(action)
        return observation, self.reward(reward), done, info

    def reward(self, reward: float) -> float:
        return self._reward(reward)


class ActionWrapper(Wrapper):
    def _step(self, action: object) -> StepResult:
        return self.env.step(self.action(action))

    def action(self, action: object) -> object:
        return self._action(action)

    def reverse_action(self, action: object) -> object:
        return self._reverse_action(action)


class FromGymnasium(Env):
    """One of Gymnasium's tasks. Its attributes are read and written through this."""

    _THROUGH = ("spec", "action_space", "observation_space")

    def __init__(self, env: Any) -> None:
        modes = {"render.modes": env.metadata.get("render_modes", []), "video.frames_per_second": 30}
        vars(self).update({name: getattr(env, name) for name in self._THROUGH}, metadata=env.metadata | modes)
        early = {name: value for name, value in vars(self).items() if name not in (*self._THROUGH, "metadata")}
        vars(self).update(_task=env, _next_seed=None)
        for name, value in early.items():  # what a subclass set before it called this
            if not hasattr(env.unwrapped, name):
                setattr(env.unwrapped, name, value)
            del vars(self)[name]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or "_task" not in vars(self):
            raise AttributeError(name)
        task = self._task.unwrapped
        if name == "sim" and hasattr(task, "data"):
            return SimpleNamespace(model=task.model, data=task.data)
        return OldGenerator(task.np_random.bit_generator) if name == "np_random" else getattr(task, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if "_task" not in vars(self) or name in vars(self):
            vars(self)[name] = value
        if "_task" in vars(self) and name not in ("_next_seed", "metadata"):
            setattr(self._task.unwrapped, name, value)

    def _seed(self, seed: int | None = None) -> list[int | None]:
        self._next_seed = None if seed is None else int(seed)
        return [seed]

    def _reset(self, **keywords: Any) -> object:
        seed, vars(self)["_next_seed"] = self._next_seed, None
        return self._task.reset(seed=seed, **keywords)[0]

    def _step(self, action: object) -> StepResult:
        return protocols.four_values(self._task.step(action))

    def _render(self, mode: str = "human", close: bool = False, **size: Any) -> Any:
        task = self._task.unwrapped
        before = task.render_mode
        for name, value in size.items():
            renderer = getattr(task, "mujoco_renderer", None)
            if (
                name not in ("width", "height")
                or not renderer
                or (renderer.viewer and getattr(renderer, name) != value)
            ):
                raise NotPortedError(f"render's {name} is not ported here: give it to gym.make.")
            setattr(renderer, name, value)
        task.render_mode = mode = before or mode
        try:
            if mode == "human":
                video.prepare_rendering(window=True)
            return video.render(task)
        finally:
            task.render_mode = before

    def _close(self) -> None:
        self._task.close()


def old_class(task_class: type) -> type:
    """Gymnasium's class of a task, for scripts that build it themselves or derive from it."""

    class Old(FromGymnasium):
        def __init__(self, *args: object, **keywords: object) -> None:
            inherited = {name for cls in Old.__mro__ for name in vars(cls)}
            own = {name for cls in type(self).__mro__ for name in vars(cls)} - inherited
            if hooks := sorted(name for name in own if hasattr(task_class, name) and not name.startswith("__")):
                raise NotPortedError(
                    f"{type(self).__name__} replaces {', '.join(hooks)} of Gymnasium's {task_class.__name__}, which "
                    "would not call it: derive from that class itself, in Gymnasium's protocol."
                )
            super().__init__(task_class(*args, **keywords))

    Old.__name__ = Old.__qualname__ = task_class.__name__
    return Old
