"""TRPO's two updates: the natural-gradient step of the policy, and the compiled fit of the critic."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from baselines_bnn.base import mpi
from baselines_bnn.base.errors import TrainingError
from baselines_bnn.bnn.masks import Masks
from baselines_bnn.common.cg import cg
from baselines_bnn.common.mpi_adam import MpiAdam
from baselines_bnn.common.policies import PolicyWithValue
from baselines_bnn.nn.compiled import Compiled, FlatView, Stage, StepLoop, flat_gradient, flatten
from baselines_bnn.training.on_policy import Batch

LOSS_NAMES = ["optimgain", "meankl", "entloss", "surrgain", "entropy"]
_FISHER_STRIDE = 5  # the Fisher matrix is estimated on every fifth sample
_LINE_SEARCH_TRIALS = 10


class StepResult(NamedTuple):
    lossbefore: np.ndarray
    meanlosses: np.ndarray  # of the policy that was kept
    fullstep: np.ndarray
    stepsize: float  # the accepted fraction of `fullstep`, or 0


class PolicyStep:
    """Schulman et al. (2015), appendix C. Every decision rests on averages, so all ranks make the same one."""

    def __init__(
        self, pi: PolicyWithValue, max_kl: float, cg_iters: int, cg_damping: float, ent_coef: float, comm: Any
    ) -> None:
        self._pi, self._comm = pi, comm
        self._max_kl, self._cg_iters, self._cg_damping, self._ent_coef = max_kl, cg_iters, cg_damping, ent_coef
        self.flat = FlatView(pi.actor_variables)
        self._compute_gradient = Compiled(self._gradient)
        self._compute_losses = Compiled(
            lambda batch, old_params: self._losses(pi.pd_params(batch.obs), old_params, batch)
        )
        self._compute_fisher_product = Compiled(self._fisher_product)

    def __call__(self, batch: Batch, log: Callable[[str], object]) -> StepResult:
        gradient, losses, old_params = self._compute_gradient(batch)
        gradient, lossbefore = self._average(gradient), self._average(losses)
        if not np.isfinite(gradient).all():
            raise TrainingError("Training diverged: the policy gradient is no longer finite.")
        unchanged = StepResult(lossbefore, lossbefore, np.zeros_like(gradient), 0.0)
        if np.abs(gradient).max() <= 1e-8:
            log("The gradient is zero; the policy stays as it is.")
            return unchanged

        sample = tf.constant(batch.obs.numpy()[::_FISHER_STRIDE])

        def fisher_vector_product(vector: np.ndarray) -> np.ndarray:
            return self._average(self._compute_fisher_product(sample, vector)) + np.float32(self._cg_damping) * vector

        with np.errstate(all="ignore"):  # an ill-conditioned system may overflow; the check below catches it
            direction = cg(fisher_vector_product, gradient, cg_iters=self._cg_iters)
            fullstep = direction * np.sqrt(2 * self._max_kl / (direction @ fisher_vector_product(direction)))
        if not np.isfinite(fullstep).all():
            log("The Fisher system is ill-conditioned; the policy stays as it is.")
            return unchanged

        before, expected = self.flat.get(), gradient @ fullstep
        for trial in range(_LINE_SEARCH_TRIALS):
            self.flat.set(before + 0.5**trial * fullstep)
            meanlosses = self._average(self._compute_losses(batch, old_params))
            improvement = meanlosses[0] - lossbefore[0]
            log(f"Expected: {expected:.3f} Actual: {improvement:.3f}")
            if not np.isfinite(meanlosses).all():
                log("The losses are not finite; halving the step.")
            elif meanlosses[1] > 1.5 * self._max_kl:
                log("The KL constraint is violated; halving the step.")
            elif improvement < 0:
                log("The surrogate did not improve; halving the step.")
            else:
                log("Stepsize OK!")
                return StepResult(lossbefore, meanlosses, fullstep, 0.5**trial)
        log("No step was acceptable; the policy stays as it is.")
        self.flat.set(before)
        return unchanged._replace(fullstep=fullstep)

    def _average(self, local: tf.Tensor) -> np.ndarray:
        return mpi.average(self._comm, local.numpy())

    def _losses(self, params: tf.Tensor, old_params: tf.Tensor, batch: Batch) -> tf.Tensor:
        pdtype = self._pi.pdtype
        ratio = tf.exp(pdtype.logp(params, batch.actions) - pdtype.logp(old_params, batch.actions))
        surrogate, entropy = tf.reduce_mean(ratio * batch.advantages), tf.reduce_mean(pdtype.entropy(params))
        bonus = self._ent_coef * entropy
        return tf.stack([surrogate + bonus, tf.reduce_mean(pdtype.kl(old_params, params)), bonus, surrogate, entropy])

    def _gradient(self, batch: Batch) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        with tf.GradientTape() as tape:
            params = self._pi.pd_params(batch.obs)
            losses = self._losses(params, tf.stop_gradient(params), batch)
            objective = losses[0]
        return flat_gradient(tape, objective, self.flat.variables), losses, params

    def _fisher_product(self, obs: tf.Tensor, vector: tf.Tensor) -> tf.Tensor:
        """The Hessian of the mean KL(old ‖ new), at new = old, times `vector`."""
        with tf.GradientTape() as outer:
            with tf.GradientTape() as inner:
                params = self._pi.pd_params(obs)
                kl = tf.reduce_mean(self._pi.pdtype.kl(tf.stop_gradient(params), params))
            slope = tf.reduce_sum(flat_gradient(inner, kl, self.flat.variables) * vector)
        return flat_gradient(outer, slope, self.flat.variables)


class ValueFit:
    """One Adam step on the critic's loss per minibatch, all in one compiled loop."""

    def __init__(self, pi: PolicyWithValue, stepsize: float, l2: float, adam_epsilon: float, comm: Any) -> None:
        self._critic, self._stepsize, self._l2 = pi.critic, stepsize, l2
        self.adam = MpiAdam(pi.critic.trainable_variables, epsilon=adam_epsilon, comm=comm)
        self._loop = StepLoop([Stage(self._gradient, self._apply, self.adam.flat.size, 1)], comm)

    def __call__(self, batch: Batch, minibatches: np.ndarray, masks: Masks) -> np.ndarray:
        """The loss at each step."""
        return self._loop(len(minibatches), (batch.obs, batch.targets, minibatches, masks))[:, 0]

    def _gradient(self, inputs: tuple[Any, ...], step: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        obs, targets, minibatches, masks = inputs
        rows = tf.gather(minibatches, step)
        loss, gradients = self._critic.loss_and_gradients(
            tf.gather(obs, rows), tf.gather(targets, rows), masks.at(step), None, self._l2
        )
        return flatten(gradients), loss[None]

    def _apply(self, inputs: tuple[Any, ...], gradient: tf.Tensor) -> None:
        self.adam.apply(gradient, self._stepsize)
