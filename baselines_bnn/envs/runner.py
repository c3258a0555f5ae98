"""Stepping one copy of a task or many: flat, checked observations, episode totals, and a state that can be saved."""

import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from baselines_bnn.envs.copies import RESTARTED, TaskCopies, Vector, adapt
from baselines_bnn.envs.protocols import MONITOR_KEY, as_in_old_numpy
from baselines_bnn.envs.spaces import ObservationCodec, action_decoder
from baselines_bnn.envs.types import Env, Info, StepResult
from baselines_bnn.errors import DivergenceError
from baselines_bnn.storage.archives import State

MAX_REPLAYED_STEPS = 10_000
_LONGEST_TRAIL = 1000
_LARGEST = 1e35  # beyond this, float32 soon overflows


class Finished(NamedTuple):
    """An episode that has ended."""

    length: int
    total: float
    info: Info  # of its last step
    time: float


class Steps(NamedTuple):
    """What `collect` gives. The leading axes are [steps, copies]."""

    obs: np.ndarray
    actions: np.ndarray
    following: np.ndarray  # at an ending, the episode's true last observation
    rewards: np.ndarray
    terminal: np.ndarray  # nothing follows
    ended: np.ndarray
    taken: np.ndarray  # False where a copy stood still, or only restarted


class Step(NamedTuple):
    """One step of a trail. The action is the one that the task got."""

    ob: np.ndarray
    action: np.ndarray
    reward: float
    following: np.ndarray
    terminal: bool
    info: Info


@dataclass(slots=True)
class Running:
    """One copy's episode in progress. Its `start` and its `actions` are enough to replay it."""

    ob: np.ndarray
    start: State
    actions: list[np.ndarray] = field(default_factory=list)
    length: int = 0
    total: float = 0.0  # of the task's own rewards
    task_reward: float = 0.0  # of the last step
    info: Info = field(default_factory=dict)
    trail: list[Step] = field(default_factory=list)


class Runner:
    """`env` is one environment of either protocol, TaskCopies, or a vector."""

    episodes: list[Running]

    def __init__(self, env: Env, bootstrap_time_limits: bool = True) -> None:
        self.env, self._tasks, self.bootstrap_time_limits = env, adapt(env), bootstrap_time_limits
        self.copies, self.wrappings = self._tasks.num_envs, self._tasks.wrappings
        self.observation_space, self.action_space = self._tasks.observation_space, self._tasks.action_space
        self._codec = ObservationCodec(self.observation_space)
        self._replays = isinstance(self._tasks, TaskCopies)
        self._finished: list[Finished] = []
        self.trails: list[list[Step]] | None = None  # see `keep_trails`
        self._seed = self._steps = 0
        self.replayed = True  # False once a checkpoint's episodes could not be continued

    def keep_trails(self) -> None:
        """From now on, each episode's steps are added to `trails` at its end, and a long one's in pieces."""
        self.trails = []
        if isinstance(self._tasks, Vector):
            self._tasks.every_info = True

    def restart(self, seed: int | None = None) -> None:
        """Start an episode in every copy. Copy i gets seed + i."""
        self._seed = self._seed if seed is None else seed
        starts = [self._start(copy, None if seed is None else seed + copy) for copy in range(self.copies)]
        self.episodes = list(map(self._begin, self._tasks.reset(seed), starts))
        # As in baselines, an old task gets unclipped actions, which its own wrappers may rescale.
        self.old_protocol = self._tasks.old_protocol
        decode = action_decoder(self.action_space, clip=not self.old_protocol, rows=self.copies)
        self._decode = (lambda flat: as_in_old_numpy(decode(flat))) if self.old_protocol else decode

    def collect(
        self,
        count: int,
        act: Callable[[np.ndarray], np.ndarray],
        to_task: Callable[[np.ndarray], np.ndarray] | None = None,
        on_ending: Callable[[int], object] | None = None,
    ) -> Steps:
        """Take exactly `count` steps over all copies, and start a new episode wherever one ends.

        act: flat observations [copies, n] to flat actions. to_task: those to the task's units.
        on_ending: is told the number of a copy whose episode has ended.
        """
        observations, actions, outcomes = [], [], []
        while count:
            observations.append(self.observations())
            actions.append(act(observations[-1]))
            for copy, outcome in enumerate(self.advance(to_task(actions[-1]) if to_task else actions[-1], count)):
                following, reward, terminal, ended, taken = outcome
                outcomes.append((following, reward, terminal, ended, taken and count > 0))
                count -= taken and count > 0
                if ended:
                    self._next_episode(copy)
                    if on_ending:
                        on_ending(copy)
        columns = (np.array(column) for column in zip(*outcomes, strict=True))
        by_copy = (column.reshape(len(actions), self.copies, *column.shape[1:]) for column in columns)
        return Steps(np.array(observations), np.array(actions), *by_copy)

    def observations(self) -> np.ndarray:
        """[copies, n]. A view of one row is much quicker than a new array."""
        return self.episodes[0].ob[None] if self.copies == 1 else np.array([episode.ob for episode in self.episodes])

    def advance(self, flat_actions: np.ndarray, most: int) -> list[StepResult]:
        """Step the copies once: the first `most` of them, or all those of a vector.

        For each copy, this gives the last five columns of `Steps`.
        """
        actions, tasks = self._decode(flat_actions), self._tasks
        self._steps += self.copies
        if not isinstance(tasks, TaskCopies):
            return list(map(self._record, self.episodes, tasks.step(actions), flat_actions))
        return [
            self._step_copy(tasks, copy, episode, actions[copy])
            if copy < most
            else (episode.ob, 0.0, False, False, False)
            for copy, episode in enumerate(self.episodes)
        ]

    def _step_copy(self, tasks: TaskCopies, copy: int, episode: Running, action: np.ndarray) -> StepResult:
        if episode.length < MAX_REPLAYED_STEPS:
            episode.actions.append(action.copy())  # a task may change its action
        return self._record(episode, tasks.step(copy, action), action)

    def take_finished(self) -> list[Finished]:
        """The episodes that ended since the last call."""
        finished, self._finished = self._finished, []
        return finished

    def finish(self, episode: Running) -> Finished:
        """The total is a monitor's if there is one, since wrappers outside it may have changed the rewards."""
        monitored = episode.info.get(MONITOR_KEY, episode.info.get("episode"))
        known = self._tasks.monitors_are_right and isinstance(monitored, dict) and "r" in monitored
        total = np.asarray(monitored["r"], float).item() if monitored and known else episode.total
        return Finished(episode.length, total, dict(episode.info), time.time())

    def render(self) -> None:
        drawn = self._tasks.envs[0] if isinstance(self._tasks, TaskCopies) else self.env
        drawn.render()  # type: ignore[attr-defined]

    def _record(self, episode: Running, result: StepResult, action: np.ndarray) -> StepResult:
        ob, reward, terminated, truncated, episode.info, task_reward = result
        taken = episode.info is not RESTARTED
        episode.length += taken
        before, episode.ob = episode.ob, self._codec.flatten_one(ob)
        if not episode.ob.dot(episode.ob) < _LARGEST * _LARGEST:
            raise _not_finite("an observation", episode.ob, episode.length, action)
        if not isinstance(reward, float) or not isinstance(task_reward, float):
            reward, task_reward = float(np.asarray(reward).item()), float(np.asarray(task_reward).item())
        if not abs(reward) < _LARGEST:
            raise _not_finite("a reward", reward, episode.length, action)
        episode.task_reward = task_reward
        episode.total += task_reward * taken
        ended = bool(terminated or truncated)
        terminal = ended and (bool(terminated) or not self.bootstrap_time_limits)
        if self.trails is not None and taken:
            episode.trail.append(Step(before, np.array(action), reward, episode.ob, terminal, dict(episode.info)))
            if ended or len(episode.trail) == _LONGEST_TRAIL:
                self.trails.append(episode.trail)
                episode.trail = []
        return episode.ob, reward, terminal, ended, taken

    def _start(self, copy: int, seed: int | None) -> State:
        return self.wrappings[copy].get_state() | {"seed": seed} if self._replays else {}

    def _begin(self, observation: object, start: State) -> Running:
        ob = self._codec.flatten_one(observation)
        if not ob.dot(ob) < _LARGEST * _LARGEST:
            raise _not_finite("an observation", ob, 0, 0)
        return Running(ob, start)

    def _next_episode(self, copy: int) -> None:
        self._finished.append(self.finish(self.episodes[copy]))
        start = self._start(copy, None)
        self.episodes[copy] = self._begin(self._tasks.next_episode(copy, self._finished[-1].info), start)

    def get_state(self) -> State:
        copies = [wrapping.get_state() for wrapping in self.wrappings]
        for state, episode in zip(copies, self.episodes if self._replays else (), strict=False):
            state |= {"start": episode.start, "actions": np.array(episode.actions), "ob": episode.ob}
            state |= {"length": episode.length, "return": episode.total}
        return {"steps": self._steps, "copies": copies}

    def set_state(self, state: State) -> None:
        """Get back into the saved episodes by repeating their resets and actions. Where that fails, start new ones."""
        copies, self._steps = state.get("copies", [state]), state.get("steps", 1)  # format 2 has one copy unlisted
        if isinstance(self._tasks, TaskCopies):
            replayed = [self._replay(self._tasks, *saved) for saved in enumerate(copies)]
            self.replayed = all(replayed)
            self.trails = None if self.trails is None else []  # those that the replay gave were taken before
            return
        for wrapping, saved in zip(self.wrappings, itertools.cycle(copies)):
            wrapping.set_state(saved)
        self.replayed = not self._steps
        self.restart(self._seed + self._steps)  # seeds that were not used before

    def _replay(self, tasks: TaskCopies, copy: int, saved: State) -> bool:
        wrapping, start = self.wrappings[copy], saved["start"]
        wrapping.set_state(start)
        episode, ended = self._begin(wrapping.restart(start["seed"]), start), False
        for action in saved["actions"] if saved["length"] <= MAX_REPLAYED_STEPS else ():
            if ended := self._step_copy(tasks, copy, episode, as_in_old_numpy(action) if self.old_protocol else action)[
                3
            ]:
                break
        # Up to format 2, the saved return was the sum of the rescaled rewards.
        same_return = episode.total == saved["return"] or bool(saved.get("returns"))
        same = not ended and episode.length == saved["length"] and same_return
        same = same and np.array_equal(episode.ob, saved["ob"])
        wrapping.set_state(saved)
        start = self._start(copy, None)
        self.episodes[copy] = episode if same else self._begin(wrapping.restart(None), start)
        return same


def _not_finite(what: str, values: ArrayLike, step: int, action: ArrayLike) -> DivergenceError:
    if not np.isfinite(action).all():
        return DivergenceError(
            "Training diverged: the policy's action is no longer finite. Try a smaller learning rate."
        )
    culprit = next((value for value in np.ravel(values) if not abs(value) < _LARGEST), np.max(np.abs(values)))
    return DivergenceError(f"The environment returned {what} of {culprit} at step {step} of an episode.")
