"""Observation and action spaces: as JSON, and as the flat vectors that networks use."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from baselines_bnn.envs.types import Space
from baselines_bnn.errors import UsageError
from baselines_bnn.storage import literals
from baselines_bnn.storage.archives import State

_KINDS = ("Box", "Discrete", "MultiDiscrete", "MultiBinary", "Dict", "Tuple")


def describe_space(space: Any) -> State:
    """JSON values that define a space. It goes by class name, so that the spaces of old gym serve too."""
    kind = next((cls.__name__ for cls in type(space).__mro__ if cls.__name__ in _KINDS), None)
    if kind == "Box":
        dtype = np.dtype(getattr(space, "dtype", np.float32))
        low, high = (
            np.ravel(b).astype(float if dtype.kind == "f" else dtype).tolist() for b in (space.low, space.high)
        )
        return {"kind": kind, "shape": list(np.shape(space.low)), "dtype": dtype.name, "low": low, "high": high}
    integers = np.dtype(getattr(space, "dtype", None) or np.int64).name
    if kind == "Discrete":
        return {"kind": kind, "n": int(space.n), "start": int(getattr(space, "start", 0)), "dtype": integers}
    if kind == "MultiDiscrete":
        start = getattr(space, "start", np.zeros_like(space.nvec))
        return {"kind": kind, "nvec": np.asarray(space.nvec).tolist(), "start": start.tolist(), "dtype": integers}
    if kind == "MultiBinary":
        return {"kind": kind, "shape": np.atleast_1d(space.n).tolist(), "flat": np.ndim(space.n) == 0}
    if kind == "Dict":
        return {
            "kind": kind,
            "parts": [[literals.to_json(key), describe_space(part)] for key, part in space.spaces.items()],
        }
    if kind == "Tuple":
        return {"kind": kind, "parts": [describe_space(part) for part in space.spaces]}
    raise UsageError(f"The space {space} is not supported: it must be of fixed size, made of {', '.join(_KINDS)}.")


def build_space(description: State) -> Space:
    kind, dtype = description["kind"], np.dtype(description.get("dtype", np.int64)).type
    if kind == "Box":
        low, high = (np.array(description[key], dtype).reshape(description["shape"]) for key in ("low", "high"))
        return spaces.Box(low, high, dtype=dtype)
    if kind == "Discrete":
        return spaces.Discrete(description["n"], start=description["start"], dtype=dtype)
    if kind == "MultiDiscrete":
        return spaces.MultiDiscrete(description["nvec"], start=description["start"], dtype=dtype)
    if kind == "MultiBinary":
        return spaces.MultiBinary(description["shape"][0] if description.get("flat") else description["shape"])
    if kind == "Dict":
        return spaces.Dict([(literals.from_json(key), build_space(part)) for key, part in description["parts"]])
    return spaces.Tuple([build_space(part) for part in description["parts"]])


def as_gymnasium_space(space: Space) -> Any:
    return build_space(describe_space(space))


def same_but_for(ignored: Sequence[str], first: Space, second: Space) -> bool:
    """Whether two spaces are equal, apart from their dtype and these entries of their descriptions."""

    def bare(description: object) -> object:
        if isinstance(description, dict):
            return {key: bare(value) for key, value in description.items() if key not in ("dtype", "flat", *ignored)}
        return [bare(item) for item in description] if isinstance(description, list) else description

    return bare(describe_space(first)) == bare(describe_space(second))


def require_flat_actions(space: Space) -> None:
    if describe_space(space)["kind"] in ("Dict", "Tuple"):
        raise UsageError(f"Actions must be Box, Discrete, MultiDiscrete or MultiBinary, not {space}.")


def require_bounded_actions(space: Any) -> None:
    if describe_space(space)["kind"] != "Box":
        raise UsageError(f"DDPG needs continuous actions (a Box), not {space}: use PPO or TRPO.")
    if not np.isfinite([space.low, space.high]).all():
        raise UsageError(
            "DDPG needs actions with finite bounds, to which it scales its output: bound them, or use PPO."
        )


def leaves(space: Space, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """The array-valued parts of a space, each with the keys that lead to it."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces):
            yield from leaves(part, (*path, key))
    else:
        yield path, space


def categories(space: spaces.Discrete | spaces.MultiDiscrete) -> tuple[np.ndarray, np.ndarray]:
    """For each entry of a value, the number of choices and the first choice."""
    counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return np.ravel(counts).astype(np.int64), np.ravel(space.start).astype(np.int64)


def image_layout(space: Any) -> tuple[tuple[int, int, int, int], float]:
    """An image's axes as [leading channels, height, width, trailing channels], and its brightest value.

    Height and width are the two longest neighbours, so channels may come first or last, and frames may be stacked.
    """
    shape = np.shape(getattr(space, "high", 0))
    if len(shape) < 2 or not 0 < np.max(space.high) < np.inf:
        raise UsageError(f"A convolutional network needs images, a bounded Box of two axes or more, and not {space}.")
    axis = max(range(len(shape) - 1), key=lambda axis: min(shape[axis : axis + 2]))
    layout = math.prod(shape[:axis]), shape[axis], shape[axis + 1], math.prod(shape[axis + 2 :])
    return layout, float(np.max(space.high))


def is_image(space: Space) -> bool:
    """Bytes from 0 to 255 on at least 8 × 8 pixels, or other numbers from 0 to 1 or 255 on at least 32 × 32."""
    if not (isinstance(space, spaces.Box) and len(space.shape) > 1 and np.all(space.low == 0)):
        return False
    brightest, side = ((255,), 8) if space.dtype == np.uint8 else ((1, 255), 32)
    return space.high.max() in brightest and min(image_layout(space)[0][1:3]) >= side


class ObservationCodec:
    """Observations as flat float64 vectors: parts in the space's order, discrete ones one-hot. Frames stay uint8."""

    def __init__(self, space: Space) -> None:
        self.space = as_gymnasium_space(space)
        self._leaves = list(leaves(self.space))
        self.size = sum(
            int(np.prod(leaf.shape) if isinstance(leaf, spaces.Box | spaces.MultiBinary) else categories(leaf)[0].sum())
            for _, leaf in self._leaves
        )
        if not self.size:
            raise UsageError(f"The observation space {space} holds no number to act on.")
        self._plain = isinstance(self.space, spaces.Box)
        self._frames = is_image(self.space) and self.space.dtype == np.uint8

    def part(self, key: str) -> slice:
        """Where that entry of a Dict lies in the flat vector."""
        start = sum(
            spaces.flatdim(self.space[other])
            for other in itertools.takewhile(lambda other: other != key, self.space.spaces)
        )
        return slice(start, start + spaces.flatdim(self.space[key]))

    def names(self) -> list[str]:
        """Of the flat vector's entries, such as obs['arm'][2], or for one that is one-hot, obs[1] == 3."""
        names = []
        for path, leaf in self._leaves:
            prefix = "obs" + "".join(f"[{key!r}]" for key in path)
            entries = [prefix + (str(list(index)) if index else "") for index in np.ndindex(leaf.shape)]
            if not isinstance(leaf, spaces.Box | spaces.MultiBinary):
                choices = zip(entries, *categories(leaf), strict=True)
                entries = [f"{entry} == {start + i}" for entry, count, start in choices for i in range(count)]
            names += entries
        return names

    def flatten_one(self, observation: object) -> np.ndarray:
        """A new [size] array. This runs at every environment step."""
        if self._plain:
            flat = np.array(observation, np.uint8 if self._frames and _is_bytes(observation) else np.float64)
            if flat.size == self.size:
                return flat if flat.ndim == 1 else flat.ravel()
        flat = self.flatten(observation)
        if flat.size != self.size:
            raise UsageError(f"Expected one observation of {self.space}, got {len(flat)}.")
        return flat.ravel()

    def flatten(self, observations: Any) -> np.ndarray:
        """[size] from one observation, [B, size] from a batch."""
        if (
            self._plain
            and isinstance(observations, np.ndarray)
            and observations.shape == (self.size,) == self.space.shape
        ):
            return observations.astype(np.float64)
        if isinstance(observations, list) and self._leaves[0][0]:
            return np.stack([self.flatten_one(observation) for observation in observations])
        return np.concatenate([self._encode(observations, *leaf) for leaf in self._leaves], axis=-1)

    def flatten_finite(self, observations: object) -> np.ndarray:
        flat = self.flatten(observations)
        if not (math.isfinite(np.vdot(flat, flat)) or np.isfinite(flat).all()):
            raise UsageError("The observation holds NaN or infinity.")
        return flat

    def _encode(self, value: Any, path: tuple[Any, ...], leaf: Any) -> np.ndarray:
        try:
            for key in path:
                value = value[key]
            value = np.asarray(value, np.float64)
        except (LookupError, TypeError, ValueError) as error:
            raise UsageError(f"The observation does not fit the space {self.space} ({error!r}).") from error
        if leaf.shape not in (value.shape, value.shape[1:]):
            raise UsageError(f"Expected an observation of shape {leaf.shape} or a batch of them, got {value.shape}.")
        flat = value.reshape(*value.shape[: value.ndim - len(leaf.shape)], int(np.prod(leaf.shape)))
        if isinstance(leaf, spaces.Box | spaces.MultiBinary):
            return flat
        counts, starts = categories(leaf)
        choices = np.concatenate([start + np.arange(count) for count, start in zip(counts, starts, strict=True)])
        one_hot = np.repeat(flat, counts, axis=-1) == choices
        if np.any(one_hot.sum(axis=-1) != len(counts)):
            raise UsageError(f"The observation {value} is outside the space {leaf}.")
        return one_hot.astype(np.float64)


def _is_bytes(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == np.uint8


def action_decoder(space: Space, clip: bool = True, rows: int | None = None) -> Callable[[np.ndarray], np.ndarray]:
    """A function from flat actions, [n] or [B, n], to new arrays of the space's shape and type."""
    space = as_gymnasium_space(space)
    shape, dtype = space.shape or (), np.dtype(space.dtype)
    if isinstance(space, spaces.Box):
        low, high = space.low.ravel().astype(float), space.high.ravel().astype(float)
        if rows:  # NumPy is quicker where it need not broadcast
            low, high = np.tile(low, (rows, 1)), np.tile(high, (rows, 1))
        if not np.issubdtype(dtype, np.floating):
            return lambda flat: np.clip(np.rint(flat), low, high).astype(dtype).reshape(flat.shape[:-1] + shape)
        if not clip:
            return lambda flat: flat.astype(dtype).reshape(flat.shape[:-1] + shape)
        if len(shape) == 1:
            return lambda flat: np.minimum(np.maximum(flat, low), high).astype(dtype)
        return lambda flat: np.clip(flat, low, high).astype(dtype).reshape(flat.shape[:-1] + shape)
    start = np.ravel(getattr(space, "start", 0)).astype(np.int64)
    return lambda flat: (flat + start).astype(dtype).reshape(flat.shape[:-1] + shape)[()]
