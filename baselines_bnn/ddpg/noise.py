"""Exploration noise, in parameters (Plappert et al., 2018) or in actions."""

import math
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from baselines_bnn.errors import UsageError
from baselines_bnn.storage.archives import State


@dataclass
class AdaptiveParamNoiseSpec:
    """The deviation of noise on the actor's weights, adapted until actions move by `desired_action_stddev`."""

    initial_stddev: float = 0.1
    desired_action_stddev: float = 0.1
    adoption_coefficient: float = 1.01

    def __post_init__(self) -> None:
        self.current_stddev = self.initial_stddev

    def adapt(self, distance: float) -> None:
        if distance > self.desired_action_stddev:
            self.current_stddev /= self.adoption_coefficient
        else:
            self.current_stddev *= self.adoption_coefficient

    def get_stats(self) -> dict[str, float]:
        return {"param_noise_stddev": self.current_stddev}


class ActionNoise:
    """Called once per step for a vector to add to the action. `learn` gives it the rank's own generator."""

    rng: Any = np.random

    def __call__(self) -> np.ndarray:
        raise NotImplementedError

    def reset(self) -> None:
        """Forget the episode that has ended."""


class NormalActionNoise(ActionNoise):
    def __init__(self, mu: np.ndarray, sigma: np.ndarray | float) -> None:
        self.mu, self.sigma = mu, sigma

    def __call__(self) -> np.ndarray:
        return self.rng.normal(self.mu, self.sigma)


class OrnsteinUhlenbeckActionNoise(ActionNoise):
    x_prev: np.ndarray

    def __init__(
        self,
        mu: np.ndarray,
        sigma: np.ndarray | float,
        theta: float = 0.15,
        dt: float = 1e-2,
        x0: np.ndarray | None = None,
    ) -> None:
        self.mu, self.sigma, self.theta, self.dt, self.x0 = mu, sigma, theta, dt, x0
        self.reset()

    def __call__(self) -> np.ndarray:
        drift = self.theta * (self.mu - self.x_prev) * self.dt
        self.x_prev = self.x_prev + drift + self.sigma * math.sqrt(self.dt) * self.rng.normal(size=np.shape(self.mu))
        return self.x_prev

    def reset(self) -> None:
        self.x_prev = np.zeros(np.shape(self.mu)) if self.x0 is None else self.x0


class NoiseByCopy:
    """One process of action noise for each copy of a task. They draw from one generator in turn."""

    def __init__(self) -> None:
        self._others: list[ActionNoise] = []

    def processes(self, first: ActionNoise | None, copies: int = 0) -> list[ActionNoise]:
        """The agent's own process, followed by its copies, of which there are made as many as needed."""
        while first and len(self._others) + 1 < copies:
            self._others.append(copy(first))
            self._others[-1].reset()
        return [first, *self._others] if first else []

    def draw(self, first: ActionNoise, copies: int) -> np.ndarray:
        others = self.processes(first, copies)[1:copies]
        drawn = first()
        if not others or np.ndim(drawn) == 2:  # a script may make one noise with a row for each copy
            return drawn
        return np.reshape([drawn, *(noise() for noise in others)], (copies, -1))

    def get_state(self, first: ActionNoise | None) -> State:
        own, *others = [getattr(noise, "x_prev", None) for noise in self.processes(first)] or [None]
        return {"ou_noise": own, "more_ou_noises": others}

    def set_state(self, first: ActionNoise | None, state: State) -> None:
        positions = [state["ou_noise"], *state.get("more_ou_noises", ())]
        for noise, position in zip(self.processes(first, len(positions)), positions, strict=False):
            if position is not None:
                vars(noise)["x_prev"] = position


def parse_noise_type(
    noise_type: str | None, nb_actions: int
) -> tuple[AdaptiveParamNoiseSpec | None, ActionNoise | None]:
    """The parameter noise and the action noise in a list such as "adaptive-param_0.2,ou_0.1"."""
    param_noise, action_noise = None, None
    action_noises = {"normal": NormalActionNoise, "ou": OrnsteinUhlenbeckActionNoise}
    for item in (noise_type or "none").split(","):
        kind, _, number = item.strip().partition("_")
        try:
            stddev = float(number)
        except ValueError:
            stddev = math.nan
        if kind == "adaptive-param" and 0 <= stddev < math.inf and not param_noise:
            param_noise = AdaptiveParamNoiseSpec(stddev, stddev)
        elif kind in action_noises and 0 <= stddev < math.inf and not action_noise:
            action_noise = action_noises[kind](np.zeros(nb_actions), stddev)
        elif item.strip() != "none":
            raise UsageError(
                f"noise_type cannot be {noise_type!r}: it is none, adaptive-param_0.2, normal_0.1 or ou_0.2 with any "
                "deviation, or one of each kind joined by a comma."
            )
    return param_noise, action_noise
