"""What surrounds every algorithm's loop: random streams, counters, limits, the log row, and the state to save."""

import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import tensorflow as tf

from baselines_bnn import logger
from baselines_bnn.agents.episodes import info_values
from baselines_bnn.common.misc_util import set_global_seeds
from baselines_bnn.console.messages import notice
from baselines_bnn.envs.description import task_of
from baselines_bnn.envs.layers import require_separate_tasks
from baselines_bnn.envs.names import task_name
from baselines_bnn.envs.runner import Finished, Runner
from baselines_bnn.envs.task_rewards import fixed_reward_scale
from baselines_bnn.errors import StopTraining, UsageError
from baselines_bnn.fields import NOT_NEGATIVE, Flags, check
from baselines_bnn.learners.learner import Learner, Loadable
from baselines_bnn.storage.archives import State
from baselines_bnn.system import mpi
from baselines_bnn.system.global_random import GlobalStreams
from baselines_bnn.system.launcher import launcher_rank
from baselines_bnn.system.mpi import Comm
from baselines_bnn.system.runtime import prepare_training, require_eager
from baselines_bnn.training.evaluation import LAST_EPISODES, Evaluator, Row, info_means, mean_or_nan


def start(comm: Comm | None, seed: int | None) -> Comm:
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

    def get_state(self) -> State:
        return {name: getattr(self, name).bit_generator.state for name in self._NAMES}

    def set_state(self, state: State) -> None:
        for name in self._NAMES:
            getattr(self, name).bit_generator.state = state[name]


class Stateful(Protocol):
    """A piece of a checkpoint."""

    @property
    def get_state(self) -> Callable[[], State]: ...
    @property
    def set_state(self) -> Callable[[State], None]: ...


class StateAccessors(NamedTuple):
    """A piece of a checkpoint that has no object of its own."""

    get_state: Callable[[], State]
    set_state: Callable[[State], None]


Callback = Callable[[dict[str, Any], dict[str, Any]], object]  # it gets the local and global variables of `learn`
Callbacks = Callback | Sequence[Callback] | None


class Limits(NamedTuple):
    """Where training stops; 0 is no limit."""

    timesteps: float = 0
    episodes: float = 0
    iters: float = 0
    seconds: float = 0


class Training:
    """Every rank calls every method at the same point, and all reach the same decisions."""

    def __init__(
        self,
        agent: Learner,
        runner: Runner,
        *,
        limits: Limits,
        evaluator: Evaluator,
        window: int,
        seed: int | None,
        load_path: Loadable | None,
        comm: Comm,
        log_info: Sequence[str] | None = None,
    ) -> None:
        for name, limit in zip(Limits._fields, limits, strict=True):
            check(f"The limit on {name}", limit, NOT_NEGATIVE)
        if sum(limit > 0 for limit in limits) > 1:
            raise UsageError("Give only one limit on training: timesteps, episodes, iterations or seconds.")
        require_separate_tasks(runner.env, evaluator.env)
        self.agent, self.runner, self.limits, self.evaluator, self.comm = agent, runner, limits, evaluator, comm
        self.streams = Streams(seed, comm.rank)
        self._info_keys = [log_info] if isinstance(log_info, str) else list(log_info or ())
        self._unseen_keys = set(self._info_keys)
        evaluator.attach(agent, comm.bcast(self.streams.seed), self._info_keys, runner.bootstrap_time_limits, comm)
        self.iters_so_far = self.timesteps_so_far = self.episodes_so_far = 0
        self.lenbuffer: deque[int] = deque(maxlen=window)
        self.rewbuffer: deque[float] = deque(maxlen=window)
        self._infobuffer: deque[dict[str, float]] = deque(maxlen=window)
        self.row: Row = {}
        self.new_episodes: list[Finished] = []  # this rank's, of the last iteration
        self.unwritten: State | None = None  # the last row as a longer run has it, without the last evaluation
        self._last_evaluation: Row | None = None  # if stop_at_return has already played it
        self._longest_episode = 0
        self._seconds = 0.0
        self.stop_at_return: float | None = None
        self.max_minutes: float | None = None
        self.stopped: str | None = None  # why training ends before its limit
        self.tstart = time.time()
        self._prepare_agent(load_path)
        runner.restart(None if seed is None else self.streams.env_seed)
        agent.note(clips_actions=not runner.old_protocol)
        self.note_environment()

    def _prepare_agent(self, load_path: Loadable | None) -> None:
        agent, task = self.agent, task_of(self.runner.env)
        agent.env_normalizers = [wrapping.normalizers for wrapping in self.runner.wrappings]
        if load_path is not None:
            agent.load(load_path)
            if task.id and agent.env_id and task_name(task.id) != task_name(agent.env_id):
                notice(f"The loaded agent was trained on {agent.env_id}, and this task is {task.id}.")
        agent.task, agent.trusted = task, True
        agent.note(
            gamma=float(self.evaluator.gamma), reward_scale=fixed_reward_scale(self.runner.env), raw_observations=False
        )
        agent.set_state(self.comm.bcast(agent.get_state()))
        masks = agent.value_function.critic.draw_masks(self.streams.masks)
        if agent.value_function.has_fixed_masks:
            masks = self.comm.bcast(masks)
        if not agent.masks_settled:
            agent.value_function.masks, agent.masks_settled = masks, True
        if agent.ob_rms:
            agent.ob_rms.comm = self.comm

    def note_environment(self) -> None:
        """Tell the agent what it must know of the environment to act and be evaluated without it."""
        self.agent.note(env_statistics=self.agent.env_normalizers[0].read(), longest_episode=self._longest_episode)

    def begin(self, shared: Mapping[str, Stateful], own: Mapping[str, Stateful] | None = None) -> None:
        """Name the algorithm's parts of a checkpoint: those equal on all ranks, and each rank's own."""
        agent = self.agent
        self.shared: dict[str, Stateful] = {
            "agent": StateAccessors(agent.get_state, agent.set_state),
            "counters": self,
            "evaluation": self.evaluator,
            **shared,
        }
        self.own: dict[str, Stateful] = {
            "agent": StateAccessors(agent.get_rank_state, agent.set_rank_state),
            **(own or {}),
            "episode": self.runner,
            "streams": self.streams,
            "global_streams": GlobalStreams(),  # last, since replaying the episode may draw from them
        }

    def call(self, callbacks: Callbacks, local_names: Flags, global_names: Flags) -> None:
        """Callbacks get the local variables of `learn`, those that baselines' had, the agent and the latest row."""
        names = (
            "iters_so_far",
            "timesteps_so_far",
            "episodes_so_far",
            "tstart",
            "lenbuffer",
            "rewbuffer",
            "agent",
            "row",
        )
        asked = False
        for callback in [callbacks] if callable(callbacks) else callbacks or ():
            try:
                callback(local_names | {name: getattr(self, name) for name in names} | {"training": self}, global_names)
            except StopTraining:
                asked = True
        if any(self.comm.allgather(asked)) and not self.finished():
            self.stopped, self.new_episodes = "a callback", []
            if self.row and self.evaluator.owes_last(self.row):
                self.write_row(self.row, None)  # again, with the last evaluation

    def finished(self) -> bool:
        return bool(self.stopped) or self.progress() >= 1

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

    def gather_episodes(self, episodes: Sequence[Finished]) -> list[list[Finished]]:
        """Each rank's new episodes, given this one's."""
        self.new_episodes = [episode._replace(info=info_values(episode.info, self._info_keys)) for episode in episodes]
        return self.comm.allgather(self.new_episodes)

    def count(self, steps: int, episodes: Sequence[Finished]) -> tuple[list[int], list[float]]:
        """Count one iteration of `steps` on each rank, and all ranks' episodes. Gives their lengths and returns."""
        lengths, returns = [episode.length for episode in episodes], [episode.total for episode in episodes]
        self.lenbuffer.extend(lengths)
        self.rewbuffer.extend(returns)
        self._infobuffer.extend(episode.info for episode in episodes)
        self._longest_episode = max([self._longest_episode, *lengths])
        if episodes and self._unseen_keys:
            missing = self._unseen_keys.difference(*(episode.info for episode in episodes))
            notice(*(f"log_info: no episode so far has ended with {key!r} in its info." for key in sorted(missing)))
            self._unseen_keys = set()
        self.iters_so_far += 1
        self.timesteps_so_far += steps * self.comm.size
        self.episodes_so_far += len(episodes)
        return lengths, returns

    def end_iteration(self, row: Row, footer: str | None = None) -> None:
        """Check that the ranks agree, evaluate if it is due, and write the row."""
        state = tf.nest.flatten(self.agent.get_state())
        mpi.check_identical(self.comm, [array for array in state if isinstance(array, np.ndarray)])
        self.note_environment()
        row |= info_means(self._infobuffer, self._info_keys, "info/")
        row |= self.evaluator.evaluate(self.iters_so_far, self.timesteps_so_far)
        if self.limits.seconds or self.max_minutes:
            self._seconds = self.comm.bcast(self.elapsed)
        if not self.finished():
            self.stopped = self._reason_to_stop(row)
        self.write_row(row, footer)

    def _reason_to_stop(self, row: Row) -> str | None:
        if self.max_minutes and self._seconds >= 60 * self.max_minutes:
            return "max_minutes"
        if (goal := self.stop_at_return) is None:
            return None
        recent = list(self.rewbuffer)[-LAST_EPISODES:] if self.episodes_so_far >= LAST_EPISODES else []
        reached = mean_or_nan(recent) >= goal or row.get("eval/return", -np.inf) >= goal
        if reached and self.evaluator.has_own_env and self.evaluator.owes_last(row):  # it may have been luck
            last = self.evaluator.evaluate_last()
            reached = last["eval/return"] >= goal
            self._last_evaluation = last if reached else None
        return "stop_at_return" if reached else None

    def write_row(self, row: Row, footer: str | None) -> None:
        self.unwritten = None
        if self.finished() and self.evaluator.owes_last(row):
            self.unwritten = {"row": row, "footer": footer}
            row = row | (self._last_evaluation or self.evaluator.evaluate_last())
        self.row = row
        if self.comm.rank == 0:
            logger.logkvs(row)
            logger.dumpkvs()
        if footer is not None:
            self.log(footer)

    def get_state(self) -> State:
        counts = {"iterations": self.iters_so_far, "timesteps": self.timesteps_so_far, "episodes": self.episodes_so_far}
        recent = {"lengths": list(self.lenbuffer), "returns": list(self.rewbuffer), "infos": list(self._infobuffer)}
        return {
            **counts,
            **recent,
            "elapsed": self.elapsed,
            "unwritten": self.unwritten,
            "longest": self._longest_episode,
        }

    def set_state(self, state: State) -> None:
        self.iters_so_far, self.timesteps_so_far = state["iterations"], state["timesteps"]
        self.episodes_so_far, self.tstart = state["episodes"], time.time() - state["elapsed"]
        self.lenbuffer.extend(state["lengths"])
        self.rewbuffer.extend(state["returns"])
        self._infobuffer.extend(state.get("infos", ()))
        self.unwritten, self._longest_episode = (
            state.get("unwritten"),
            state.get("longest", max(state["lengths"], default=0)),
        )
