"""What surrounds every algorithm's loop: random streams, counters, limits, the log row, and the state to save."""

import time
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import tensorflow as tf

from baselines_bnn import logger
from baselines_bnn.agents.agent import Agent
from baselines_bnn.agents.episodes import info_values
from baselines_bnn.common.misc_util import set_global_seeds
from baselines_bnn.console.messages import notice
from baselines_bnn.envs.description import task_of
from baselines_bnn.envs.names import task_name
from baselines_bnn.envs.runners import Finished
from baselines_bnn.envs.wrapping import require_separate_tasks, write_statistics
from baselines_bnn.errors import UsageError
from baselines_bnn.fields import NOT_NEGATIVE, check
from baselines_bnn.system import mpi
from baselines_bnn.system.global_random import GlobalStreams
from baselines_bnn.system.launcher import launcher_rank
from baselines_bnn.system.runtime import prepare_training, require_eager
from baselines_bnn.training.evaluation import Evaluator, info_means


def start(comm: Any, seed: int | None) -> Any:
    """What `learn` does before it builds an agent. Gives the communicator."""
    require_eager()
    comm = mpi.or_world(comm)
    prepare_training(comm.size)
    if seed is not None:
        set_global_seeds(seed)
    return comm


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

    def log_episodes(self, episodes: list[Finished]) -> list[Finished]:
        """Write this rank's new episodes, and give them as the file has them."""

    def before_last_evaluation(self) -> None: ...

    def end_iteration(self, row: dict[str, Any]) -> None: ...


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
        log_info: Sequence[str] | None = None,
    ) -> None:
        for name, limit in zip(Limits._fields, limits, strict=True):
            check(f"The limit on {name}", limit, NOT_NEGATIVE)
        if sum(limit > 0 for limit in limits) > 1:
            raise UsageError("Give only one limit on training: timesteps, episodes, iterations or seconds.")
        require_separate_tasks(env, evaluator.env)
        self.agent, self.runner, self.limits, self.comm = agent, runner, limits, comm
        self.evaluator, self._supervisor = evaluator, supervisor
        self.streams = Streams(seed, comm.rank)
        self._info_keys = [log_info] if isinstance(log_info, str) else list(log_info or ())
        self._unseen_keys = set(self._info_keys)
        evaluator.attach(agent, comm.bcast(self.streams.seed), self._info_keys, comm)
        self.iters_so_far = self.timesteps_so_far = self.episodes_so_far = 0
        self.lenbuffer: deque[int] = deque(maxlen=window)
        self.rewbuffer: deque[float] = deque(maxlen=window)
        self._infobuffer: deque[dict[str, float]] = deque(maxlen=window)
        self.row: dict[str, Any] = {}
        self.unwritten: dict[str, Any] | None = None  # the last row as a longer run has it, without the last evaluation
        self._seconds = 0.0
        self.tstart = time.time()
        self._prepare_agent(env, load_path)
        runner.reset(None if seed is None else self.streams.env_seed)

    def _prepare_agent(self, env: Any, load_path: Any) -> None:
        agent, task = self.agent, task_of(env)
        agent.env_normalizers = self.runner.wrappings[0].normalizers
        if load_path is not None:
            agent.load(load_path)
            for wrapping in self.runner.wrappings[1:]:
                write_statistics(wrapping.normalizers, agent.env_statistics())
            if not self._supervisor and task.id and agent.env_id and task_name(task.id) != task_name(agent.env_id):
                self.log(f"Warning: {load_path} was trained on {agent.env_id}, and this task is {task.id}.")
        agent.task, agent.trusted, agent.trained_gamma = task, True, float(self.evaluator.gamma)
        agent.set_state(self.comm.bcast(agent.get_state()))
        masks = agent.value_function.critic.draw_masks(self.streams.masks)
        if agent.value_function.critic.prior:  # each pass has a function of its own to fit, the same on all ranks
            masks = self.comm.bcast(masks)
        if not agent.masks_settled:
            agent.value_function.masks, agent.masks_settled = masks, True
        if agent.ob_rms:
            agent.ob_rms.comm = self.comm

    def begin(self, shared: Mapping[str, Any], own: Mapping[str, Any] | None = None) -> None:
        """Name the algorithm's parts of a checkpoint: those equal on all ranks, and each rank's own."""
        agent = self.agent
        self.shared = {
            "agent": Part(agent.get_state, agent.set_state),
            "counters": self,
            "evaluation": self.evaluator,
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
        if self.unwritten:  # it was resumed from the checkpoint before a last evaluation
            self._write(**self.unwritten)

    def finished(self) -> bool:
        return self.progress() >= 1

    def progress(self) -> float:
        """The share of the limit that is used up."""
        reached = Limits(self.timesteps_so_far, self.episodes_so_far, self.iters_so_far, self._seconds)
        return next((value / limit for limit, value in zip(self.limits, reached, strict=True) if limit), 1.0)

    def linear_schedule(self, end: float) -> float:
        """The factor on this iteration's step sizes, on its way from 1 to `end`."""
        return 1 - (1 - end) * self.progress()

    @property
    def elapsed(self) -> float:
        return time.time() - self.tstart

    def log(self, line: str) -> None:
        if self.comm.rank == 0:
            logger.log(line)

    def count(self, steps: int, episodes: Sequence[Finished]) -> tuple[list[int], list[float]]:
        """Count one iteration of `steps` on each rank. Gives the lengths and returns of all ranks' episodes."""
        own = [episode._replace(info=info_values(episode.info, self._info_keys)) for episode in episodes]
        everyones = mpi.gather_lists(self.comm, self._supervisor.log_episodes(own) if self._supervisor else own)
        lengths, returns = [episode.length for episode in everyones], [episode.total for episode in everyones]
        self.lenbuffer.extend(lengths)
        self.rewbuffer.extend(returns)
        self._infobuffer.extend(episode.info for episode in everyones)
        if everyones and self._unseen_keys:
            missing = self._unseen_keys.difference(*(episode.info for episode in everyones))
            notice(*(f"log_info: no episode so far has ended with {key!r} in its info." for key in sorted(missing)))
            self._unseen_keys = set()
        self.iters_so_far += 1
        self.timesteps_so_far += steps * self.comm.size
        self.episodes_so_far += len(everyones)
        return lengths, returns

    def end_iteration(self, row: dict[str, Any], footer: str | None = None) -> None:
        """Check that the ranks agree, evaluate if it is due, and write the row. A checkpoint may follow."""
        state = tf.nest.flatten(self.agent.get_state())
        mpi.check_identical(self.comm, [array for array in state if isinstance(array, np.ndarray)])
        row |= info_means(self._infobuffer, self._info_keys, "info/")
        row |= self.evaluator.evaluate(self.iters_so_far, self.timesteps_so_far)
        if self.limits.seconds:
            self._seconds = self.comm.bcast(self.elapsed)
        self._write(row, footer)

    def _write(self, row: dict[str, Any], footer: str | None) -> None:
        self.unwritten = None
        if self.finished() and self.evaluator.owes_last(row):
            self.unwritten = {"row": row, "footer": footer}
            if self._supervisor:
                self._supervisor.before_last_evaluation()
            row = row | self.evaluator.evaluate_last()
        self.row = row
        if self.comm.rank == 0:
            logger.logkvs(row)
            logger.dumpkvs()
        if footer is not None:
            self.log(footer)
        if self._supervisor:
            self._supervisor.end_iteration(row)

    def as_locals(self) -> dict[str, Any]:
        """What baselines' callbacks found among `learn`'s local variables, with the agent and the latest row."""
        names = ("iters_so_far", "timesteps_so_far", "episodes_so_far", "tstart", "lenbuffer", "rewbuffer")
        return {name: getattr(self, name) for name in (*names, "agent", "row")}

    def get_state(self) -> dict[str, Any]:
        counts = {"iterations": self.iters_so_far, "timesteps": self.timesteps_so_far, "episodes": self.episodes_so_far}
        recent = {"lengths": list(self.lenbuffer), "returns": list(self.rewbuffer), "infos": list(self._infobuffer)}
        return {**counts, **recent, "elapsed": self.elapsed, "unwritten": self.unwritten}

    def set_state(self, state: dict[str, Any]) -> None:
        self.iters_so_far, self.timesteps_so_far = state["iterations"], state["timesteps"]
        self.episodes_so_far, self.tstart = state["episodes"], time.time() - state["elapsed"]
        self.lenbuffer.extend(state["lengths"])
        self.rewbuffer.extend(state["returns"])
        self._infobuffer.extend(state.get("infos", ()))
        self.unwritten = state.get("unwritten")
