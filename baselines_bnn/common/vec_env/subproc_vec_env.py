"""Copies of an environment in processes of their own, on Gymnasium's AsyncVectorEnv."""

import multiprocessing.connection
import os
import pickle
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from types import ModuleType
from typing import Any, NoReturn

import cloudpickle
import gymnasium
import numpy as np
from gymnasium.envs.registration import load_env_creator

from baselines_bnn import logger
from baselines_bnn.common.vec_env.dummy_vec_env import DummyVecEnv, stack
from baselines_bnn.common.vec_env.vec_env import VecEnv
from baselines_bnn.envs.copies import row_of
from baselines_bnn.envs.layers import chains, own
from baselines_bnn.envs.protocols import as_in_old_numpy
from baselines_bnn.envs.types import Env, Info, StepResult
from baselines_bnn.errors import TrainingError, UsageError
from baselines_bnn.system.launcher import environment_outside_the_job


class SubprocVecEnv(VecEnv):
    """Each process steps `in_series` copies, as DummyVecEnv does. The main script is not run again in it."""

    def __init__(
        self, env_fns: Sequence[Callable[[], Env]], spaces: Any = None, context: str = "spawn", in_series: int = 1
    ) -> None:
        if not env_fns or in_series < 1 or len(env_fns) % in_series:
            raise UsageError(f"{len(env_fns)} copies cannot be split into processes of in_series={in_series}.")
        self.closed, self.in_series = False, in_series
        self._seed: int | None = None
        parcels = [cloudpickle.dumps(list(env_fns[i : i + in_series])) for i in range(0, len(env_fns), in_series)]
        with _as_a_stranger():
            workers = [lambda index=index: _Worker(index) for index in range(len(parcels))]
            self._pool = gymnasium.vector.AsyncVectorEnv(workers, shared_memory=False, context=context)
        self._ask("prepare", [logger.get_dir()] * len(parcels))
        self._ask("register", [cloudpickle.dumps(_users_tasks())] * len(parcels))
        ob_space, ac_space, self.spec = cloudpickle.loads(self._ask("build", parcels)[0])
        super().__init__(len(env_fns), ob_space, ac_space)

    def seed(self, seed: int | None = None) -> None:
        """At the next reset, copy i gets seed + i."""
        self._seed = seed

    def reset(self) -> Any:
        seed, self._seed = self._seed, None
        seeds = [None if seed is None else seed + i for i in range(0, self.num_envs, self.in_series)]
        obs, protocols = zip(*self._ask("restart", seeds), strict=True)
        self.old_protocol = protocols[0]
        return self._joined(obs)

    def step_async(self, actions: Any) -> None:
        if len(actions) != self.num_envs:
            raise UsageError(f"Expected {self.num_envs} actions, one for each copy, and got {len(actions)}.")
        self._send("advance", [actions[i : i + self.in_series] for i in range(0, self.num_envs, self.in_series)])

    def step_wait(self) -> StepResult:
        obs, rewards, dones, infos = zip(*self._receive(), strict=True)
        columns = (as_in_old_numpy(np.concatenate(column)) for column in (rewards, dones))
        return self._joined(obs), *columns, [info for some in infos for info in some]

    def call(self, method: str, name: str) -> list[object]:
        """has_wrapper_attr or get_wrapper_attr of every copy, as in Gymnasium's vector environments."""
        return [answer for some in self._ask(f"each_{method}", [name] * self._pool.num_envs) for answer in some]

    def set_attr(self, name: str, values: Sequence[object]) -> None:
        self._ask("set_each", [(name, values[i : i + self.in_series]) for i in range(0, self.num_envs, self.in_series)])

    def render(self, mode: str = "human") -> Any:
        """The first copy."""
        return self._ask("draw", [mode, *[None] * (self._pool.num_envs - 1)])[0]

    def close(self) -> None:
        if not self.closed:
            try:
                self._pool.close()
            except (EOFError, OSError):
                self._end_all()
            self.closed = True

    def _joined(self, batches: Sequence[Any]) -> Any:
        return stack([row_of(batch, row) for batch in batches for row in range(self.in_series)])

    def _ask(self, method: str, arguments: Sequence[Any]) -> list[Any]:
        self._send(method, arguments)
        return self._receive()

    def _send(self, method: str, arguments: Sequence[Any]) -> None:
        if self.closed:
            raise UsageError("This SubprocVecEnv is closed.")
        try:
            self._pool.call_async("answer", method, arguments)
        except OSError:
            self._fail()

    def _receive(self) -> list[Any]:
        try:
            answers = self._pool.call_wait()
        except (EOFError, OSError):
            self._fail()
        for index, (_, error) in enumerate(answers):
            if error:
                self._end_all()
                raise TrainingError(f"Worker {index} of SubprocVecEnv failed:\n{error}")
        return [answer for answer, _ in answers]

    def _fail(self) -> NoReturn:
        processes = self._pool.processes
        ended = multiprocessing.connection.wait([process.sentinel for process in processes], timeout=2)
        self._end_all()
        dead = [f"{i} (exit code {p.exitcode})" for i, p in enumerate(processes) if p.sentinel in ended]
        raise TrainingError(f"A worker of SubprocVecEnv has died: {', '.join(dead) or 'its pipe is closed'}.") from None

    def _end_all(self) -> None:
        self.closed = self._pool.closed = True
        for process in self._pool.processes:
            process.kill()
            process.join()


class _Worker(gymnasium.Env[Any, Any]):
    """Only its `answer` is called: Gymnasium's own step would merge the infos, and build one copy twice."""

    observation_space = action_space = gymnasium.spaces.Discrete(1)
    _copies: Any = None

    def __init__(self, index: int) -> None:
        self._index = index

    def answer(self, method: str, arguments: Sequence[Any]) -> tuple[Any, str | None]:
        try:
            return getattr(self, method)(arguments[self._index]), None
        except Exception:
            return None, traceback.format_exc()

    def prepare(self, folder: str | None) -> None:
        logger.Logger.CURRENT = logger.Logger(folder, [])  # scripts name their monitors' files by get_dir()

    def register(self, parcel: bytes) -> None:
        gymnasium.registry.update(pickle.loads(parcel))

    def build(self, parcel: bytes) -> bytes:
        copies = self._copies = DummyVecEnv(pickle.loads(parcel))
        return cloudpickle.dumps((copies.observation_space, copies.action_space, copies.spec))

    def restart(self, seed: int | None) -> Any:
        self._copies.seed(seed)
        return self._copies.reset(), self._copies.old_protocol

    def advance(self, actions: Any) -> Any:
        return self._copies.step(actions)

    def each_has_wrapper_attr(self, name: str) -> Any:
        return [holder is not None for holder in self._holders(name)]

    def each_get_wrapper_attr(self, name: str) -> list[object]:
        return [getattr(holder, name) for holder in self._holders(name)]

    def set_each(self, request: tuple[str, Sequence[object]]) -> None:
        for holder, value in zip(self._holders(request[0]), request[1], strict=True):
            setattr(holder, request[0], value)

    def _holders(self, name: str) -> list[object]:
        return [next((layer for layer in chain if name in own(layer)), None) for chain in chains(self._copies)]

    def draw(self, mode: str | None) -> Any:
        return mode and self._copies.render(mode)

    def close(self) -> None:
        if self._copies:
            self._copies.close()


def _users_tasks() -> Info:
    """Those that the main script may have registered. A class of that script travels by value."""
    tasks = {}
    for name, spec in gymnasium.registry.items():
        entry: Any = spec.entry_point
        if not str(entry if isinstance(entry, str) else getattr(entry, "__module__", "")).startswith("gymnasium."):
            in_main = isinstance(entry, str) and entry.startswith("__main__:")
            entry = load_env_creator(entry) if in_main else entry
            tasks[name] = replace(spec, entry_point=entry)
    return tasks


@contextmanager
def _as_a_stranger() -> Iterator[None]:
    """Processes that start within it are no ranks of this MPI job, and know of no main script to import."""
    main, outside = sys.modules["__main__"], environment_outside_the_job()
    hidden = {name: os.environ.pop(name) for name in set(os.environ) - set(outside)}
    sys.modules["__main__"] = ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main
        os.environ.update(hidden)
