"""A run's environments, from a task's name, a factory, or a finished environment."""

import pickle
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple

from baselines_bnn.envs.description import Task, changing_wrappers, pickled, require_environment, task_of, wrap
from baselines_bnn.envs.names import OBJECT
from baselines_bnn.envs.tasks import resolve_task
from baselines_bnn.envs.vector import TaskCopies
from baselines_bnn.envs.wrapping import chains
from baselines_bnn.errors import UsageError
from baselines_bnn.storage.user_code import reference_to
from baselines_bnn.system.global_random import GlobalStreams
from baselines_bnn.training.settings import RunSettings

_EVALUATION = 2**31  # in the place of a copy's number


@dataclass(frozen=True)
class Code:
    """What a caller of `train` handed over as Python objects, of which the settings can hold only names."""

    env: Any = None
    env_name: str | None = None
    wrappers: Sequence[Any] = ()  # all of them, if one has no name to import it by
    eval_env: Any = None
    critic: Callable[..., Any] | None = None
    callback: Callable[..., object] | None = None


class Environments(NamedTuple):
    settings: RunSettings  # with the task's full name and its number of copies
    task: Task
    env: Any
    eval_env: Any
    notice: str | None


def make_environments(settings: RunSettings, code: Code, comm: Any, cleanup: ExitStack) -> Environments:
    """Those that are made here are closed by `cleanup`."""

    def made(make: Callable[[], Any], number: int) -> Any:
        with GlobalStreams().seeded(settings.seed, comm.rank, number):  # for a constructor that draws
            env = make()
        cleanup.callback(getattr(env, "close", lambda: None))
        return env

    if _is_finished(code.env):
        task, env, notice = (
            _of_finished(settings, code),
            reduce(wrap, code.wrappers or settings.env_wrapper or (), code.env),
            None,
        )
    else:
        task, notice = _makeable(settings, code)
        env = made(task.make, 0)
    name = str(task.id)
    if code.env is not None:
        task = replace(task, id=task_of(env).id)
        name = comm.bcast(_name_of(code, env))

    copies = getattr(env, "num_envs", settings.num_env)
    if settings.num_env not in (1, copies) or (_is_finished(code.env) and copies > 1 and not hasattr(env, "num_envs")):
        raise UsageError(f"num_env = {settings.num_env} needs a task's name, or a factory of single environments.")
    if copies > 1 and not hasattr(env, "num_envs"):
        env = TaskCopies([env, *(made(task.make, number) for number in range(1, copies))])
    eval_env = code.eval_env
    if eval_env is None and settings.evaluates() and not _is_finished(code.env):
        eval_env = made(task.make, _EVALUATION)
    elif eval_env is not None and not _is_finished(eval_env):
        eval_env = made(Task(factory=eval_env).make if callable(eval_env) else Task(eval_env).make, _EVALUATION)
    return Environments(replace(settings, env=name, num_env=copies), task, env, eval_env, notice)


def _is_finished(env: Any) -> bool:
    return env is not None and not isinstance(env, str | type) and (hasattr(env, "step") or not callable(env))


def _of_finished(settings: RunSettings, code: Code) -> Task:
    require_environment(code.env, "env")
    if settings.env_kwargs:
        raise UsageError("env_kwargs needs a task's name or a factory; this environment is already made.")
    lost = "it was handed to train as a finished environment, in which anything may have been changed"
    return replace(task_of(code.env), wrappers=() if code.wrappers else tuple(settings.env_wrapper or ()), lost=lost)


def _makeable(settings: RunSettings, code: Code) -> tuple[Task, str | None]:
    env_id, notice = (None, None) if code.env else resolve_task(settings.env)
    task = Task(env_id, settings.env_kwargs or {}, tuple(settings.env_wrapper or ()), code.env)
    if code.wrappers:
        task = Task(env_id, task.kwargs, factory=partial(_wrapped, Task(env_id, factory=code.env), code.wrappers))
    try:
        return replace(task, code=pickled(task.factory)) if task.factory else task, notice
    except (pickle.PicklingError, TypeError, AttributeError, ValueError) as error:
        return replace(task, lost=f"its factory could not be saved ({error})"), notice


def _wrapped(task: Task, wrappers: Sequence[Any], /, **kwargs: Any) -> Any:
    return reduce(wrap, wrappers, replace(task, kwargs=kwargs).make())


def _name_of(code: Code, env: Any) -> str:
    """For the settings: it tells this task from the stock one, and as far as can be seen, from other changed ones."""
    if code.env_name:
        return f"{code.env_name}{OBJECT})"
    seen, task = task_of(env), chains(env)[0][-1]
    parts = [] if _is_finished(code.env) else [reference_to(code.env).partition(":")[2].rpartition("<locals>.")[2]]
    parts += [f"{key}={value!r}" for key, value in seen.kwargs.items()] + changing_wrappers(env)
    return f"{seen.id or type(task).__name__}{OBJECT}{': ' * bool(parts)}{', '.join(parts)})"
