"""The modules of `gym`."""

import hashlib
import logging
import os
from functools import partial, wraps
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from baselines_bnn.errors import NotPortedError
from baselines_bnn.fields import Flags
from baselines_bnn.legacy import gym_core, gym_registry, gym_wrappers
from baselines_bnn.legacy.stand_ins import Missing, StandIn

_CORE = ("Env", "GoalEnv", "Wrapper", "ObservationWrapper", "RewardWrapper", "ActionWrapper")
_FAMILIES = ("classic_control", "toy_text", "box2d", "mujoco")
_SUBMODULES = {
    "gym": "core envs spaces wrappers utils error logger version",
    "gym.envs": " ".join([*_FAMILIES, "registration"]),
    "gym.spaces": "prng",
    "gym.utils": "seeding",
    "gym.wrappers": "time_limit monitor",
}
MUJOCO_PY = "Tasks written for mujoco_py are not ported: derive yours from gymnasium.envs.mujoco.MujocoEnv."


def module(name: str) -> StandIn:
    """What old Gym had and this has not is refused at its use."""
    parts = name.split(".")[1:]
    if parts[:1] == ["envs"] and parts[1:2] and parts[1] in _FAMILIES:
        return StandIn(name, {}, otherwise=partial(_task_class, name))
    own, real = _contents(parts)
    return StandIn(name, own, real, partial(_lacking, name))


def _contents(parts: list[str]) -> tuple[Flags, Any]:
    core = {name: getattr(gym_core, name) for name in _CORE}
    registry = SimpleNamespace(all=gymnasium.registry.values, env_specs=gymnasium.registry)
    registration = {name: getattr(gym_registry, name) for name in ("make", "register", "spec")}
    vars(registry).update(registration)
    match parts:
        case []:
            own = {"Space": spaces.Space, "__version__": "0.15.4", "undo_logger_setup": lambda: None}
            return core | registration | own, None
        case ["core"]:
            return core, None
        case ["envs"] | ["envs", "registration"]:
            return registration | {"registry": registry, "EnvSpec": EnvSpec}, None
        case ["spaces", "prng"]:
            return {"seed": _seed_all_spaces}, None
        case ["spaces", *_]:
            return {}, spaces
        case ["wrappers", *_]:
            return gym_wrappers.WRAPPERS, None
        case ["utils", "seeding"]:
            return {"np_random": np_random, "hash_seed": hash_seed, "create_seed": create_seed}, None
        case ["utils", *_]:
            return {"EzPickle": gymnasium.utils.EzPickle, "colorize": gymnasium.utils.colorize}, None
        case ["error"]:
            return {}, gymnasium.error
        case ["logger"]:
            log, levels = logging.getLogger("gym"), {"DEBUG": 10, "INFO": 20, "WARN": 30, "ERROR": 40, "DISABLED": 50}
            return levels | {"set_level": log.setLevel, "warn": log.warning}, log
        case ["version"]:
            return {"VERSION": "0.15.4"}, None
    return {}, None


def _lacking(module_name: str, name: str) -> Any:
    full = f"{module_name}.{name}"
    if name in _SUBMODULES.get(module_name, "").split():
        return import_module(full)
    return Missing(f"{full} is not ported: look for its successor in Gymnasium, which this script can import too.")


def _task_class(module_name: str, name: str) -> Any:
    if name in ("MujocoEnv", "mujoco_env", "rendering"):
        return Missing(MUJOCO_PY if name != "rendering" else "Old Gym's viewer is not ported: draw with pygame.")
    if not name[0].isupper():
        return import_module(f"{module_name}.{name}")
    family = f"gymnasium.envs.{module_name.split('.')[2]}"
    entry_points = [str(spec.entry_point) for spec in gymnasium.registry.values()]
    found = [entry for entry in entry_points if entry.startswith(family) and entry.endswith(f":{name}")]
    if not found:
        return Missing(f"{module_name}.{name} is not ported: Gymnasium has no task of that class.")
    try:
        return gym_core.old_class(getattr(import_module(found[-1].partition(":")[0]), name))
    except gymnasium.error.DependencyNotInstalled as error:
        return Missing(f"{name} cannot be made: {error}")


def create_seed(a: int | None = None, max_bytes: int = 8) -> int:
    return int.from_bytes(os.urandom(max_bytes), "little") if a is None else int(a) % 256**max_bytes


def hash_seed(seed: int | None = None, max_bytes: int = 8) -> int:
    text = str(create_seed(max_bytes=max_bytes) if seed is None else seed)
    return int.from_bytes(hashlib.sha512(text.encode()).digest()[:max_bytes], "little")


def np_random(seed: int | None = None) -> tuple[np.random.RandomState, int]:
    """The stream that old Gym gave for this seed."""
    high, low = divmod(hash_seed(seed := create_seed(seed)), 2**32)
    return np.random.RandomState([low, high] if high else [low]), seed


def _seed_all_spaces(seed: int | None = None) -> None:
    """Until 2019 all spaces drew from one generator."""
    shared = gym_core.OldGenerator(np.random.PCG64(seed))
    spaces.Space.np_random = property(lambda space: shared)  # type: ignore[assignment, method-assign]


def loosen_gymnasium() -> None:
    """Its classes serve as old Gym's, so that `isinstance` holds for stock tasks too. They take the old forms."""
    box, multi_discrete = spaces.Box.__init__, spaces.MultiDiscrete.__init__
    discrete, of_parts, generator = spaces.Discrete.__init__, spaces.Dict.__init__, vars(spaces.Space)["np_random"]

    @wraps(discrete)
    def make_discrete(self: Any, *args: Any, **more: Any) -> None:
        discrete(self, *args, **more)
        self.n = int(self.n)

    @wraps(of_parts)
    def make_dict(self: Any, *args: Any, **parts: Any) -> None:
        of_parts(self, *args, **dict(sorted(parts.items())))

    @wraps(box)
    def make_box(
        self: Any, low: Any = None, high: Any = None, shape: Any = None, dtype: Any = None, **more: Any
    ) -> None:
        dtype = np.float32 if dtype is None else dtype
        rounds = np.issubdtype(dtype, np.floating)
        low, high = (
            np.asarray(b, dtype if rounds else None) if np.ndim(b) else np.asarray(b).item() for b in (low, high)
        )
        box(self, low, high, (shape,) if isinstance(shape, int | np.integer) else shape, dtype, **more)

    def box_contains(self: Any, x: Any) -> bool:
        return np.shape(x) == self.shape and bool(
            np.all(np.clip(np.asarray(x, self.dtype), self.low, self.high) == np.asarray(x, self.dtype))
        )

    @wraps(multi_discrete)
    def make_multi_discrete(self: Any, nvec: Any, *args: Any, **more: Any) -> None:
        if np.ndim(nvec) == 2 and np.shape(nvec)[1] == 2 and not (args or more):  # 2017's pairs of least and greatest
            least, greatest = np.transpose(nvec)
            if least.min() > 0:
                raise NotPortedError("MultiDiscrete's pairs are ambiguous here: give its counts, and start=.")
            nvec, more = greatest - least + 1, {"start": least}
        multi_discrete(self, nvec, *args, **more)

    for cls, name, value in (
        (
            spaces.Space,
            "np_random",
            property(lambda space: gym_core.OldGenerator(generator.fget(space).bit_generator), _set_generator),
        ),
        (spaces.Discrete, "__init__", make_discrete),
        (spaces.Dict, "__init__", make_dict),
        (spaces.Box, "__init__", make_box),
        (spaces.Box, "contains", box_contains),
        (spaces.MultiDiscrete, "__init__", make_multi_discrete),
        (EnvSpec, "timestep_limit", property(lambda spec: spec.max_episode_steps, _set_limit)),
        (EnvSpec, "tags", property(lambda spec: {gym_registry.LIMIT_TAG: spec.max_episode_steps})),
        (EnvSpec, "_entry_point", property(lambda spec: getattr(spec.entry_point, "entry_point", spec.entry_point))),
        (EnvSpec, "make", lambda spec, **keywords: gym_registry.make(spec.id, **keywords)),
    ):
        setattr(cls, name, value)


def _set_generator(space: object, generator: np.random.RandomState | np.random.Generator) -> None:
    vars(space)["_np_random"] = np.random.default_rng(generator)


def _set_limit(spec: EnvSpec, limit: int) -> None:
    spec.max_episode_steps = limit
