"""From a task's name, as a user types it, to a Gymnasium environment."""

import ctypes
import difflib
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.envs.registration import get_env_id, parse_env_id

from baselines_bnn.envs.names import OBJECT, task_name
from baselines_bnn.envs.protocols import bridge
from baselines_bnn.errors import UsageError
from baselines_bnn.storage.user_code import import_module

__all__ = ["make_task", "resolve_task", "task_name"]


def resolve_task(name: str) -> tuple[str, str | None]:
    """The registered id that `name` means, with any `module:` prefix kept, and a notice if it was a retired one."""
    if OBJECT in name:
        raise UsageError(f"The task {name} was handed to train as Python code, so it cannot be made from its name.")
    module, colon, bare = name.strip().rpartition(":")
    if module:
        import_module(module, f"the task {name!r}")
    try:
        namespace, base, version = parse_env_id(bare.replace("-V", "-v"))
    except gymnasium.error.Error:
        raise UsageError(f"{name!r} is not a task name, such as Walker2d or module:MyTask-v0.") from None
    wanted = get_env_id(namespace, base, None)
    families: dict[str, list[Any]] = {}
    for spec in gymnasium.registry.values():
        families.setdefault(get_env_id(spec.namespace, spec.name, None), []).append(spec)
    spellings = {family.lower(): family for family in families}
    if wanted.lower() not in spellings:
        close = difflib.get_close_matches(wanted.lower(), spellings, 1)
        guess = f"; did you mean {spellings[close[0]]}?" if close else "."
        advice = "" if module else f" If another package registers it, write module:Id, such as my_package:{bare}."
        raise UsageError(f"There is no task {name!r}{guess}{advice}")
    specs = families.get(wanted) or families[spellings[wanted.lower()]]
    latest = max(specs, key=lambda spec: spec.version or 0)
    # Gymnasium still lists MuJoCo's -v2 and -v3, with a function that only raises in place of the class.
    moved = "mujoco" in str(latest.entry_point)
    for spec in specs:
        if spec.version == version and not (moved and callable(spec.entry_point)):
            return module + colon + spec.id, None
    if version is not None and version > (latest.version or 0):
        raise UsageError(f"There is no task {name!r}; its latest version is {latest.id}.")
    return module + colon + latest.id, None if version is None else f"{bare} is retired; running {latest.id}."


def make_task(name: str, **kwargs: Any) -> gymnasium.Env[Any, Any]:
    """The environment, without Gymnasium's checking wrappers: training checks every step itself."""
    return make_with(name, kwargs)


def make_with(name: str, kwargs: dict[str, Any]) -> gymnasium.Env[Any, Any]:
    env_id, notice = resolve_task(name)
    if notice:
        print(notice, file=sys.stderr)
    spec = replace(gymnasium.spec(env_id.rpartition(":")[2]), order_enforce=False, disable_env_checker=True)
    is_mujoco = "gymnasium.envs.mujoco" in str(spec.entry_point)
    try:
        with _quiet_mujoco() if is_mujoco else nullcontext():
            env = bridge(gymnasium.make(spec, **deepcopy(kwargs)))
    except (gymnasium.error.DependencyNotInstalled, ImportError) as error:
        raise UsageError(f"{env_id} cannot be made: {error}") from error
    if is_mujoco and not any("camera" in keyword for keyword in kwargs):
        _follow_the_body(env.unwrapped)
    return env


def _follow_the_body(task: Any) -> None:
    """Gymnasium's default camera stands still, so a body that has learned to run is soon out of the picture."""
    import mujoco

    camera = mujoco.mj_name2id(task.model, mujoco.mjtObj.mjOBJ_CAMERA, "track")
    if camera >= 0:
        renderer = task.mujoco_renderer
        following = {"type": mujoco.mjtCamera.mjCAMERA_TRACKING, "trackbodyid": task.model.cam_bodyid[camera]}
        renderer.default_cam_config = {**(renderer.default_cam_config or {}), **following}
        renderer.camera_id = None  # any id would set the camera's type again at each frame


@contextmanager
def _quiet_mujoco() -> Iterator[None]:
    """Gymnasium's own model files draw deprecation warnings, on every rank and into a MUJOCO_LOG.TXT."""
    import mujoco

    previous = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(lambda message: None)
    try:
        yield
    finally:
        mujoco.set_mju_user_warning(previous)
    if mujoco.get_mjcb_time() is None:  # otherwise the user has set a clock of their own
        _stop_profiler(Path(mujoco.__file__).parent)


def _stop_profiler(package: Path) -> None:
    """MuJoCo's Python bindings time every stage of a step, which costs up to a fifth of it, and cannot stop that.

    Its C interface can: the profiler is off while the global `mjcb_time` is null.
    """
    for library in package.glob("libmujoco.*"):
        ctypes.c_void_p.in_dll(ctypes.CDLL(str(library)), "mjcb_time").value = None
