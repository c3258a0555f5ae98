"""An agent's variables as TensorFlow 1 listed them, for scripts that read and assign them one by one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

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

    def eval(self, session: Any = None) -> np.ndarray:
        return self.numpy()

    def assign(self, value: Any) -> "Statistic":
        self.normalizer.set_state(self.normalizer.get_state() | {self.key: np.reshape(value, self.shape).astype(float)})
        return self

    def load(self, value: Any, session: Any = None) -> None:
        self.assign(value)


def variables_of(name: str, agent: Any) -> list[Any]:
    """Named as pi/obfilter/count:0, pi/pol/w0:0 and pi/vf/w0:0."""
    critics = set(map(id, agent.value_function.critic.trainable_variables))
    parts = (
        ("obs_rms", "actor", "critic") if agent.kind == "DDPG" else [f"{name}/{p}" for p in ("obfilter", "pol", "vf")]
    )
    for variable in (weights := agent.get_trainable_variables()):
        variable._handle_name = f"{parts[1 + (id(variable) in critics)]}/{variable.name.rpartition('/')[2]}"
        variable.eval = lambda session=None, variable=variable: variable.numpy()
        variable.load = lambda value, session=None, variable=variable: variable.assign(value)
    totals = _TOTALS.items() if agent.ob_rms else ()
    return [*(Statistic(f"{parts[0]}/{old}:0", agent.ob_rms, key) for old, key in totals), *weights]
