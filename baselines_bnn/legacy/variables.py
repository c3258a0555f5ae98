"""An agent's variables as TensorFlow 1 listed them, for scripts that read and assign them one by one."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from baselines_bnn.ddpg.actor_critic import ActorCritic
from baselines_bnn.learners.learner import Learner

_TOTALS = {"runningsum": "sum", "runningsumsq": "sumsq", "count": "count"}


@dataclass(eq=False)
class Statistic:
    """A total of the observation normaliser. Weights that are copied without these act wrongly."""

    name: str
    normalizer: Any
    key: str

    @property
    def shape(self) -> tf.TensorShape:
        return tf.TensorShape(self.numpy().shape)

    def numpy(self) -> np.ndarray:
        return np.array(self.normalizer.get_state()[self.key])

    def eval(self, session: object = None) -> np.ndarray:
        return self.numpy()

    def assign(self, value: ArrayLike) -> "Statistic":
        self.normalizer.set_state(self.normalizer.get_state() | {self.key: np.reshape(value, self.shape).astype(float)})
        return self

    def load(self, value: ArrayLike, session: object = None) -> None:
        self.assign(value)


def variables_of(name: str, agent: Learner) -> list[Any]:
    """Under baselines' names, such as pi/obfilter/count:0, pi/pol/fc1/kernel:0 and critic/output/bias:0."""
    critics, seen = set(map(id, agent.value_function.critic.trainable_variables)), Counter[str]()
    scopes = (
        ("obs_rms", agent.actor.name, agent.critic.name)
        if isinstance(agent, ActorCritic)
        else [f"{name}/{p}" for p in ("obfilter", "pol", "vf")]
    )
    for variable in (weights := agent.get_trainable_variables()):
        own = vars(variable).setdefault("own_name", variable.name.removesuffix(":0"))
        full = f"{scopes[1 + (id(variable) in critics)]}/{own}"
        variable._handle_name = f"{full}{f'_{seen[full]}' * bool(seen[full])}:0"  # a user's layers may share a name
        seen[full] += 1
        variable.eval = lambda session=None, variable=variable: variable.numpy()
        variable.load = lambda value, session=None, variable=variable: variable.assign(value)
    totals = _TOTALS.items() if agent.ob_rms else ()
    return [*(Statistic(f"{scopes[0]}/{old}:0", agent.ob_rms, key) for old, key in totals), *weights]
