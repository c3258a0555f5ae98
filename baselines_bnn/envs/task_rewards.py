"""The task's own rewards, from beneath the wrappers that rescale them for training."""

from collections.abc import Sequence

import numpy as np

from baselines_bnn.envs.layers import Workers, chains, own
from baselines_bnn.envs.types import Env, StepResult

_RESCALING = ("NormalizeReward", "ClipReward", "VecNormalize", "RewardScaler")
_MONITORS = ("Monitor", "VecMonitor", "RecordEpisodeStatistics")


def _is_one_of(layer: Env, names: Sequence[str]) -> bool:
    return any(cls.__name__ in names for cls in type(layer).__mro__)


class _Recorder:
    """Takes the place of one layer's step method, and remembers its last reward. The wrappers keep their depth."""

    def __init__(self, layer: Env, method: str) -> None:
        self._step, self.rewards = getattr(layer, method), np.zeros(1)
        setattr(layer, method, self)

    def __call__(self, *action: object) -> StepResult:
        result = self._step(*action)
        self.rewards = np.array(result[1], float).ravel()
        return result


class TaskRewards:
    """Tells the task's rewards after each step of `env`."""

    def __init__(self, env: Env) -> None:
        self.monitors_are_right = True  # False if one lies outside a rescaling wrapper, and so sums rescaled rewards
        self._recorders = [self._record(chain) for chain in chains(env)]
        workers = Workers.of(env)
        self._workers = workers if workers and workers.have("discounted_reward") else None
        if self._workers:
            self.monitors_are_right, self._gammas = False, self._workers.get("gamma")
        self.rescaled = bool(self._workers) or any(self._recorders)

    def _record(self, chain: list[Env]) -> _Recorder | None:
        depth = max((depth for depth, layer in enumerate(chain) if _is_one_of(layer, _RESCALING)), default=None)
        if depth is None:
            return None
        if any(_is_one_of(layer, _MONITORS) for layer in chain[:depth]):
            self.monitors_are_right = False
        layer = chain[depth + 1]
        method = "step_wait" if hasattr(type(layer), "step_wait") else "step"
        return own(layer)[method] if isinstance(own(layer).get(method), _Recorder) else _Recorder(layer, method)

    def before_step(self) -> None:
        if self._workers:
            self._before = self._workers.get("discounted_reward")

    def after_step(self, results: Sequence[StepResult]) -> list[float]:
        """One reward for each copy, given the five values of its step."""
        if self._workers:  # their NormalizeReward keeps the sum γ · (the sum before) + reward
            sums = zip(self._workers.get("discounted_reward"), self._gammas, self._before, results, strict=True)
            return [(now - gamma * before * (not result[2])).item() for now, gamma, before, result in sums]
        recorders = self._recorders * (len(results) // len(self._recorders))
        return [
            float(recorder.rewards[copy % len(recorder.rewards)]) if recorder else result[1]
            for copy, (recorder, result) in enumerate(zip(recorders, results, strict=True))
        ]


def fixed_reward_scale(env: Env) -> float:
    """The factor that baselines' `reward_scale` puts on the rewards."""
    return float(
        np.prod([own(layer).get("scale", 1) for layer in chains(env)[0] if _is_one_of(layer, ["RewardScaler"])])
    )
