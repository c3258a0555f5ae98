"""A MuJoCo task whose physics or sensors change during an episode."""

from typing import Any, NamedTuple

import gymnasium
import mujoco
import numpy as np


class Change(NamedTuple):
    mass: float = 1
    friction: float = 1
    gravity: float = 1
    motors: float = 1
    noise: float = 0  # in deviations of each observation


CHANGES = {
    "mass × 1.5": Change(mass=1.5),
    "mass × 1.1": Change(mass=1.1),
    "friction × 0.5": Change(friction=0.5),
    "gravity × 0.7": Change(gravity=0.7),
    "motors × 0.8": Change(motors=0.8),
    "sensor noise, 0.05 SD": Change(noise=0.05),
}


class Changing(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Each episode is ordinary for `onset` steps, and changed from then on."""

    def __init__(self, env: Any, change: Change, onset: int, deviations: np.ndarray, rng: np.random.Generator) -> None:
        super().__init__(env)
        self._change, self._onset, self._noise, self._rng = change, onset, change.noise * deviations, rng
        self._model = model = env.unwrapped.model
        arrays = model.body_mass, model.body_inertia, model.geom_friction, model.opt.gravity, model.actuator_gear
        self._arrays = [(array, array.copy()) for array in arrays]
        self._scratch = mujoco.MjData(model)  # mj_setConst overwrites the state that it is given

    def reset(self, **keywords: Any) -> Any:
        self._steps = 0
        self._apply(Change() if self._onset else self._change)
        ob, info = self.env.reset(**keywords)
        return ob if self._onset else self._rng.normal(ob, self._noise), info

    def step(self, action: Any) -> Any:
        if self._steps == self._onset > 0:
            self._apply(self._change)
        self._steps += 1
        ob, *rest = self.env.step(action)
        return self._rng.normal(ob, self._noise) if self._steps > self._onset else ob, *rest

    def _apply(self, change: Change) -> None:
        factors = change.mass, change.mass, change.friction, change.gravity, change.motors
        for (array, ordinary), factor in zip(self._arrays, factors, strict=True):
            array[:] = ordinary * factor
        mujoco.mj_setConst(self._model, self._scratch)
