"""Episodes that a user has logged, as a calibration takes them."""

import json
import math
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from baselines_bnn.agents.episodes import Episode
from baselines_bnn.agents.model import Model
from baselines_bnn.envs.spaces import ObservationCodec
from baselines_bnn.errors import UsageError
from baselines_bnn.storage.archives import State, blame_file

LOGGED = "logged episodes"  # in the place of a calibration's task
_KEYS = ("observations", "actions", "rewards", "terminated")


def logged_episodes(
    model: Model, data: Iterable[Mapping[str, Any]], flatten: Callable[[object], np.ndarray]
) -> list[Episode]:
    if isinstance(data, Mapping | str | os.PathLike):
        raise UsageError(f"data must be a list of episodes, each a dict of {', '.join(_KEYS)}.")
    episodes = []
    for number, logged in enumerate(data):
        try:
            episodes.append(_checked(model, logged, flatten))
        except (TypeError, ValueError) as error:
            raise UsageError(f"Episode {number} of the data cannot be used: {error}") from error
    return episodes


def _checked(model: Model, logged: Mapping[str, Any], flatten: Callable[[object], np.ndarray]) -> Episode:
    if missing := [key for key in _KEYS if key not in logged or logged[key] is None]:
        raise UsageError(f"it has no {missing[0]}.")
    rewards, actions, ends = (np.asarray(logged[key], float) for key in ("rewards", "actions", "terminated"))
    obs, steps = np.atleast_2d(flatten(logged["observations"])), rewards.size
    if not steps or rewards.shape not in ((steps,), (steps, 1)) or len(obs) != steps + 1:
        raise UsageError(
            f"{len(obs)} observations need {len(obs) - 1} rewards, at least one, and it has {rewards.shape}."
        )
    shape = (steps, *(model.action_space.shape or ()))
    if actions.shape[:1] != (steps,) or actions.size != math.prod(shape):
        raise UsageError(f"its actions must have the shape {shape}, not {actions.shape}.")
    if not (np.isfinite(rewards).all() and np.isfinite(actions).all()):
        raise UsageError("its rewards or actions hold NaN or infinity.")
    if ends.size not in (1, steps) or ends.ravel()[:-1].any() or ends.ravel()[-1] not in (0, 1):
        raise UsageError("terminated must be true or false, and only the last step can end an episode.")
    ObservationCodec(model.action_space).flatten(
        actions := actions.reshape(shape)
    )  # refuses a choice outside the space
    return Episode(obs[:-1], actions, rewards.ravel(), obs[-1], float(rewards.sum()), not ends.ravel()[-1], True, {})


def read_episodes(path: Path) -> list[State]:
    """A .json file holds a list of episodes. An .npz file holds one, or with `lengths`, several end to end."""
    with blame_file(path):
        if path.suffix.lower() == ".json":
            return json.loads(path.read_bytes())
        if path.suffix.lower() != ".npz":
            raise UsageError(f"A file of episodes must end in .json or .npz, unlike {path}.")
        with np.load(path, allow_pickle=False) as archive:
            arrays = dict(archive)
        if "lengths" not in arrays:
            return [arrays]
        lengths = arrays.pop("lengths")
        rows = {
            "observations": lengths + 1,
            "actions": lengths,
            "rewards": lengths,
            "terminated": np.ones_like(lengths),
        }
        for key, counts in rows.items():
            if len(arrays.get(key, ())) != counts.sum():
                raise UsageError(f"By its lengths, {path} must have {counts.sum()} rows of {key}.")
        columns = (np.split(arrays[key], counts.cumsum()[:-1]) for key, counts in rows.items())
        return [dict(zip(rows, episode, strict=True)) for episode in zip(*columns, strict=True)]
