"""The types of environments, as far as Gymnasium's, old Gym's and the vectors of both agree."""

from collections.abc import Callable
from typing import Any, Protocol

import gymnasium

Space = gymnasium.Space[Any]
Info = dict[str, Any]
StepResult = tuple[Any, ...]  # four values in old Gym's protocol, and five in Gymnasium's


class Env(Protocol):
    """One environment or a vector of them, with any wrappers."""

    @property
    def observation_space(self) -> Space: ...
    @property
    def action_space(self) -> Space: ...

    @property
    def reset(self) -> Callable[..., Any]: ...
    @property
    def step(self) -> Callable[..., StepResult]: ...


EnvSource = str | Callable[..., Env] | Env  # a name, a factory, or a finished environment
