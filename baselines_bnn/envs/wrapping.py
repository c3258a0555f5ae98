"""What lies inside an environment as users hand it over: wrappers, copies, random generators and statistics."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium
import numpy as np

from baselines_bnn.envs.protocols import EitherWrapper, bridge, observation_of, reset
from baselines_bnn.envs.spaces import leaves
from baselines_bnn.errors import UsageError

Statistics = dict[str, dict[str, np.ndarray]]


def chains(env: Any) -> list[list[Any]]:
    """For each copy of the task in this process, everything from `env` down to it."""
    own = getattr(env, "__dict__", {})
    is_task = isinstance(env, gymnasium.Env) and not isinstance(env, gymnasium.Wrapper)
    inner = [] if is_task else own.get("envs") or [own[name] for name in ("env", "venv") if name in own]
    return [[env, *chain] for one in inner if hasattr(one, "step") for chain in chains(one)] or [[env]]


def require_separate_tasks(env: Any, eval_env: Any) -> None:
    tasks = [id(chain[-1]) for chain in chains(env)]
    if len(set(tasks)) < len(tasks):
        raise UsageError("Several copies are one and the same environment: make a new one for each.")
    if eval_env is not None and any(id(chain[-1]) in tasks for chain in chains(eval_env)):
        raise UsageError(
            "eval_env shares its task with env, so evaluating would spoil training's episodes: make another."
        )


class Wrapping:
    """One environment of either protocol, with its wrappers in any order."""

    def __init__(self, env: Any) -> None:
        self._env, self._layers = env, chains(bridge(env))[0]
        self._ours = [layer for layer in self._layers if isinstance(layer, EitherWrapper)]
        for depth, layer in enumerate(self._layers):
            if isinstance(layer, gymnasium.wrappers.RecordEpisodeStatistics):
                for inner in (inner for inner in self._layers[depth:] if isinstance(inner, EitherWrapper)):
                    inner.yield_key(layer._stats_key)
        # Tasks often draw from their spaces, which Gymnasium's reset does not seed.
        spaces = (
            getattr(layer, name, None) for layer in self._layers for name in ("observation_space", "action_space")
        )
        found = (leaf for space in spaces if isinstance(space, gymnasium.Space) for _, leaf in leaves(space))
        self._spaces = list({id(leaf): leaf for leaf in found}.values())
        self.normalizers = _normalizers(self._layers)

    def restart(self, seed: int | None, last_info: dict[str, Any] | None = None) -> Any:
        """The first observation of a new episode. last_info: that of the step which ended the one before."""
        for wrapper in self._ours:
            wrapper.expect_reset(last_info)
        if seed is not None:
            for space, own in zip(
                self._spaces, np.random.SeedSequence(seed).generate_state(len(self._spaces)), strict=True
            ):
                space.seed(int(own))
        return observation_of(self._env, reset(self._env, seed))

    def time_limit(self) -> int | None:
        limits = [layer._max_episode_steps for layer in self._layers if "_max_episode_steps" in _own(layer)]
        return min(filter(None, limits), default=None)

    def get_state(self) -> dict[str, Any]:
        """What, besides the actions, decides the episodes to come."""
        generator = self._generator()
        return {
            "generator": generator.state if generator else None,
            "spaces": [space.np_random.bit_generator.state for space in self._spaces],
            "statistics": read_statistics(self.normalizers),
            "returns": [
                np.array(layer.discounted_reward) for layer in self._layers if "discounted_reward" in _own(layer)
            ],
        }

    def set_state(self, state: dict[str, Any]) -> None:
        if state["generator"] and self._generator():
            self._generator().state = state["generator"]
        for space, saved in zip(self._spaces, state.get("spaces", ()), strict=False):
            space.np_random.bit_generator.state = saved
        write_statistics(self.normalizers, state.get("statistics", {}))
        accumulating = (layer for layer in self._layers if "discounted_reward" in _own(layer))
        for layer, saved in zip(accumulating, state.get("returns", ()), strict=False):
            layer.discounted_reward = saved.copy()

    @contextmanager
    def borrowed(self, statistics: Statistics) -> Iterator[None]:
        """For evaluation: normalising wrappers hold still at an agent's statistics, and everything is put back.

        That includes the spaces' generators, since a space that a class defines is shared with the training task.
        """
        before = self.get_state() | {"generator": None}
        moving = [layer for layer in self._layers if _own(layer).get("_update_running_mean") and statistics]
        write_statistics(self.normalizers, statistics)
        for layer in moving:
            layer.update_running_mean = False
        try:
            yield
        finally:
            for layer in moving:
                layer.update_running_mean = True
            self.set_state(before)

    def _generator(self) -> Any:
        task = getattr(self._env, "unwrapped", self._env)
        return getattr(getattr(task, "np_random", None), "bit_generator", None)


def _normalizers(layers: list[Any]) -> dict[str, Any]:
    """The running moments that belong with a model: Gymnasium's wrappers', and VecNormalize's with use_tf."""
    found: dict[str, Any] = {}
    for own in map(_own, layers):
        names = ("ob_rms", "ret_rms") if own.get("use_tf") else ("obs_rms", "return_rms")
        for name, kind in zip(names, ("observations", "returns"), strict=True):
            if hasattr(own.get(name), "var"):
                found[f"{kind}{sum(key.startswith(kind) for key in found)}"] = own[name]
    return found


def read_statistics(normalizers: dict[str, Any]) -> Statistics:
    return {name: {k: np.array(getattr(rms, k)) for k in ("mean", "var", "count")} for name, rms in normalizers.items()}


def write_statistics(normalizers: dict[str, Any], statistics: Statistics) -> None:
    for name in normalizers.keys() & statistics.keys():
        rms, saved = normalizers[name], statistics[name]
        rms.mean, rms.var, rms.count = saved["mean"].copy(), saved["var"].copy(), float(saved["count"])


def _own(layer: Any) -> dict[str, Any]:
    """Wrappers forward unknown attributes, so `hasattr` would find those of the layers below."""
    return getattr(layer, "__dict__", {})
