"""What surrounds every algorithm's loop: random streams, counters, limits, the log row, and the state to save."""

import math
import time
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import tensorflow as tf

from baselines_bnn import logger
from baselines_bnn.agents.agent import Agent
from baselines_bnn.base import mpi
from baselines_bnn.base.errors import UsageError
from baselines_bnn.base.launcher import launcher_rank
from baselines_bnn.base.streams import GlobalStreams
from baselines_bnn.envs.tasks import task_name
from baselines_bnn.training.evaluation import Evaluator


class Streams:
    """One rank's random generators, one per purpose. Without a seed they derive from NumPy's global generator."""

    _NAMES = ("actions", "masks", "batches")

    def __init__(self, seed: int | None = None, rank: int | None = None) -> None:
        self.seed = int(np.random.randint(2**31) if seed is None else seed)
        root = np.random.SeedSequence(self.seed, spawn_key=[launcher_rank() if rank is None else rank])
        self.actions, self.masks, self.batches = map(np.random.default_rng, root.spawn(3))
        self.env_seed = int(root.generate_state(1)[0]) // 2  # halved: a VecEnv adds each copy's number

    def get_state(self) -> dict[str, Any]:
        return {name: getattr(self, name).bit_generator.state for name in self._NAMES}

    def set_state(self, state: dict[str, Any]) -> None:
        for name in self._NAMES:
            getattr(self, name).bit_generator.state = state[name]


class Part(NamedTuple):
    """A piece of a checkpoint that has no object of its own."""

    get_state: Any
    set_state: Any


class Limits(NamedTuple):
    """Where training stops; 0 is no limit."""

    timesteps: float = 0
    episodes: float = 0
    iters: float = 0
    seconds: float = 0


class Supervisor(Protocol):
    """Whoever runs `learn` for a command: it keeps the folder, the checkpoints and the console."""

    def begin(self, training: "Training") -> None: ...

    def end_iteration(self, training: "Training", row: dict[str, Any]) -> None: ...


class Training:
    """Every rank calls every method at the same point, and all reach the same decisions."""

    def __init__(
        self,
        agent: Agent,
        env: Any,
        runner: Any,
        *,
        limits: Limits,
        evaluator: Evaluator,
        window: int,
        seed: int | None,
        load_path: Any,
        comm: Any,
        supervisor: Supervisor | None,
    ) -> None:
        if sum(limit > 0 for limit in limits) > 1:
            raise UsageError("Give only one limit on training: timesteps, episodes, iterations or seconds.")
        self.agent, self.runner, self.limits, self.comm = agent, runner, limits, comm
        self._evaluator, self._supervisor = evaluator, supervisor
        self.streams = Streams(seed, comm.rank)
        self._eval_seed = comm.bcast(self.streams.seed)
        self.iters_so_far = self.timesteps_so_far = self.episodes_so_far = 0
        self.lenbuffer: deque[int] = deque(maxlen=window)
        self.rewbuffer: deque[float] = deque(maxlen=window)
        self.tstart = time.time()

        env_id = getattr(getattr(env, "spec", None), "id", None)
        if load_path is not None:
            agent.load(load_path)
            if not supervisor and env_id and agent.env_id and task_name(env_id) != task_name(agent.env_id):
                self.log(f"Warning: {load_path} was trained on {agent.env_id}, and this task is {env_id}.")
        agent.env_id = env_id
        agent.set_state(comm.bcast(agent.get_state()))
        agent.value_function.masks = agent.value_function.critic.draw_masks(self.streams.masks)
        if agent.ob_rms:
            agent.ob_rms.comm = comm
        runner.reset(None if seed is None else self.streams.env_seed)

    def begin(self, shared: Mapping[str, Any], own: Mapping[str, Any] | None = None) -> None:
        """Name the algorithm's parts of a checkpoint: those equal on all ranks, and each rank's own."""
        agent = self.agent
        self.shared = {
            "agent": Part(agent.get_state, agent.set_state),
            "counters": self,
            "evaluation": self._evaluator,
            **shared,
        }
        self.own = {
            "agent": Part(agent.get_rank_state, agent.set_rank_state),
            **(own or {}),
            "episode": self.runner,
            "streams": self.streams,
            "global_streams": GlobalStreams(),  # last, since replaying the episode may draw from them
        }
        if self._supervisor:
            self._supervisor.begin(self)

    def finished(self) -> bool:
        if not any(self.limits):
            return True
        seconds = self.comm.bcast(self.elapsed) if self.limits.seconds else 0
        reached = Limits(self.timesteps_so_far, self.episodes_so_far, self.iters_so_far, seconds)
        return any(0 < limit <= value for limit, value in zip(self.limits, reached, strict=True))

    @property
    def elapsed(self) -> float:
        return time.time() - self.tstart

    def log(self, line: str) -> None:
        if self.comm.rank == 0:
            logger.log(line)

    def count(self, steps: int, episodes: Sequence[tuple[int, float]]) -> tuple[list[int], list[float]]:
        """Count one iteration of `steps` on each rank. Gives the lengths and returns of all ranks' episodes."""
        everyones = mpi.gather_lists(self.comm, list(episodes))
        lengths, returns = [length for length, _ in everyones], [total for _, total in everyones]
        self.lenbuffer.extend(lengths)
        self.rewbuffer.extend(returns)
        self.iters_so_far += 1
        self.timesteps_so_far += steps * self.comm.size
        self.episodes_so_far += len(everyones)
        return lengths, returns

    def end_iteration(self, row: dict[str, Any], footer: str | None = None) -> None:
        """Check that the ranks agree, evaluate if it is due, and write the row. A checkpoint may follow."""
        state = tf.nest.flatten(self.agent.get_state())
        mpi.check_identical(self.comm, [array for array in state if isinstance(array, np.ndarray)])
        row |= self._evaluator.evaluate(
            self.agent, self.iters_so_far, self.timesteps_so_far, self._eval_seed, self.comm
        )
        if self.comm.rank == 0:
            logger.logkvs(row)
            logger.dumpkvs()
        if footer is not None:
            self.log(footer)
        if self._supervisor:
            self._supervisor.end_iteration(self, row)

    def as_locals(self) -> dict[str, Any]:
        """What baselines' callbacks found among `learn`'s local variables."""
        names = ("iters_so_far", "timesteps_so_far", "episodes_so_far", "tstart", "lenbuffer", "rewbuffer")
        return {name: getattr(self, name) for name in names}

    def get_state(self) -> dict[str, Any]:
        counts = {"iterations": self.iters_so_far, "timesteps": self.timesteps_so_far, "episodes": self.episodes_so_far}
        return {**counts, "elapsed": self.elapsed, "lengths": list(self.lenbuffer), "returns": list(self.rewbuffer)}

    def set_state(self, state: dict[str, Any]) -> None:
        self.iters_so_far, self.timesteps_so_far = state["iterations"], state["timesteps"]
        self.episodes_so_far, self.tstart = state["episodes"], time.time() - state["elapsed"]
        self.lenbuffer.extend(state["lengths"])
        self.rewbuffer.extend(state["returns"])


def mean_or_nan(values: Any) -> float:
    return float(np.mean(values)) if len(values) else math.nan
