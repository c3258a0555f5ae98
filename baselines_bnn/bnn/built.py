"""A builder's model behind the interface that the algorithms use."""

from typing import Any

import numpy as np
import tensorflow as tf

from baselines_bnn.bnn.option import CriticChoice
from baselines_bnn.bnn.protocol import CriticSpec
from baselines_bnn.errors import BaselinesError, UsageError
from baselines_bnn.nn.layers import Weights

_ROWS = 7  # of the trial batch; a prime, so that [B, K] is unlikely to pass for [K, B]


class BuiltNetwork(Weights):
    """Builds the model and tries it, so that a wrong one is refused before training."""

    def __init__(self, choice: CriticChoice, spec: CriticSpec) -> None:
        self.name, self.input_size, self.action_size = choice.name, spec.input_size, spec.action_size
        builder = choice.find_builder()
        try:
            self.model = builder(spec)
            self.mc_samples, used = self._try()
        except BaselinesError:
            raise
        except Exception as error:
            raise UsageError(f"The critic {self.name} cannot be built: {type(error).__name__}: {error}") from error
        self.variables = {f"v{index}": variable for index, variable in enumerate(used)}
        self.trainable = {name: variable for name, variable in self.variables.items() if variable.trainable}
        self._require(bool(self.trainable), "use a trainable tf.Variable")

    def __call__(self, obs: tf.Tensor, action: tf.Tensor | None = None) -> tf.Tensor:
        """[B, 1], the mean of the passes."""
        return tf.reduce_mean(self.model.passes(obs, action), axis=0)[:, None]

    def _try(self) -> tuple[int, list[tf.Variable]]:
        """K, and the variables in the order of their first use."""
        self._require(hasattr(self.model, "passes"), "have a method passes(obs, action)")
        rng, sizes = np.random.default_rng(0), (self.input_size, self.action_size)
        obs, action = (tf.constant(rng.uniform(-1, 1, (_ROWS, n)), tf.float32) if n else None for n in sizes)
        first, again = (tf.convert_to_tensor(self.model.passes(obs, action)) for _ in range(2))
        shaped = first.shape.rank == 2 and first.shape[1] == _ROWS and first.dtype == tf.float32
        self._require(
            shaped, f"give float32 passes [K, B], but for B = {_ROWS} it gave {first.dtype.name} {first.shape}"
        )
        self._require(np.array_equal(first, again), "give the same finite passes each time, or no run would repeat")

        def everything() -> Any:
            passes = self.model.passes(obs, action)
            return self.model.loss(passes, tf.zeros(_ROWS)) if self.has("loss") else tf.reduce_sum(passes)

        traced = tf.function(everything, autograph=False).get_concrete_function()
        self._require(traced.structured_outputs.shape.rank == 0, "give a scalar from loss(passes, targets)")
        by_handle = {id(variable.handle): variable for variable in traced.variables}  # which come in no fixed order
        return first.shape[0], [by_handle[id(one)] for one in traced.captured_inputs if id(one) in by_handle]

    def has(self, method: str) -> bool:
        return callable(getattr(self.model, method, None))

    def _require(self, condition: bool, duty: str) -> None:
        if not condition:
            raise UsageError(f"The critic {self.name} must {duty}; see docs/critics.md.")
