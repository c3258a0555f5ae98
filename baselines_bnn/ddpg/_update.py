"""DDPG's losses and target networks, with all steps of a cycle in one compiled loop."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import tensorflow as tf

from baselines_bnn.bnn.acting import acting_value
from baselines_bnn.bnn.masks import Masks
from baselines_bnn.common.mpi_adam import MpiAdam
from baselines_bnn.nn.compiled import Compiled, Stage, StepLoop, flatten

if TYPE_CHECKING:
    from baselines_bnn.ddpg.ddpg_learner import DDPG


class Transitions(NamedTuple):
    """Observations are normalised. The leading axes are [B], or [steps, B] for a loop."""

    obs0: Any
    actions: Any
    rewards: Any
    obs1: Any
    terminals1: Any


class MaskSets(NamedTuple):
    """Each use of the critic has masks of its own."""

    critic: Masks
    actor: Masks
    target: Masks  # empty for the unmasked target


class _Inputs(NamedTuple):
    batches: Transitions
    masks: MaskSets
    picks: Any
    l2: Any


class DDPGUpdate:
    def __init__(self, agent: "DDPG", comm: Any) -> None:
        self._agent, self._critic, self._scale = agent, agent.value_function.critic, agent.value_function.scale
        self.target_actor, target_critic = agent.actor.unbuilt_copy(), agent.critic.unbuilt_copy()
        self.target_critic = target_critic.build(agent.input_shape, agent.actor.nb_actions)
        self._pairs = {
            "actor": (agent.actor.build(agent.input_shape), self.target_actor.build(agent.input_shape)),
            "critic": (self._critic.network, self.target_critic.network),
        }
        for online, target in self._pairs.values():
            target.set_state(online.get_state())
        self.actor_optimizer = MpiAdam(agent.actor.trainable_vars, comm=comm)
        self.critic_optimizer = MpiAdam(agent.critic.trainable_vars, comm=comm)
        size = self.actor_optimizer.flat.size + self.critic_optimizer.flat.size
        rescaling = [Stage(self._target_totals, self._rescale, 3)] if agent.normalize_returns else []
        stages = [*rescaling, Stage(self._gradients, self._apply, size, 2)]
        self._ranks = comm.size
        self._loops = {moving: StepLoop(stages, comm) for moving in (True, False)}
        self._moving_targets = True
        self.move_targets = Compiled(self._move_targets)
        self.preview = Compiled(self._preview)

    def __call__(self, batches: Transitions, masks: MaskSets, picks: Any, l2: float, move_targets: bool) -> np.ndarray:
        """[steps, 2]: the critic's and the actor's loss at each step."""
        self._moving_targets = move_targets  # read when a loop is traced, which is why each value has its own loop
        inputs = _Inputs(batches, masks, picks, np.asarray(l2, np.float32) if l2 else 0.0)
        return self._loops[move_targets](len(batches.rewards), inputs)

    def _targets(self, batch: Transitions, masks: Masks) -> tf.Tensor:
        """[B], r + γ · Q′(s′, μ′(s′)) in units of return."""
        agent, action = self._agent, self.target_actor(batch.obs1)
        if agent.target_q == "unmasked":
            following = self.target_critic.network(batch.obs1, action)[:, 0]
        else:
            passes = self.target_critic.passes_in_either_form(batch.obs1, masks, action)
            following = acting_value(passes, -agent.target_pessimism if agent.target_q == "lower" else 0.0)
        return batch.rewards + agent.gamma * (1 - batch.terminals1) * self._scale.denormalize(following)

    def _target_totals(self, inputs: _Inputs, step: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        targets = self._targets(_at(inputs.batches, step), inputs.masks.target.at(step))
        totals = [tf.reduce_sum(targets), tf.reduce_sum(tf.square(targets)), float(targets.shape[0])]
        return tf.stack(totals), tf.zeros([0])

    def _rescale(self, inputs: _Inputs, mean_totals: tf.Tensor) -> None:
        critics = [self._critic, self.target_critic] if self._agent.enable_popart else []
        self._scale.update(mean_totals * self._ranks, preserve=critics)

    def _gradients(self, inputs: _Inputs, step: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Both come from the same weights and the same minibatch."""
        agent, batch = self._agent, _at(inputs.batches, step)
        targets = self._within_range(self._scale.normalize(self._targets(batch, inputs.masks.target.at(step))))
        critic_loss, critic_gradients = self._critic.loss_and_gradients(
            batch.obs0, targets, inputs.masks.critic.at(step), batch.actions, inputs.l2
        )
        with tf.GradientTape() as tape:
            action = agent.actor(batch.obs0)
        picks = None if inputs.picks is None else tf.gather(inputs.picks, step)
        actor_loss, slope = inputs.masks.actor.at(step).choose_form(
            lambda masks: self._actor_loss(batch.obs0, action, masks, picks)
        )
        gradients = tape.gradient(action, agent.actor.trainable_vars, slope, unconnected_gradients="zero")
        gradients += critic_gradients
        if agent.clip_norm is not None:
            gradients = [tf.clip_by_norm(gradient, agent.clip_norm) for gradient in gradients]
        return flatten(gradients), tf.stack([critic_loss, actor_loss])

    def _actor_loss(self, obs: tf.Tensor, action: tf.Tensor, masks: Masks, picks: Any) -> tuple[tf.Tensor, tf.Tensor]:
        """Eq. 6 of Henderson et al. (2017), negated, and its gradient in the action."""
        risk = self._critic.alpha_bnn.risk if self._critic.alpha_bnn else 0.0
        with tf.GradientTape() as tape:
            tape.watch(action)
            value = acting_value(self._critic.forward(obs, masks, action), risk, picks)
            loss = -tf.reduce_mean(self._scale.denormalize(self._within_range(value)))
        return loss, tape.gradient(loss, action)

    def _within_range(self, outputs: tf.Tensor) -> tf.Tensor:
        low, high = self._agent.return_range
        return outputs if (low, high) == (-np.inf, np.inf) else tf.clip_by_value(outputs, low, high)

    def _apply(self, inputs: _Inputs, gradient: tf.Tensor) -> None:
        split = self.actor_optimizer.flat.size
        self.actor_optimizer.apply(gradient[:split], self._agent.actor_lr)
        self.critic_optimizer.apply(gradient[split:], self._agent.critic_lr)
        if self._moving_targets:
            self._move_targets()

    def _move_targets(self) -> None:
        tau = self._agent.tau
        for online, target in self._pairs.values():
            for name, variable in target.trainable.items():
                variable.assign((1 - tau) * variable + tau * online.variables[name])

    def _preview(self, batch: Transitions, masks: Masks, target_masks: Masks) -> tf.Tensor:
        """[K + 2, B] for new transitions: the passes at the action taken, the targets, and Q at the actor's action."""
        obs = tf.concat([batch.obs0, batch.obs0], axis=0)
        actions = tf.concat([batch.actions, self._agent.actor(batch.obs0)], axis=0)
        passes = self._scale.denormalize(self._critic.passes_in_either_form(obs, masks, actions))
        taken, preferred = tf.split(passes, 2, axis=1)
        return tf.concat([taken, [self._targets(batch, target_masks), tf.reduce_mean(preferred, axis=0)]], axis=0)

    def get_state(self) -> dict[str, Any]:
        return {
            "targets": {name: target.get_state() for name, (_, target) in self._pairs.items()},
            "adam": {"actor": self.actor_optimizer.get_state(), "critic": self.critic_optimizer.get_state()},
        }

    def set_state(self, state: dict[str, Any]) -> None:
        for name, (_, target) in self._pairs.items():
            target.set_state(state["targets"][name])
        self.actor_optimizer.set_state(state["adam"]["actor"])
        self.critic_optimizer.set_state(state["adam"]["critic"])


def _at(batches: Transitions, step: tf.Tensor) -> Transitions:
    return Transitions(*(tf.gather(column, step) for column in batches))
