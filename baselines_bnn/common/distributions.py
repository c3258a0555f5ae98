"""Action distributions for learning, on TensorFlow Probability."""

import tensorflow as tf
from tensorflow_probability import distributions as tfd

from baselines_bnn.agents.sampling import Categoricals, Gaussian, Sampling, sampling_for
from baselines_bnn.envs.types import Space


class PdType:
    """The log probability, entropy and KL divergence of a policy's outputs [..., param_size]."""

    def __init__(self, sampling: Sampling) -> None:
        self.sampling, self.action_size, self.param_size = sampling, sampling.action_size, sampling.param_size

    def logp(self, params: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
        pieces = tf.unstack(actions, axis=-1) if isinstance(self.sampling, Categoricals) else [actions]
        return sum(part.log_prob(piece) for part, piece in zip(self._parts(params), pieces, strict=True))

    def entropy(self, params: tf.Tensor) -> tf.Tensor:
        return sum(part.entropy() for part in self._parts(params))

    def kl(self, params: tf.Tensor, others: tf.Tensor) -> tf.Tensor:
        """KL(params ‖ others)."""
        return sum(tfd.kl_divergence(p, q) for p, q in zip(self._parts(params), self._parts(others), strict=True))

    def _parts(self, params: tf.Tensor) -> list[tfd.Distribution]:
        """The independent factors of the distribution."""
        if isinstance(self.sampling, Categoricals):
            return [tfd.Categorical(logits=params[..., choice]) for choice in self.sampling.ranges]
        if isinstance(self.sampling, Gaussian):
            mean, logstd = tf.split(params, 2, axis=-1)
            return [tfd.Independent(tfd.Normal(mean, tf.exp(logstd)), 1)]
        return [tfd.Independent(tfd.Bernoulli(logits=params), 1)]


def make_pdtype(ac_space: Space) -> PdType:
    return PdType(sampling_for(ac_space))
