"""The running statistics of normalising wrappers: Gymnasium's two, their vector forms, and VecNormalize."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from baselines_bnn.envs.layers import Workers, own
from baselines_bnn.envs.types import Env
from baselines_bnn.errors import UsageError

# observations0, returns0 and so on, from the outermost wrapper inwards. docs/formats.md lists each one's entries.
Statistics = dict[str, dict[str, Any]]

_KINDS = {"obs_rms": "observations", "ob_rms": "observations", "return_rms": "returns", "ret_rms": "returns"}
_EPSILON = 1e-8  # the default of all these wrappers
_KEEP_THE_NUMBERS = (
    "FlattenObservation", "ReshapeObservation", "DtypeObservation", "FrameStackObservation", "FrameStack",
    "NormalizeObservation",
)  # fmt: skip


@dataclass
class _Still:
    """Takes the place of a wrapper's running moments while an agent is evaluated."""

    mean: np.ndarray
    var: np.ndarray
    count: float

    def update(self, batch: np.ndarray) -> None:
        """The moments stay as they are."""


class _Slot(NamedTuple):
    """Where one wrapper keeps its moments, in this process or in a worker."""

    get: Callable[[], Any]
    set: Callable[[object], None]
    constants: dict[str, object]


class Normalizers:
    """The normalising wrappers around one copy of a task."""

    def __init__(self, layers: list[Env], workers: Workers | None, copy: int) -> None:
        self._slots: dict[str, _Slot] = {}
        self.in_this_process = workers is None  # so they can be read even after the environment is closed
        for depth, layer in enumerate(layers):
            for name in (name for name in _KINDS if hasattr(own(layer).get(name), "var")):
                constants = {"epsilon": own(layer).get("epsilon", _EPSILON), "clip": own(layer).get("clipob")}
                constants["altered_by"] = _altering(layers[: depth + 1])
                self._add(name, _Slot(partial(getattr, layer, name), partial(setattr, layer, name), constants))
        for name in _KINDS:
            if workers and workers.have(name):
                get = partial(lambda name: workers.get(name)[copy], name)
                self._add(name, _Slot(get, partial(workers.set, name, copy), {"altered_by": _altering(layers)}))

    def _add(self, attribute: str, slot: _Slot) -> None:
        kind = _KINDS[attribute]
        self._slots[f"{kind}{sum(name.startswith(kind) for name in self._slots)}"] = slot

    @property
    def scale_observations(self) -> bool:
        return "observations0" in self._slots

    def read(self) -> Statistics:
        found = {name: slot.get() for name, slot in self._slots.items()}
        return {
            name: {key: np.array(getattr(moments, key)) for key in ("mean", "var", "count")}
            | self._slots[name].constants
            for name, moments in found.items()
        }

    def write(self, statistics: Statistics) -> None:
        for name in self._slots.keys() & statistics.keys():
            moments, saved = self._slots[name].get(), statistics[name]
            moments.mean, moments.var, moments.count = saved["mean"].copy(), saved["var"].copy(), float(saved["count"])
            self._slots[name].set(moments)

    @contextmanager
    def held_at(self, statistics: Statistics) -> Iterator[None]:
        """Within it, the wrappers use an agent's statistics and do not update them."""
        with ExitStack() as restore:
            for name in self._slots.keys() & statistics.keys():
                slot, saved = self._slots[name], statistics[name]
                restore.callback(slot.set, slot.get())
                slot.set(_Still(saved["mean"], saved["var"], saved["count"]))
            yield


def _altering(layers: list[Env]) -> str | None:
    """The name of a wrapper that changes the numbers in the observations that the last of these layers gives."""
    for layer, inner in itertools.pairwise(layers):
        transforms = any(hasattr(type(layer), method) for method in ("observation", "observations"))
        resizes = "envs" not in own(layer) and layer.observation_space.shape != inner.observation_space.shape
        if (transforms or resizes) and type(layer).__name__ not in _KEEP_THE_NUMBERS:
            return type(layer).__name__
    return None


def reward_factor(statistics: Statistics) -> float:
    """The factor by which the wrappers multiply rewards."""
    return float(np.prod([1 / _deviation(one) for name, one in statistics.items() if name.startswith("returns")]))


def observation_steps(statistics: Statistics, size: int) -> list[tuple[np.ndarray, np.ndarray, float]]:
    """The mean, deviation and clip of each wrapper, from the task outwards, for flat observations of that size."""
    found = [one for name, one in sorted(statistics.items(), reverse=True) if name.startswith("observations")]
    if altered_by := next((one["altered_by"] for one in found if one.get("altered_by")), None):
        raise UsageError(
            f"The wrapper {altered_by} changes observations after they are normalised, so the agent cannot take the "
            "task's own: wrap the task as in training, or train with the normalising wrapper last."
        )
    # A stack of frames repeats the statistics.
    return [
        (np.resize(one["mean"], size), np.resize(_deviation(one), size), one.get("clip") or np.inf) for one in found
    ]


def _deviation(moments: dict[str, Any]) -> np.ndarray:
    return np.sqrt(moments["var"] + moments.get("epsilon", _EPSILON))
