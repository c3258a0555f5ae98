"""The task that an agent was trained on, in a form that is saved with it and can make the task again."""

import ast
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, TypeGuard, cast

import gymnasium
import numpy as np
from gymnasium import wrappers

from baselines_bnn.console.messages import notice
from baselines_bnn.envs.layers import chains
from baselines_bnn.envs.names import OBJECT, task_label, task_name
from baselines_bnn.envs.protocols import EitherWrapper
from baselines_bnn.envs.tasks import make_with
from baselines_bnn.envs.types import Env
from baselines_bnn.envs.wrapping import Wrapping
from baselines_bnn.errors import BaselinesError, UsageError
from baselines_bnn.fields import Flags
from baselines_bnn.storage import literals
from baselines_bnn.storage.archives import State
from baselines_bnn.storage.pickles import unpickled
from baselines_bnn.storage.user_code import Builder, import_callable

_NEUTRAL = (
    EitherWrapper,
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
    wrappers.TimeLimit,
)


@dataclass(frozen=True)
class Task:
    id: str | None = None
    kwargs: Flags = field(default_factory=dict)
    wrappers: tuple[str, ...] = ()
    factory: Builder | None = None  # in the place of the registered task
    code: np.ndarray | None = None  # the factory, pickled, if the user gave it to `save`
    lost: str | None = None  # why it cannot be made again
    source: str | None = None  # the factory's import name

    @property
    def label(self) -> str:
        return task_label(self.id or "an unregistered task", self.kwargs, self.wrappers)

    def make(self, render_mode: str | None = None) -> gymnasium.Env[Any, Any]:
        """This runs `foreign_code`."""
        if not (self.factory or self.source) and self.code is None and (self.lost or not self.id):
            cause = self.lost or "it is not a registered task"
            raise UsageError(f"The task cannot be made again, because {cause}: name one with --env, or pass one.")
        factory = self.factory or (None if self.code is None else unpickled(self.code, "name a task with --env"))
        factory = factory or (import_callable(self.source, "task's factory") if self.source else None)
        try:
            drawing = {"render_mode": render_mode} if render_mode else {}
            env = factory(**deepcopy(self.kwargs)) if factory else make_with(str(self.id), self.kwargs | drawing)
        except Exception as error:
            if isinstance(error, BaselinesError) or not self.kwargs:
                raise
            cause = str(error).partition(" was raised from the environment creator")[0]
            raise UsageError(f"{self.label} cannot be made: {type(error).__name__}: {cause}") from error
        require_environment(env, "The task's factory")
        if factory and render_mode and isinstance(getattr(env, "unwrapped", None), gymnasium.Env):
            env.unwrapped.render_mode = render_mode
        for wrapper in self.wrappers:
            env = wrap(env, wrapper)
        return cast(gymnasium.Env[Any, Any], env)

    def named(self, name: str) -> "Task":
        """The task that a user means by `name`: if it is this one, then with its arguments and wrappers."""
        if self.id is None or task_name(name) != task_name(self.id):
            return Task(name)
        has_factory = self.code is not None or self.source or self.factory
        if has_factory or self.lost:
            notice(f"The agent was trained on a task made in Python, which may differ from {name} as it is made now.")
        return Task(name, {} if has_factory else self.kwargs, self.wrappers)

    def foreign_code(self, named: bool = False) -> list[str]:
        """What making it would run, besides Gymnasium's own code. `named` says that the user has typed its id."""
        imports = ":" in (self.id or "") and not (self.lost or OBJECT in str(self.id))
        own = "a saved function that makes the task" if self.code is not None else self.source
        own = own or (f"the module of {self.id}" if imports else None)
        return [str(own)] * bool(own and not named) + [
            wrapper for wrapper in self.wrappers if not _is_gymnasiums(wrapper)
        ]

    def describe(self) -> State:
        changes = {"env_kwargs": literals.to_json(self.kwargs), "env_wrappers": list(self.wrappers)}
        return {"env_id": self.id, **changes, "env_fn": self.code, "env_lost": self.lost, "env_factory": self.source}

    @staticmethod
    def rebuild(saved: State) -> "Task":
        changes = literals.from_json(saved.get("env_kwargs", {})), tuple(saved.get("env_wrappers", ()))
        return Task(
            saved["env_id"], *changes, code=saved["env_fn"], lost=saved.get("env_lost"), source=saved.get("env_factory")
        )


def require_environment(env: object, source: str) -> Env:
    if not all(hasattr(env, name) for name in ("reset", "step", "observation_space", "action_space")):
        raise UsageError(f"{source} gave a {type(env).__name__}, not an environment with reset, step and spaces.")
    return cast(Env, env)


def is_factory(env: object) -> TypeGuard[Builder]:
    return isinstance(env, type) or (callable(env) and not hasattr(env, "step"))


def wrap(env: Env, wrapper: str | Builder) -> Env:
    """wrapper: a function of the environment, module:Name, or module:Name(key=literal, …)."""
    function, args, kwargs = (wrapper, [], {}) if callable(wrapper) else _parse_wrapper(wrapper)
    try:
        wrapped = (import_callable(function, "wrapper") if isinstance(function, str) else function)(
            env, *args, **kwargs
        )
    except BaselinesError:
        raise
    except Exception as error:
        raise UsageError(f"The wrapper {wrapper} cannot wrap this task: {type(error).__name__}: {error}") from error
    return require_environment(wrapped, f"The wrapper {wrapper}")


def task_of(env: Env) -> Task:
    """As much as can be seen of a finished environment. A change to its attributes cannot."""
    task = chains(env)[0][-1]
    spec = getattr(task, "spec", None)
    if not (spec and getattr(spec, "id", None) in gymnasium.registry):
        return Task(getattr(spec, "id", None), lost="it is not a registered task")
    if hasattr(task, "num_envs"):
        return Task(spec.id, lost="its copies could not be looked into")
    stock = gymnasium.registry[spec.id]
    changed = {key: value for key, value in spec.kwargs.items() if repr(value) != repr(stock.kwargs.get(key, ...))}
    changed.pop("render_mode", None)
    limit = Wrapping(env).time_limit()
    if limit != stock.max_episode_steps:
        changed["max_episode_steps"] = limit or -1  # -1 is Gymnasium's word for no limit
    others = changing_wrappers(env)
    try:
        kwargs = literals.keywords("env_kwargs", changed)
    except UsageError:
        return Task(spec.id, lost=f"its arguments {', '.join(changed)} cannot all be saved")
    return Task(spec.id, kwargs, lost=f"it was wrapped in {', '.join(others)}" if others else None)


def changing_wrappers(env: Env) -> list[str]:
    """The names of the wrappers that may change observations, actions or raw returns."""
    return [
        type(layer).__name__
        for layer in chains(env)[0][-2::-1]
        if not (isinstance(layer, _NEUTRAL) or "envs" in vars(layer) or vars(layer).get("ob_rms", True) is None)
        and not vars(type(layer)).get("only_limits_time")
    ]


def _parse_wrapper(text: str) -> tuple[str, list[object], Flags]:
    reference, bracket, rest = text.partition("(")
    try:
        call: Any = ast.parse(f"f({rest}" if bracket else "f()", mode="eval").body
        if not isinstance(call.func, ast.Name):
            raise ValueError(text)
        kwargs = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
        return reference.strip(), [ast.literal_eval(value) for value in call.args], kwargs
    except (SyntaxError, ValueError, TypeError, AttributeError):
        raise UsageError(f"A wrapper's arguments must be literals, as in module:Name(size=4), unlike {text}.") from None


def _is_gymnasiums(wrapper: str) -> bool:
    """Decided without importing anything. RecordVideo is left out, since it writes wherever its argument says."""
    module, _, name = _parse_wrapper(wrapper)[0].partition(":")
    own = vars(wrappers).get(name) if name != "RecordVideo" else None
    is_wrapper = isinstance(own, type) and issubclass(own, gymnasium.Wrapper)
    return is_wrapper and module in ("gymnasium.wrappers", own.__module__)
