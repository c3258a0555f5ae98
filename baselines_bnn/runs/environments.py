"""A run's environments, from a task's name, a factory, or a finished environment."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple, cast

from baselines_bnn.console.messages import notice
from baselines_bnn.envs.copies import TaskCopies
from baselines_bnn.envs.description import Task, changing_wrappers, is_factory, require_environment, task_of, wrap
from baselines_bnn.envs.identity import digest
from baselines_bnn.envs.layers import chains
from baselines_bnn.envs.names import OBJECT
from baselines_bnn.envs.tasks import resolve_task
from baselines_bnn.envs.types import Env, EnvSource
from baselines_bnn.errors import UsageError
from baselines_bnn.fields import Flags
from baselines_bnn.storage.user_code import Builder, is_importable, reference_to
from baselines_bnn.system.capacity import require_memory
from baselines_bnn.system.global_random import GlobalStreams
from baselines_bnn.system.mpi import Comm
from baselines_bnn.training.settings import evaluates

_EVALUATION = 2**31  # in the place of a copy's number


class Sources(NamedTuple):
    """What a caller of `train` handed over as Python objects, of which the settings can hold only names."""

    env: Env | Builder | None = None
    env_name: str | None = None
    wrappers: Sequence[str | Builder] = ()  # all of them, if one has no name to import it by
    eval_env: EnvSource | None = None


class Environments(NamedTuple):
    found: Flags  # the task's full name and its number of copies
    task: Task
    env: Env
    eval_env: Env | None


def make_environments(flags: Flags, sources: Sources, comm: Comm, cleanup: ExitStack) -> Environments:
    """Those that are made here are closed by `cleanup`."""

    def made(task: Task, number: int) -> Env:
        with GlobalStreams().seeded(flags.get("seed", 0), comm.rank, number):  # for a constructor that draws
            env = task.make()
        cleanup.callback(getattr(env, "close", lambda: None))
        return env

    is_finished, wanted = not (sources.env is None or is_factory(sources.env)), flags.get("num_env", 1)
    require_memory({"the copies (num_env)": 1e5 * wanted})
    if is_finished:
        task, env = _of_finished(flags, sources)
    else:
        task = _makeable(flags, sources)
        env = made(task, 0)
    name = str(task.id)
    if sources.env is not None:
        task, name = replace(task, id=task_of(env).id), comm.bcast(_name_of(sources, env))

    copies = getattr(env, "num_envs", 1 if is_finished else wanted)
    if wanted not in (1, copies):
        raise UsageError(f"num_env = {wanted} needs a task's name, or a factory of single environments.")
    if copies > 1 and not hasattr(env, "num_envs"):
        env = TaskCopies([env, *(made(task, number) for number in range(1, copies))])

    eval_env = sources.eval_env
    if isinstance(eval_env, str) or is_factory(eval_env):
        eval_env = made(Task(eval_env) if isinstance(eval_env, str) else Task(factory=eval_env), _EVALUATION)
    elif eval_env is None and evaluates(flags) and not is_finished:
        eval_env = made(task, _EVALUATION)
    return Environments({"env": name, "num_env": copies}, task, env, cast(Env | None, eval_env))


def _of_finished(flags: Flags, sources: Sources) -> tuple[Task, Env]:
    env, named = require_environment(sources.env, "env"), tuple(flags.get("env_wrapper") or ())
    if flags.get("env_kwargs"):
        raise UsageError("env_kwargs needs a task's name or a factory; this environment is already made.")
    lost = "it was handed to train as a finished environment, in which anything may have been changed"
    return replace(task_of(env), wrappers=() if sources.wrappers else named, lost=lost), reduce(
        wrap, sources.wrappers or named, env
    )


def _makeable(flags: Flags, sources: Sources) -> Task:
    """A factory is recorded by its import name alone. Its pickle would carry along whatever it refers to."""
    factory = sources.env if is_factory(sources.env) else None
    env_id, retired = (None, None) if factory else resolve_task(flags["env"])
    notice(*filter(None, [retired]))
    task = Task(env_id, flags.get("env_kwargs") or {}, tuple(flags.get("env_wrapper") or ()), factory)
    if sources.wrappers:
        task = Task(env_id, task.kwargs, factory=partial(_wrapped, Task(env_id, factory=factory), sources.wrappers))
    if task.factory and is_importable(task.factory):
        return replace(task, source=reference_to(task.factory))
    lost = "its factory or wrapper has no name to import it by, and agent.save(path, env_fn=…) was not used"
    return replace(task, lost=lost) if task.factory else task


def _wrapped(task: Task, wrappers: Sequence[str | Builder], /, **kwargs: object) -> Env:
    return reduce(wrap, wrappers, cast(Env, replace(task, kwargs=kwargs).make()))


def _name_of(sources: Sources, env: Env) -> str:
    """For the settings. It tells this task from the stock one, and from others that were built differently."""
    if sources.env_name:
        return f"{sources.env_name}{OBJECT})"
    seen, task = task_of(env), chains(env)[0][-1]
    parts = [reference_to(sources.env).partition(":")[2].rpartition("<locals>.")[2]] if is_factory(sources.env) else []
    parts += [f"{key}={value!r}" for key, value in seen.kwargs.items()] + changing_wrappers(env)
    return f"{seen.id or type(task).__name__}{OBJECT}{': ' * bool(parts)}{', '.join(parts)} #{digest(env)})"
