"""The alarm for a changed task, step by step."""

import math

import numpy as np
from numpy.typing import ArrayLike

from baselines_bnn.agents.detector import RATE, Detector, Errors, as_steps
from baselines_bnn.agents.model import Model
from baselines_bnn.envs.spaces import ObservationCodec
from baselines_bnn.errors import UsageError
from baselines_bnn.fields import COUNT, check


class Watch:
    """Follows one episode. `score` is near 1 in ordinary steps; `alarm` is set once it has passed `threshold`."""

    def __init__(self, detector: Detector, false_alarms: float, model: Model, takes_raw: bool) -> None:
        self._detector, self._model, self._takes_raw = detector, model, takes_raw
        self._false_alarms, self._with_rewards = false_alarms, True
        self._observations, self._actions = model.observations, ObservationCodec(model.action_space)
        self._means, self._excess = np.zeros_like(detector.usual.mean), np.zeros(self._observations.size + 1)
        self.threshold, self.score, self.alarm = detector.threshold(false_alarms), 0.0, False

    def update(self, ob: object, action: ArrayLike, reward: float | None, next_ob: object) -> bool:
        """Take one step, as the environment got and gave it. Gives `alarm`. NaN or infinity raises the alarm."""
        if reward is None and self._with_rewards:  # from now on; the threshold for that is a different one
            self._with_rewards, self.threshold = False, self._detector.threshold(self._false_alarms, False)
        if np.size(action) != math.prod(self._actions.space.shape):
            raise UsageError(f"Expected one action of {self._actions.space}, got one of shape {np.shape(action)}.")
        ob, next_ob = self._observations.flatten_one(ob), self._observations.flatten_one(next_ob)
        if self._takes_raw:
            ob, next_ob = self._model.as_wrapped(ob), self._model.as_wrapped(next_ob)
        x, y = as_steps(
            ob,
            self._actions.flatten_one(action),
            np.asarray(reward if self._with_rewards else 0, float).reshape(()),
            next_ob,
        )
        if math.isfinite(x.sum() + y.sum()):
            errors = Errors.of(self._detector.model, x, y)
            self._means += RATE * (self._detector.standardized(errors, self._with_rewards) - self._means)
            self._excess += RATE * (np.maximum(np.abs(errors.error) - 2 * errors.scale, 0) - self._excess)
            self._excess[-1] *= self._with_rewards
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
