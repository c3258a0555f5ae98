"""DDPG's losses and its training step, in the order of baselines' file of this name."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from gymnasium import spaces

from baselines_bnn.agents.value import ReturnScale
from baselines_bnn.bnn.acting import acting_value
from baselines_bnn.bnn.masks import Masks
from baselines_bnn.bnn.option import AlphaBNN
from baselines_bnn.common.mpi_adam import MpiAdam
from baselines_bnn.ddpg.defaults import Settings
from baselines_bnn.ddpg.exploration import ExploringAgent
from baselines_bnn.ddpg.memory import Memory
from baselines_bnn.ddpg.models import Actor, Critic
from baselines_bnn.ddpg.noise import ActionNoise, AdaptiveParamNoiseSpec
from baselines_bnn.ddpg.statistics import reference_stats
from baselines_bnn.ddpg.targets import Targets
from baselines_bnn.errors import TrainingError, UsageError
from baselines_bnn.fields import check_arguments
from baselines_bnn.nn.compiled import Compiled, flatten
from baselines_bnn.nn.step_loop import Stage, StepLoop
from baselines_bnn.storage.files import PathLike
from baselines_bnn.system import mpi
from baselines_bnn.training.loop import Streams

__all__ = ["DDPG"]

_NOISE_CUT = 2.5  # deviations; Fujimoto et al. (2018) cut a noise of 0.2 at 0.5


class Transitions(NamedTuple):
    """Observations are normalised. The leading axes are [B], or [steps, B] for a loop."""

    obs0: Any
    actions: Any
    rewards: Any
    obs1: Any
    terminals1: Any
    noise1: Any = None  # on the target's action

    def at(self, step: tf.Tensor) -> "Transitions":
        return Transitions(*(None if column is None else tf.gather(column, step) for column in self))


class _Inputs(NamedTuple):
    """Of the compiled loop. Each use of the critic has masks of its own."""

    batches: Transitions
    critic_masks: Masks
    actor_masks: Masks
    target_masks: Masks  # empty for the unmasked target
    picks: Any
    l2: Any
    actor_lr: Any
    critic_lr: Any
    move_targets: bool
    constants: tuple[Any, ...]  # of the trace, which is made again if a script changes one


def target_Q(rewards: tf.Tensor, terminals1: tf.Tensor, Q_obs1: tf.Tensor, gamma: float) -> tf.Tensor:
    """[B], r + γ · Q′(s′, μ′(s′))."""
    return rewards + gamma * (1 - terminals1) * Q_obs1


def actor_loss(
    passes: tf.Tensor, risk: float, picks: Any, scale: ReturnScale, return_range: tuple[float, float]
) -> tf.Tensor:
    """Eq. 6 of Henderson et al. (2017), negated. passes: [K, B] at the actor's actions."""
    return -tf.reduce_mean(scale.denormalize(_clip(acting_value(passes, risk, picks), return_range)))


def _clip(outputs: tf.Tensor, return_range: tuple[float, float]) -> tf.Tensor:
    return outputs if tuple(return_range) == (-np.inf, np.inf) else tf.clip_by_value(outputs, *return_range)


def _if(condition: tf.Tensor | None, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    return then() if condition is None else tf.cond(condition, then, otherwise)


class DDPG(ExploringAgent):
    """`step` and the replay buffer have actions in [−1, 1], as in baselines; `predict` has the environment's."""

    def __init__(
        self,
        actor: Actor,
        critic: Critic,
        memory: Memory,
        observation_shape: tuple[int, ...],
        action_shape: tuple[int, ...],
        param_noise: AdaptiveParamNoiseSpec | None = None,
        action_noise: ActionNoise | None = None,
        gamma: float = 0.99,
        tau: float = 0.001,
        normalize_returns: bool = False,
        enable_popart: bool = False,
        normalize_observations: bool = True,
        batch_size: int = 128,
        observation_range: tuple[float, float] = (-5.0, 5.0),
        action_range: tuple[float, float] = (-1.0, 1.0),
        return_range: tuple[float, float] = (-np.inf, np.inf),
        critic_l2_reg: float = 0.0,
        actor_lr: float = 1e-4,
        critic_lr: float = 1e-3,
        clip_norm: float | None = None,
        reward_scale: float = 1.0,
        *,
        target_q: str = "unmasked",
        target_pessimism: float = 0.56,
        target_noise: float = 0.0,
        actor_delay: int = 1,
        exact_normalizer: bool = False,
        observation_space: Any = None,
        action_space: Any = None,
        comm: Any = None,
    ) -> None:
        check_arguments(Settings, locals())
        if target_q != "unmasked" and not (critic.alpha_bnn or critic.built_from):
            raise UsageError(f"target_q={target_q!r} needs a critic with several passes, such as the α-BNN.")
        ob_space = spaces.Box(-np.inf, np.inf, observation_shape) if observation_space is None else observation_space
        ac_space = spaces.Box(-1.0, 1.0, action_shape) if action_space is None else action_space
        super().__init__(
            actor, critic, ob_space, ac_space, normalize_observations, observation_range, reward_scale, exact_normalizer
        )
        self._setup_exploration(param_noise, action_noise, action_range)
        self.memory, self.gamma, self.tau, self.batch_size = memory, gamma, tau, int(batch_size)
        self.normalize_returns, self.enable_popart, self.return_range = normalize_returns, enable_popart, return_range
        self.critic_l2_reg, self.clip_norm = critic_l2_reg, clip_norm
        self.actor_lr, self.critic_lr = actor_lr, critic_lr
        self.target_q, self.target_pessimism = target_q, target_pessimism
        self.target_noise, self.actor_delay, self.lr_factor = target_noise, int(actor_delay), 1.0
        self._comm = comm
        if self.ob_rms:
            self.ob_rms.comm = comm
        self._reference: dict[str, np.ndarray] | None = None
        self._initialized = self._loaded_masks = False
        self._loaded_targets: dict[str, Any] | None = None
        self.use_streams(Streams())

    def use_streams(self, streams: Streams) -> None:
        self._streams = streams
        self._use_noise_stream(streams.actions)
        if self.memory is not None:
            self.memory.rng = streams.batches
        draw = self.value_function.critic.draw_masks
        drawn = draw(streams.masks), Masks() if self.target_q == "unmasked" else draw(streams.masks)
        if self.value_function.critic.prior:  # each pass has a function of its own to fit, under one mask throughout
            drawn = self.value_function.masks, Masks() if self.target_q == "unmasked" else self.value_function.masks
        if not self._loaded_masks:
            self.actor_masks, self.target_masks = drawn

    # One gradient step, as the compiled loop traces it.

    def _target_Q(self, batch: Transitions, masks: Masks) -> tf.Tensor:
        """[B], in units of return."""
        critic, action = self.targets.critic, self.targets.actor(batch.obs1)
        if batch.noise1 is not None:
            action = tf.clip_by_value(action + batch.noise1, *self.action_range)
        if self.target_q == "unmasked":
            Q_obs1 = critic.network(batch.obs1, action)[:, 0]
        else:
            passes = critic.passes_in_either_form(batch.obs1, masks, action)
            risk = -self.target_pessimism if self.target_q == "lower" else 0.0
            Q_obs1 = tf.reduce_min(passes, axis=0) if self.target_q == "min" else acting_value(passes, risk)
        return target_Q(batch.rewards, batch.terminals1, self.value_function.scale.denormalize(Q_obs1), self.gamma)

    def _popart_totals(self, inputs: _Inputs, step: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        targets = self._target_Q(inputs.batches.at(step), inputs.target_masks.at(step))
        totals = [tf.reduce_sum(targets), tf.reduce_sum(tf.square(targets)), float(targets.shape[0])]
        return tf.stack(totals), tf.zeros([0])

    def _popart(self, inputs: _Inputs, mean_totals: tf.Tensor) -> None:
        critics = [self.value_function.critic, self.targets.critic] if self.enable_popart else []
        self.value_function.scale.update(mean_totals * self._comm.size, preserve=critics)

    def _gradients(self, inputs: _Inputs, step: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The actor's and the critic's, from the same weights and the same minibatch; and their two losses."""
        critic, scale, batch = self.value_function.critic, self.value_function.scale, inputs.batches.at(step)
        critic_target = _clip(scale.normalize(self._target_Q(batch, inputs.target_masks.at(step))), self.return_range)
        # The one change from baselines: the critic's own loss, such as the α-energy, and the mean of its passes.
        critic_loss, critic_grads = critic.loss_and_gradients(
            batch.obs0, critic_target, inputs.critic_masks.at(step), batch.actions, inputs.l2
        )
        idle = [tf.zeros(()), *(tf.zeros(variable.shape) for variable in self.actor.trainable_vars)]
        loss, *actor_grads = _if(self._actor_moves(), lambda: self._actor_gradients(inputs, step, batch), lambda: idle)
        gradients = [*actor_grads, *critic_grads]
        if self.clip_norm is not None:
            gradients = [tf.clip_by_norm(gradient, self.clip_norm) for gradient in gradients]
        return flatten(gradients), tf.stack([critic_loss, loss])

    def _actor_gradients(self, inputs: _Inputs, step: tf.Tensor, batch: Transitions) -> list[tf.Tensor]:
        """After its loss."""
        critic, scale = self.value_function.critic, self.value_function.scale
        with tf.GradientTape() as actor_tape:
            action = self.actor(batch.obs0)
        picks = None if inputs.picks is None else tf.gather(inputs.picks, step)

        def loss_and_slope(masks: Masks) -> tuple[tf.Tensor, tf.Tensor]:
            with tf.GradientTape() as tape:
                tape.watch(action)
                passes = critic.forward(batch.obs0, masks, action)
                loss = actor_loss(passes, critic.risk, picks, scale, self.return_range)
            return loss, tape.gradient(loss, action)

        loss, slope = inputs.actor_masks.at(step).choose_form(loss_and_slope)
        return [loss, *actor_tape.gradient(action, self.actor.trainable_vars, slope, unconnected_gradients="zero")]

    def _apply(self, inputs: _Inputs, gradient: tf.Tensor) -> None:
        split, moves = self.actor_optimizer.flat.size, self._actor_moves()
        self.critic_optimizer.apply(gradient[split:], inputs.critic_lr)

        def move_actor() -> None:
            self.actor_optimizer.apply(gradient[:split], inputs.actor_lr)
            if inputs.move_targets:
                self.targets.follow(self.tau)

        _if(moves, move_actor, lambda: None)

    def _actor_moves(self) -> tf.Tensor | None:
        """In the coming gradient step; None where it does in all."""
        return None if self.actor_delay == 1 else tf.equal((self.critic_optimizer.t + 1) % self.actor_delay, 0)

    def _preview(self, batch: Transitions, masks: Masks, target_masks: Masks) -> tf.Tensor:
        obs, value = tf.concat([batch.obs0, batch.obs0], axis=0), self.value_function
        actions = tf.concat([batch.actions, self.actor(batch.obs0)], axis=0)
        taken, preferred = tf.split(
            value.scale.denormalize(value.critic.passes_in_either_form(obs, masks, actions)), 2, 1
        )
        return tf.concat([taken, [self._target_Q(batch, target_masks), tf.reduce_mean(preferred, axis=0)]], axis=0)

    # baselines' interface.

    def store_transition(self, obs0: Any, action: Any, reward: Any, obs1: Any, terminal1: Any) -> None:
        """Add a batch of transitions to the replay buffer and the normaliser. Every rank must call this."""
        self.store_flat(np.atleast_2d(self._flatten(obs0)), action, reward, self._flatten(obs1), terminal1)

    def store_flat(self, obs0: np.ndarray, actions: Any, rewards: Any, obs1: np.ndarray, terminals1: Any) -> None:
        self.memory.extend(len(obs0), obs0, actions, np.multiply(rewards, self.reward_scale), obs1, terminals1)
        self.remember(obs0)
        if self.ob_rms:
            self.ob_rms.update(obs0)  # sums over ranks

    def train(self) -> tuple[float, float]:
        """One gradient step. Gives the critic's and the actor's loss."""
        critic_loss, actor_loss = self.train_steps(1, move_targets=False)[0]
        self.redraw_masks()
        return float(critic_loss), float(actor_loss)

    def train_steps(self, steps: int, move_targets: bool = True) -> np.ndarray:
        """`train` and `update_target_net`, that many times in one compiled loop. Gives the losses, [steps, 2].

        The actor's is NaN in a step that it sits out.
        """
        if not self._initialized:
            self.initialize()
        rng, value = self._streams.masks, self.value_function
        batches = self._transitions(self._sample(steps * self.batch_size), steps, self.batch_size)
        if self.target_noise:
            normal = self._streams.batches.standard_normal(batches.actions.shape, np.float32)
            batches = batches._replace(noise1=np.float32(self.target_noise) * normal.clip(-_NOISE_CUT, _NOISE_CUT))
        current = (value.masks, self.actor_masks, self.target_masks)
        masks = [value.training_masks(rng, steps, one) if one.keep else one for one in current]
        picks = value.critic.draw_picks(rng, (steps, self.batch_size))
        l2 = np.asarray(self._l2(), np.float32) if self._l2() else 0.0
        actor_lr, critic_lr = (
            np.asarray(self.lr_factor * rate, np.float32) for rate in (self.actor_lr, self.critic_lr)
        )
        constants = (self.gamma, self.tau, self.clip_norm, self.target_pessimism, self.actor_delay)
        inputs = _Inputs(batches, masks[0], masks[1], masks[2], picks, l2, actor_lr, critic_lr, move_targets, constants)
        losses = self._loop(steps, inputs)
        if not np.isfinite(losses).all():
            raise TrainingError("Training diverged: DDPG's losses are no longer finite. Try smaller learning rates.")
        if self.actor_delay > 1:
            numbers = self.critic_optimizer.t.numpy() - np.arange(steps)[::-1]
            losses[numbers % self.actor_delay != 0, 1] = np.nan
        return losses

    def initialize(self, sess: Any = None) -> None:
        """Give all ranks the weights of rank 0, and start the optimisers and (unless loaded) the target networks."""
        self._comm = comm = mpi.or_world(self._comm)
        self.set_state(comm.bcast(self.get_state()))
        self.targets = Targets(self)
        self._take_loaded_targets()
        if self.normalize_returns and self.enable_popart:
            self.targets.critic.require_rescale()
        self.actor_optimizer = MpiAdam(self.actor.trainable_vars, comm=comm)
        self.critic_optimizer = MpiAdam(self.critic.trainable_vars, comm=comm)
        size = self.actor_optimizer.flat.size + self.critic_optimizer.flat.size
        popart = [Stage(self._popart_totals, self._allmean, self._popart, 3)] if self.normalize_returns else []
        changed = [*self.actor_optimizer.variables, *self.critic_optimizer.variables, *self.targets.variables]
        stages = [*popart, Stage(self._gradients, self._allmean, self._apply, size, 2)]
        self._loop = StepLoop(stages, [*changed, self.value_function.scale.totals], comm)
        self._follow, self._compiled_preview = Compiled(self.targets.follow), Compiled(self._preview, writes=False)
        self._initialized = True

    def update_target_net(self) -> None:
        if not self._initialized:
            self.initialize()
        self._follow(self.tau)

    def get_stats(self) -> dict[str, float]:
        """The normalisers, and the networks on one minibatch that is drawn at the first call."""
        if self._reference is None:
            self._reference = self._sample(self.batch_size)
        return reference_stats(self, self._reference, self.normalize_returns)

    def adapt_param_noise(self) -> float:
        """Measure how far the present noise moves actions, on all ranks, and adapt it. Gives that distance."""
        if self.param_noise is None:
            return 0.0
        distance = self._perturbation_distance(self._sample(self.batch_size)["obs0"])
        mean_distance = float(self._allmean(np.array([distance]), self._comm)[0])
        self.param_noise.adapt(mean_distance)
        return mean_distance

    # Beyond baselines.

    def preview(self, fresh: dict[str, np.ndarray]) -> np.ndarray:
        """[K + 2, B] for new transitions: the passes at the action taken, the targets, and Q at the actor's action."""
        batch = self._transitions(fresh | {"rewards": fresh["rewards"] * self.reward_scale}, len(fresh["rewards"]))
        return self._compiled_preview(batch, self.value_function.masks, self.target_masks).numpy()

    def redraw_masks(self) -> None:
        value = self.value_function
        current = (value.masks, self.actor_masks, self.target_masks)
        following = (value.next_masks(self._streams.masks, one) if one.keep else one for one in current)
        value.masks, self.actor_masks, self.target_masks = following

    def _allmean(self, x: np.ndarray, comm: Any) -> np.ndarray:
        return mpi.average(mpi.or_world(comm), x)

    def _l2(self) -> float:
        return self.critic_l2_reg

    def _sample(self, count: int) -> dict[str, np.ndarray]:
        if self.memory is None:
            raise UsageError("A loaded agent has no replay buffer: to train it further, pass load_path to learn.")
        return {name: values.reshape(count, -1) for name, values in self.memory.sample(count).items()}

    def _transitions(self, raw: dict[str, np.ndarray], *leading: int) -> Transitions:
        obs0, obs1 = (self.normalize(raw[name]).reshape(*leading, -1) for name in ("obs0", "obs1"))
        rewards, terminals = (raw[name].astype(np.float32).reshape(leading) for name in ("rewards", "terminals1"))
        return Transitions(obs0, raw["actions"].astype(np.float32).reshape(*leading, -1), rewards, obs1, terminals)

    @staticmethod
    def from_architecture(
        ob_space: Any,
        ac_space: Any,
        *,
        alpha_bnn: AlphaBNN | None,
        critic: Any,
        network: Any,
        critic_network: Any,
        action_layer: int,
        **keywords: Any,
    ) -> "DDPG":
        actor = Actor(ac_space.low.size, network=network)
        q = Critic(network=critic_network, alpha_bnn=alpha_bnn, critic=critic, action_layer=action_layer)
        no_memory: Any = None
        return DDPG(actor, q, no_memory, (), (), observation_space=ob_space, action_space=ac_space, **keywords)

    def load(self, load_path: PathLike) -> None:
        super().load(load_path)
        if self._initialized:
            self._take_loaded_targets()

    def _take_loaded_targets(self) -> None:
        """A file of version 1 has none, and they start from the networks that it has."""
        self.targets.set_state(self._loaded_targets)
        self._loaded_targets = None
        if not self.normalize_returns:
            self.value_function.scale.fold_into([self.value_function.critic, self.targets.critic])

    def _get_extras(self) -> dict[str, Any]:
        targets = self.targets.get_state() if self._initialized else self._loaded_targets
        return super()._get_extras() | {"targets": targets, "masks": self._get_masks()}

    def _set_extras(self, extras: dict[str, Any], with_masks: bool) -> None:
        super()._set_extras(extras, with_masks)
        self._loaded_targets, self._loaded_masks = extras.get("targets"), with_masks and "masks" in extras
        if self._loaded_masks:
            self._set_masks(extras["masks"])

    def _get_masks(self) -> dict[str, Any]:
        return {"actor": list(self.actor_masks.keep), "target": list(self.target_masks.keep)}

    def _set_masks(self, masks: dict[str, Any]) -> None:
        given = self.value_function.critic.given_masks
        self.actor_masks = given(masks["actor"])
        self.target_masks = given(masks["target"]) if masks["target"] else self.target_masks

    def get_learner_state(self) -> dict[str, Any]:
        """What all ranks share in a checkpoint, besides the agent."""
        adam = {"actor": self.actor_optimizer.get_state(), "critic": self.critic_optimizer.get_state()}
        return {"targets": self.targets.get_state(), "adam": adam}

    def set_learner_state(self, state: dict[str, Any]) -> None:
        self.targets.set_state(state["targets"])
        self.actor_optimizer.set_state(state["adam"]["actor"])
        self.critic_optimizer.set_state(state["adam"]["critic"])

    def get_exploration_state(self) -> dict[str, Any]:
        """Each rank's own part of a checkpoint."""
        return {"masks": self._get_masks(), **self._get_noise_state(), "reference": self._reference}

    def set_exploration_state(self, state: dict[str, Any]) -> None:
        self._set_masks(state["masks"])
        self._set_noise_state(state)
        self._reference = state["reference"]
