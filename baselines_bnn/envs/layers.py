"""Looking into an environment: its wrappers, and the copies of the task inside a vector."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium

from baselines_bnn.envs.types import Env
from baselines_bnn.errors import UsageError

_INNER = ("bridged", "env", "venv")  # the attributes in which wrappers keep what they wrap


def own(layer: object) -> dict[str, Any]:
    """A layer's own attributes. Wrappers forward unknown ones, so `hasattr` would find those of the layers below."""
    return getattr(layer, "__dict__", {})


def chains(env: Env) -> list[list[Env]]:
    """For each copy of the task in this process, the layers from `env` down to it."""
    is_task = isinstance(env, gymnasium.Env) and not isinstance(env, gymnasium.Wrapper)
    inner = [] if is_task else own(env).get("envs") or [own(env)[name] for name in _INNER if name in own(env)][:1]
    return [[env, *chain] for one in inner if hasattr(one, "step") for chain in chains(one)] or [[env]]


def method_of(env: Env, name: str) -> Callable[..., Any] | None:
    """That method of the outermost layer of the first copy which has it."""
    if workers := Workers.of(env):
        return partial(workers.call, name) if workers.have(name) else None
    return next((getattr(layer, name) for layer in chains(env)[0] if hasattr(layer, name)), None)


def require_separate_tasks(env: Env, eval_env: Env | None) -> None:
    tasks = [id(chain[-1]) for chain in chains(env)]
    if len(set(tasks)) < len(tasks):
        raise UsageError("Several copies are one and the same environment: make a new one for each.")
    if eval_env is not None and any(id(chain[-1]) in tasks for chain in chains(eval_env)):
        raise UsageError(
            "eval_env shares its task with env, so evaluating would spoil training's episodes: make another."
        )


class Workers:
    """The copies of a vector that runs them in other processes: Gymnasium's AsyncVectorEnv, or our SubprocVecEnv."""

    def __init__(self, vector: Any) -> None:
        self._vector, self.count = vector, vector.num_envs

    @staticmethod
    def of(env: Env) -> "Workers | None":
        innermost = chains(env)[0][-1]
        return Workers(innermost) if hasattr(type(innermost), "set_attr") else None

    def have(self, name: str) -> bool:
        return all(self._vector.call("has_wrapper_attr", name))

    def get(self, name: str) -> list[Any]:
        """For each copy, the attribute of the outermost layer that has it."""
        return list(self._vector.call("get_wrapper_attr", name))

    def call(self, name: str, *arguments: object) -> Any:
        """The first copy's answer."""
        return self._vector.call(name, *arguments)[0]

    def set(self, name: str, copy: int, value: object) -> None:
        values = self.get(name)
        values[copy] = value
        self._vector.set_attr(name, values)
