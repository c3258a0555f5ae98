"""PPO's losses and its compiled epochs."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from baselines_bnn.base import mpi
from baselines_bnn.bnn.masks import Masks
from baselines_bnn.common.mpi_adam import MpiAdam
from baselines_bnn.common.policies import PolicyWithValue
from baselines_bnn.nn.compiled import Compiled, Stage, StepLoop, flat_gradient, flatten
from baselines_bnn.training.on_policy import Batch

LOSS_NAMES = ["pol_surr", "pol_entpen", "vf_loss", "kl", "ent"]


class _Inputs(NamedTuple):
    batch: Batch
    old_params: Any  # [T, p], the action distributions before the update
    minibatches: Any  # [steps, B] row numbers
    masks: Masks
    stepsize: Any
    clip: Any


class PPOUpdate:
    def __init__(self, pi: PolicyWithValue, entcoeff: float, l2: float, adam_epsilon: float, comm: Any) -> None:
        self._pi, self._entcoeff, self._l2, self._comm = pi, entcoeff, l2, comm
        self.adam = MpiAdam(pi.get_trainable_variables(), epsilon=adam_epsilon, comm=comm)
        step = Stage(self._gradient, self._apply, self.adam.flat.size, len(LOSS_NAMES))
        self._loop = StepLoop([step], comm)
        self._params = Compiled(pi.pd_params)
        self._final_losses = Compiled(self._losses_of_batch)

    def __call__(
        self, batch: Batch, minibatches: np.ndarray, masks: Masks, stepsize: float, clip: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """One Adam step per minibatch. Gives the losses at each step, and on the batch afterwards, over all ranks."""
        scalars = np.asarray(stepsize, np.float32), np.asarray(clip, np.float32)
        inputs = _Inputs(batch, self._params(batch.obs), minibatches, masks, *scalars)
        losses = self._loop(len(minibatches), inputs)
        last_epoch = minibatches[-(len(batch.obs) // minibatches.shape[1]) :]
        passes = self._pi.value_function.passes(batch.obs.numpy())
        after = self._final_losses(inputs._replace(minibatches=last_epoch, masks=Masks()), passes)
        return losses, mpi.average(self._comm, after.numpy())

    def _policy_losses(self, batch: Batch, old_params: tf.Tensor, clip: tf.Tensor) -> list[tf.Tensor]:
        """The negated Eq. 7 of Schulman et al. (2017), the entropy penalty, KL(old ‖ new) and the entropy."""
        pdtype, params = self._pi.pdtype, self._pi.pd_params(batch.obs)
        ratio = tf.exp(pdtype.logp(params, batch.actions) - pdtype.logp(old_params, batch.actions))
        clipped = tf.clip_by_value(ratio, 1 - clip, 1 + clip)
        surrogate = -tf.reduce_mean(tf.minimum(ratio * batch.advantages, clipped * batch.advantages))
        entropy = tf.reduce_mean(pdtype.entropy(params))
        return [surrogate, -self._entcoeff * entropy, tf.reduce_mean(pdtype.kl(old_params, params)), entropy]

    def _gradient(self, inputs: _Inputs, step: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        rows = tf.gather(inputs.minibatches, step)
        batch = inputs.batch.rows(rows)
        with tf.GradientTape() as tape:
            surrogate, penalty, kl, entropy = self._policy_losses(
                batch, tf.gather(inputs.old_params, rows), inputs.clip
            )
            policy_loss = surrogate + penalty if self._entcoeff else surrogate
        value_loss, value_gradients = self._pi.critic.loss_and_gradients(
            batch.obs, batch.targets, inputs.masks.at(step), None, self._l2
        )
        gradient = flatten([flat_gradient(tape, policy_loss, self._pi.actor_variables), *value_gradients])
        return gradient, tf.stack([surrogate, penalty, value_loss, kl, entropy])

    def _apply(self, inputs: _Inputs, gradient: tf.Tensor) -> None:
        self.adam.apply(gradient, inputs.stepsize)

    def _losses_of_batch(self, inputs: _Inputs, passes: tf.Tensor) -> tf.Tensor:
        surrogate, penalty, kl, entropy = self._policy_losses(inputs.batch, inputs.old_params, inputs.clip)
        outputs = self._pi.value_function.scale.normalize(tf.transpose(passes))  # [T, K]

        def value_loss(rows: tf.Tensor) -> tf.Tensor:
            targets = tf.gather(inputs.batch.targets, rows)
            return self._pi.critic.loss_of(tf.transpose(tf.gather(outputs, rows)), targets, self._l2)

        value_losses = tf.map_fn(value_loss, inputs.minibatches, fn_output_signature=tf.float32)
        return tf.stack([surrogate, penalty, tf.reduce_mean(value_losses), kl, entropy])
