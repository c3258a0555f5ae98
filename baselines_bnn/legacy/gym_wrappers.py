"""Old Gym's wrappers. Most are Gymnasium's, behind the old protocol."""

import math
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from gymnasium import wrappers
from gymnasium.spaces import Box

from baselines_bnn import bench
from baselines_bnn.console.messages import notice
from baselines_bnn.envs.protocols import MONITOR_KEY, NewProtocol, cut_short, four_values
from baselines_bnn.envs.types import Env, StepResult
from baselines_bnn.envs.video import Film
from baselines_bnn.errors import NotPortedError, UsageError
from baselines_bnn.legacy.gym_core import ActionWrapper, Wrapper
from baselines_bnn.storage.user_code import Builder
from baselines_bnn.system.launcher import launcher_rank


class TimeLimit(Wrapper):
    only_limits_time = True  # so play.py can make the task again

    def __init__(self, env: Env, max_episode_steps: int | None = None, max_episode_seconds: object = None) -> None:
        if max_episode_seconds:
            raise NotPortedError("max_episode_seconds is not ported: give max_episode_steps.")
        super().__init__(env)
        self._max_episode_steps = max_episode_steps or getattr(self.spec, "max_episode_steps", None)
        self._elapsed_steps = 0
        if self.spec is not None:
            self.spec.max_episode_steps = self._max_episode_steps

    def _reset(self, **keywords: object) -> Any:
        self._elapsed_steps = 0
        return self.env.reset(**keywords)

    def _step(self, action: Any) -> Any:
        self._elapsed_steps += 1
        result = self.env.step(action)
        return cut_short(result) if self._elapsed_steps >= (self._max_episode_steps or math.inf) else result


class ClipAction(ActionWrapper):
    """Unlike Gymnasium's, it keeps the bounds in the space."""

    def action(self, action: Any) -> Any:
        return np.clip(action, self.action_space.low, self.action_space.high)


class _EpisodeFile(bench.Monitor):
    """It leaves `info` as it is, like old Gym's monitor."""

    EXT = "csv"

    def step(self, action: object) -> StepResult:
        self.yield_key("episode")
        *result, info = super().step(action)
        return *result, {key: value for key, value in (info or {}).items() if key != MONITOR_KEY}


class Monitor(Wrapper):
    """It writes openaigym.episodes.N.csv, and films of the episodes that `video_callable` picks."""

    def __init__(
        self,
        env: Env,
        directory: str,
        video_callable: Any = None,
        force: bool = False,
        resume: bool = False,
        **_: object,
    ) -> None:
        self.directory, self.episode_id = Path(directory), 0
        self.directory.mkdir(parents=True, exist_ok=True)
        earlier = len(list(self.directory.glob("openaigym.episodes.*.csv")))
        if earlier and not (force or resume):
            raise UsageError(f"{directory} already has a monitor's files: pass force=True or resume=True.")
        self._prefix = f"{earlier}." if earlier and resume else ""
        super().__init__(env)
        # Its name must not end in monitor.csv, or readers would count these episodes on top of bench.Monitor's.
        self._log = _EpisodeFile(env, self.directory / f"openaigym.episodes.{launcher_rank()}.{self._prefix}csv", True)
        cubes = lambda n: n % 1000 == 0 if n >= 1000 else round(n ** (1 / 3)) ** 3 == n  # noqa: E731
        can_draw = "rgb_array" in self.metadata.get("render.modes", ())
        self._picks = can_draw and (cubes if video_callable is None else video_callable)
        self._film: Film | None = None

    def _reset(self, **keywords: object) -> Any:
        observation = self._log.reset(**keywords)
        self._end_film()
        if self._picks and self._picks(self.episode_id):
            camera = SimpleNamespace(
                metadata=self.metadata, render=lambda: self.env.render("rgb_array"), unwrapped=self
            )
            self._film = Film(self.directory / f"{self._prefix}video{self.episode_id:06d}.mp4", camera)
        self.episode_id += 1
        return observation

    def _step(self, action: Any) -> Any:
        try:
            if self._film:
                self._film.capture()
        except UsageError as error:
            self._film = self._picks = None
            notice(f"The monitor records no video. {error}")
        return self._log.step(action)

    def _close(self) -> None:
        self._end_film()
        self._log.close()

    def __getattr__(self, name: str) -> Any:
        return (
            getattr(self._log, name) if name.startswith(("get_episode_", "get_total_")) else super().__getattr__(name)
        )

    def _end_film(self) -> None:
        if self._film:
            self._film.close()
        self._film = None


def _bridged(name: str, build: Builder) -> type:
    class Bridged(Wrapper):
        def __init__(self, env: Env, *args: object, **keywords: object) -> None:
            super().__init__(env)
            self.bridged = build(NewProtocol(env), *args, **keywords)
            self.observation_space, self.action_space = self.bridged.observation_space, self.bridged.action_space

        def __getattr__(self, name: str) -> Any:
            own = getattr(vars(self).get("bridged"), "__dict__", {})
            return own[name] if name in own and not name.startswith("_") else super().__getattr__(name)

        def _reset(self, **keywords: object) -> Any:
            return self.bridged.reset(**keywords)[0]

        def _step(self, action: Any) -> Any:
            return four_values(self.bridged.step(action))

    Bridged.__name__ = Bridged.__qualname__ = name
    return Bridged


def _in_order(env: Any, dict_keys: list[str]) -> Any:
    """The parts in the order of the keys, which need not be the space's."""
    size = sum(np.size(env.observation_space[key].low) for key in dict_keys)
    space = Box(-np.inf, np.inf, (size,), np.float32)
    return wrappers.TransformObservation(env, lambda ob: np.concatenate([np.ravel(ob[k]) for k in dict_keys]), space)


def _statistics(env: Any, deque_size: int = 100) -> Any:
    return wrappers.RecordEpisodeStatistics(env, deque_size)


_BUILDERS: dict[str, Builder] = {
    "FlattenObservation": wrappers.FlattenObservation,
    "FlattenDictWrapper": _in_order,
    "FilterObservation": lambda env, filter_keys=None: wrappers.FilterObservation(
        env, list(filter_keys or env.observation_space)
    ),
    "FrameStack": lambda env, num_stack, lz4_compress=False: wrappers.FrameStackObservation(env, num_stack),
    "GrayScaleObservation": wrappers.GrayscaleObservation,
    "NormalizeObservation": wrappers.NormalizeObservation,
    "NormalizeReward": wrappers.NormalizeReward,
    "RecordEpisodeStatistics": _statistics,
    "RescaleAction": lambda env, a, b: wrappers.RescaleAction(env, np.float32(a), np.float32(b)),
    "TransformObservation": lambda env, f: wrappers.TransformObservation(env, f, None),
    "TransformReward": lambda env, f: wrappers.TransformReward(env, f),
}
WRAPPERS: dict[str, type] = {cls.__name__: cls for cls in (TimeLimit, ClipAction, Monitor)}
WRAPPERS |= {name: _bridged(name, build) for name, build in _BUILDERS.items()}
