"""Rendering: choosing a way to draw, and writing frames to a GIF or a video."""

import ctypes.util
import os
import sys
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from baselines_bnn.envs.protocols import EitherWrapper
from baselines_bnn.errors import UsageError

_GIF_FPS = 25  # browsers slow down a GIF whose frames are much shorter than this


def prepare_rendering(window: bool) -> None:
    """Call this before the first MuJoCo task is made: MuJoCo picks its OpenGL library when it is imported."""
    if sys.platform != "linux" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"):
        return
    if window:
        raise UsageError("There is no display to open a window on: record a file instead (play.py --video FILE).")
    if "MUJOCO_GL" not in os.environ and ctypes.util.find_library("OSMesa"):
        os.environ["MUJOCO_GL"] = "osmesa"


def render(env: Any) -> Any:
    try:
        return env.render()
    except gymnasium.error.DependencyNotInstalled as error:
        raise UsageError(f"This task cannot be drawn: {error}") from error
    except Exception as error:  # each OpenGL library fails in its own way
        if "mujoco" not in type(env.unwrapped).__module__:
            raise
        raise UsageError(
            f"MuJoCo could not draw ({error}): without a display it needs the system package libosmesa6 "
            "(Fedora: mesa-libOSMesa), or MUJOCO_GL=egl on a machine with a GPU driver."
        ) from error


class Film:
    """Frames of one environment, at the speed of its simulation."""

    def __init__(self, path: Path, env: Any) -> None:
        if path.suffix.lower() not in (".gif", ".mp4"):
            raise UsageError(f"A recording must end in .gif or .mp4, unlike {path}.")
        self._path, self._env, self._steps = path, env, 0
        fps = env.metadata.get("render_fps") or 30
        self._stride = max(round(fps / _GIF_FPS), 1) if path.suffix.lower() == ".gif" else 1
        self._fps = fps / self._stride
        self._writer: Any = None

    def capture(self) -> None:
        import imageio.v2 as imageio

        if self._steps % self._stride == 0:
            frame = np.asarray(render(self._env))
            if frame.ndim != 3:
                raise UsageError('The environment drew no picture: it must be made with render_mode="rgb_array".')
            if self._writer is None:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                gif = {"duration": 1000 / self._fps, "loop": 0}
                options: dict[str, Any] = (
                    gif if self._path.suffix.lower() == ".gif" else {"fps": self._fps, "macro_block_size": 2}
                )
                self._writer = imageio.get_writer(self._path, **options)
            self._writer.append_data(frame)
        self._steps += 1

    def close(self) -> None:
        if self._writer:
            self._writer.close()


class PeriodicRecorder(EitherWrapper):
    """Films `length` steps out of every `interval`."""

    def __init__(self, env: Any, folder: Path, interval: int, length: int) -> None:
        super().__init__(env)
        self._folder, self._interval, self._length = folder, interval, min(length, interval)
        self._steps = 0
        self._film: Film | None = None

    def step(self, action: Any) -> Any:
        if self._steps % self._interval == 0:
            self._film = Film(self._folder / f"step{self._steps:09d}.mp4", self.env)
        if self._film:
            self._film.capture()
            if self._steps % self._interval == self._length - 1:
                self._film.close()
                self._film = None
        self._steps += 1
        return self.env.step(action)

    def close(self) -> None:
        if self._film:
            self._film.close()
        super().close()


def load_osmesa() -> None:
    """Call this before TensorFlow is imported: OSMesa's LLVM crashes if it is loaded after TensorFlow's."""
    prepare_rendering(window=False)
    if os.environ.get("MUJOCO_GL") == "osmesa" and (library := ctypes.util.find_library("OSMesa")):
        ctypes.CDLL(library, ctypes.RTLD_GLOBAL)
