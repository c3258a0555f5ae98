"""The alarm for a changed task, step by step."""

import math
from typing import Any

import numpy as np

from baselines_bnn.agents.detector import RATE, Detector, Errors, as_steps
from baselines_bnn.envs.spaces import ObservationCodec
from baselines_bnn.errors import UsageError
from baselines_bnn.fields import COUNT, check


class Watch:
    """Follows one episode. `score` is near 1 in ordinary steps; `alarm` is set once it has passed `threshold`."""

    def __init__(
        self, detector: Detector, false_alarms: float, observations: ObservationCodec, actions: ObservationCodec
    ) -> None:
        self._detector, self._observations, self._actions = detector, observations, actions
        self._means, self._excess = np.zeros_like(detector.usual.mean), np.zeros(observations.size + 1)
        self.threshold, self.score, self.alarm = detector.threshold(false_alarms), 0.0, False

    def update(self, ob: Any, action: Any, reward: float, next_ob: Any) -> bool:
        """Take one step, as the environment got and gave it. Gives `alarm`. NaN or infinity raises the alarm."""
        if np.size(action) != math.prod(self._actions.space.shape):
            raise UsageError(f"Expected one action of {self._actions.space}, got one of shape {np.shape(action)}.")
        ob, next_ob = self._observations.flatten_one(ob), self._observations.flatten_one(next_ob)
        x, y = as_steps(ob, self._actions.flatten_one(action), np.asarray(reward, float).reshape(()), next_ob)
        if math.isfinite(x.sum() + y.sum()):
            errors = Errors.of(self._detector.model, x, y)
            self._means += RATE * (self._detector.usual(errors.signals()) - self._means)
            self._excess += RATE * (np.maximum(np.abs(errors.error) - 2 * errors.scale, 0) - self._excess)
            self.score = float(self._detector.distance(self._means))
        else:
            self._excess[~np.isfinite(y)] = 1e6
            self.score = math.inf
        self.alarm = self.alarm or self.score > self.threshold
        return self.alarm

    def suspects(self, count: int = 3) -> dict[str, float]:
        """The entries that look most wrong, such as obs[3] or reward.

        Each has its recent error beyond what was expected, in deviations of its change in an ordinary step.
        """
        check("count", count, COUNT)
        names = [*self._observations.names(), "reward"]
        return {names[index]: float(self._excess[index]) for index in np.argsort(-self._excess)[: int(count)]}
