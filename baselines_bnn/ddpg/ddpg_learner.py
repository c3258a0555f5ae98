"""DDPG's losses and its training step, in the order of baselines' file of this name."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, cast

import numpy as np
import tensorflow as tf
from gymnasium import spaces
from numpy.typing import ArrayLike

from baselines_bnn.agents.agent import Observations
from baselines_bnn.bnn.acting import acting_value
from baselines_bnn.bnn.masks import Masks
from baselines_bnn.common.mpi_adam import MpiAdam
from baselines_bnn.ddpg.actor_critic import ActorCritic
from baselines_bnn.ddpg.batches import Inputs, Transitions
from baselines_bnn.ddpg.defaults import Settings
from baselines_bnn.ddpg.memory import Memory
from baselines_bnn.ddpg.models import Actor, Critic, Model
from baselines_bnn.ddpg.noise import ActionNoise, AdaptiveParamNoiseSpec, NoiseByCopy
from baselines_bnn.envs.types import Space
from baselines_bnn.errors import DivergenceError, UsageError
from baselines_bnn.fields import check_arguments
from baselines_bnn.learners.overrides import is_replaced
from baselines_bnn.learners.value import ReturnScale
from baselines_bnn.nn.compiled import Compiled, assign_all, flatten, xla
from baselines_bnn.nn.local_loop import step_loop
from baselines_bnn.nn.numpy_network import Arrays, NumpyNetwork
from baselines_bnn.nn.step_loop import AllMean
from baselines_bnn.storage.archives import State
from baselines_bnn.system import mpi
from baselines_bnn.system.mpi import Comm
from baselines_bnn.training.loop import Streams

_NOISE_CUT = 2.5  # deviations; Fujimoto et al. (2018) cut a noise of 0.2 at 0.5


def normalize(x: tf.Tensor, stats: ReturnScale | None) -> tf.Tensor:
    return x if stats is None else stats.normalize(x)


def denormalize(x: tf.Tensor, stats: ReturnScale | None) -> tf.Tensor:
    return x if stats is None else stats.denormalize(x)


def reduce_std(x: np.ndarray, axis: int | None = None, keepdims: bool = False) -> np.ndarray:
    return np.sqrt(reduce_var(x, axis, keepdims))


def reduce_var(x: np.ndarray, axis: int | None = None, keepdims: bool = False) -> np.ndarray:
    return np.var(x, axis, keepdims=keepdims)  # type: ignore[call-overload]  # NumPy's stubs want a literal


def get_target_updates(vars: Sequence[tf.Variable], target_vars: Sequence[tf.Variable], tau: float) -> list[tf.Tensor]:
    """The targets' values after one step towards the variables that they follow."""
    return [(1 - tau) * target + tau * variable for variable, target in zip(vars, target_vars, strict=True)]


def get_perturbed_actor_updates(actor: Actor, weights: Arrays, stddev: float, rng: np.random.Generator) -> Arrays:
    """The actor's weights with parameter noise, as in Plappert et al. (2018)."""
    noises = {name: rng.standard_normal(weights[name].shape, np.float32) for name in actor.perturbable()}
    return weights | {name: weights[name] + np.float32(stddev) * noise for name, noise in noises.items()}


class DDPG(ActorCritic):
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
        weight_decay: float = 0.0,
        exact_normalizer: bool = False,
        unit_free: bool = False,
        observation_space: Space | None = None,
        action_space: Space | None = None,
        local_sgd: bool = False,
        comm: Comm | None = None,
    ) -> None:
        check_arguments(Settings, locals())
        ob_space = spaces.Box(-np.inf, np.inf, observation_shape) if observation_space is None else observation_space
        ac_space = spaces.Box(-1.0, 1.0, action_shape) if action_space is None else action_space
        super().__init__(
            actor,
            critic,
            ob_space,
            ac_space,
            normalize_observations,
            observation_range,
            reward_scale,
            exact_normalizer,
            unit_free,
        )
        if target_q != "unmasked" and not self.value_function.critic.option:
            raise UsageError(f"target_q={target_q!r} needs a critic with several passes, such as the α-BNN.")
        self.memory, self.gamma, self.tau, self.batch_size = memory, gamma, tau, int(batch_size)
        self.param_noise, self.action_noise, self.action_range = param_noise, action_noise, action_range
        self.normalize_returns, self.enable_popart, self.return_range = normalize_returns, enable_popart, return_range
        self.critic_l2_reg, self.clip_norm = critic_l2_reg, clip_norm
        self.actor_lr, self.critic_lr, self.lr_factor = actor_lr, critic_lr, 1.0
        self.target_q, self.target_pessimism = target_q, target_pessimism
        self.target_noise, self.actor_delay, self.weight_decay = target_noise, int(actor_delay), weight_decay
        self.ret_rms, self._comm, self._local_sgd = self.value_function.scale, comm, local_sgd
        if self.ob_rms:
            self.ob_rms.comm = comm
        self._held_actor: NumpyNetwork | None = None
        self.setup_param_noise()
        self.setup_stats()
        self.use_streams(Streams())

    def setup_target_network_updates(self) -> None:
        self.build_targets()
        self.set_targets(self.extras.get("targets"))
        self._followed, self._following = (
            [v for pair in self.pairs.values() for v in pair[i].trainable.values()] for i in (0, 1)
        )
        self._compiled_follow = Compiled(self._follow)

    def _follow(self, tau: float) -> None:
        assign_all(self._following, get_target_updates(self._followed, self._following, tau))

    def setup_param_noise(self) -> None:
        self.perturbed_actor: NumpyNetwork | None = None
        self._noises = NoiseByCopy()

    def setup_actor_optimizer(self) -> None:
        self.actor_optimizer = MpiAdam(self.actor.trainable_vars, comm=self._comm)

    def _actor_gradients(self, inputs: Inputs, step: tf.Tensor, batch: Transitions) -> list[tf.Tensor]:
        """The actor's loss, which is Eq. 6 of Henderson et al. (2017) negated, followed by its gradients."""
        critic = self.value_function.critic
        with tf.GradientTape() as actor_tape:
            action = self.actor(batch.obs0)
        picks = None if inputs.picks is None else tf.gather(inputs.picks, step)

        def loss_and_slope(masks: Masks) -> tuple[tf.Tensor, tf.Tensor]:
            with tf.GradientTape() as tape:
                tape.watch(action)
                passes = (critic.cautious if self.target_q == "cautious" else critic.forward)(batch.obs0, masks, action)
                Q = self._in_return_range(acting_value(passes, critic.risk, picks))
                loss = -tf.reduce_mean(denormalize(Q, None if self.unit_free else self.ret_rms))
            return loss, tape.gradient(loss, action)

        loss, slope = inputs.actor_masks.at(step).choose_form(loss_and_slope)
        return [loss, *actor_tape.gradient(action, self.actor.trainable_vars, slope, unconnected_gradients="zero")]

    def setup_critic_optimizer(self) -> None:
        self.critic_optimizer = MpiAdam(self.critic.trainable_vars, comm=self._comm)

    def _target_Q(self, batch: Transitions, masks: Masks) -> tf.Tensor:
        """[B], r + γ · Q′(s′, μ′(s′)), in units of return. A cautious target has a second row, for the passes."""
        action = self.target_actor(batch.obs1)
        if batch.noise1 is not None:
            action = tf.clip_by_value(action + batch.noise1, *self.action_range)
        if self.target_q == "unmasked":
            Q_obs1 = self.target_critic.unmasked(batch.obs1, action)
        elif self.target_q == "cautious" and self.target_critic.running_variables:
            passes = masks.choose_form(lambda chosen: self.target_critic.cautious(batch.obs1, chosen, action))
            Q_obs1 = tf.stack([self.target_critic.unmasked(batch.obs1, action), tf.reduce_mean(passes, axis=0)])
        else:
            passes = self.target_critic.passes_in_either_form(batch.obs1, masks, action)
            risk = -self.target_pessimism if self.target_q == "lower" else 0.0
            Q_obs1 = tf.reduce_min(passes, axis=0) if self.target_q == "min" else acting_value(passes, risk)
        return batch.rewards + self.gamma * (1 - batch.terminals1) * denormalize(Q_obs1, self.ret_rms)

    def _true_target_Q(self, batch: Transitions, masks: Masks) -> tf.Tensor:
        targets = self._target_Q(batch, masks)
        return targets[0] if targets.shape.rank == 2 else targets

    def _in_return_range(self, outputs: tf.Tensor) -> tf.Tensor:
        return (
            outputs if tuple(self.return_range) == (-np.inf, np.inf) else tf.clip_by_value(outputs, *self.return_range)
        )

    def setup_popart(self) -> None:
        """Choose the critics whose predictions are kept when the scale of returns moves."""
        critics = [self.value_function.critic, self.target_critic]
        self._preserved = critics if self.enable_popart else []
        self.ret_rms.begin()
        self._add_rewards = Compiled(partial(self.ret_rms.update, preserve=critics))
        if not (
            self.normalize_returns or self.unit_free
        ):  # a loaded critic may have been fitted to standardised targets
            self.ret_rms.fold_into(critics)
        elif self.enable_popart or self.unit_free:
            self.target_critic.require_rescale()

    def _target_totals(self, inputs: Inputs, step: tf.Tensor) -> list[tf.Tensor]:
        targets = self._true_target_Q(inputs.batches.at(step), inputs.target_masks.at(step))
        return [tf.stack([tf.reduce_sum(targets), tf.reduce_sum(tf.square(targets)), float(targets.shape[0])])]

    def setup_stats(self) -> None:
        self.stats_sample: Arrays | None = None
        self._compiled_preview = Compiled(self._preview)

    def step(
        self, obs: Observations, apply_noise: bool = True, compute_Q: bool = True
    ) -> tuple[np.ndarray, np.ndarray | None, None, None]:
        """Actions [B, m] in [−1, 1], and Q [B, 1] at the noise-free ones. This runs at every environment step."""
        flat, actor = self._flat(obs), self._held_actor or self.current_agent().actor.network
        if apply_noise and self.param_noise:
            if not (self.perturbed_actor and self._held_actor):
                self._renew_perturbed_actor()
            actor = cast(NumpyNetwork, self.perturbed_actor)
        action = np.tanh(actor(flat))
        if apply_noise and self.action_noise:
            action += self._noises.draw(self.action_noise, len(action))
        q = None
        if compute_Q:
            q = (agent := self.current_agent()).flat_passes(flat).mean(axis=0)[:, None] * agent.reward_scale
        return np.minimum(np.maximum(action, self.action_range[0]), self.action_range[1]), q, None, None

    def store_transition(
        self,
        obs0: Observations,
        action: ArrayLike,
        reward: ArrayLike,
        obs1: Observations,
        terminal1: ArrayLike,
        *,
        visited: int | None = None,
    ) -> None:
        """Add a batch of transitions to the replay buffer and the normaliser. Every rank must call this.

        If only the first of them took place, and the others are retold in hindsight, `visited` is their number.
        """
        obs0 = self._flat(obs0)
        columns = obs0, action, np.multiply(reward, self.reward_scale), self._flat(obs1), terminal1
        if self.unit_free:
            self._follow_the_units(obs0, np.ravel(columns[2]))
        if is_replaced(self.memory, "append"):
            for ob0, ac, r, ob1, terminal in zip(*(np.reshape(one, (len(obs0), -1)) for one in columns), strict=True):
                self.memory.append(ob0, ac, r.item(), ob1, terminal.item())
        elif len(obs0):
            self.memory.extend(len(obs0), *columns)
        self.remember(obs0[:visited])
        if self.ob_rms:
            self.ob_rms.update(obs0, self.lr_factor)  # sums over ranks

    def _follow_the_units(self, obs: np.ndarray, rewards: np.ndarray) -> None:
        """Unless returns are standardised, the critic's unit is the root mean square of the rewards."""
        if not self.pairs:
            self.initialize()
        if not self.memory.nb_entries:
            self.memory.origin = obs[0].copy()
        if not self.normalize_returns:
            self._add_rewards(
                mpi.total(mpi.or_world(self._comm), np.array([0, rewards @ rewards, len(rewards)], float))
            )

    def train(self, steps: int | None = None) -> tuple[Any, Any]:
        """One gradient step, which gives the critic's and the actor's loss.

        With `steps`, that many run in one compiled loop, each followed by `update_target_net`, and the losses are
        arrays. The actor's loss is NaN in a step that it sits out.
        """
        if not self.pairs:
            self.initialize()
        losses = self._loop(steps or 1, self._draw_inputs(steps or 1, move_targets=steps is not None))
        if not np.isfinite(losses).all():
            raise DivergenceError("Training diverged: DDPG's losses are no longer finite. Try smaller learning rates.")
        if self.actor_delay > 1:
            numbers = self.critic_optimizer.t.numpy() - np.arange(len(losses))[::-1]
            losses[numbers % self.actor_delay != 0, 1] = np.nan
        if steps:
            return losses[:, 0], losses[:, 1]
        self.redraw_masks(self.streams.masks)
        return float(losses[0, 0]), float(losses[0, 1])

    def _train_step(self, inputs: Inputs, over_ranks: AllMean) -> tf.Tensor:
        if self.normalize_returns:
            [totals] = over_ranks(self._target_totals)
            xla(lambda totals: self.ret_rms.update(totals * mpi.or_world(self._comm).size, self._preserved))(totals)
        gradient, losses = over_ranks(self._gradients)  # measure, and average
        xla(partial(self._apply, inputs.move_targets))(gradient, inputs.actor_lr, inputs.critic_lr)
        return losses

    def _gradients(self, inputs: Inputs, step: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The actor's and the critic's flat gradient, from the same weights and minibatch, and their two losses."""
        batch = inputs.batches.at(step)
        critic_target = self._in_return_range(
            normalize(self._target_Q(batch, inputs.target_masks.at(step)), self.ret_rms)
        )
        # The one change from baselines: the critic's own loss, such as the α-energy, and the mean of its passes.
        critic_loss, critic_grads = self.value_function.critic.loss_and_gradients(
            batch.obs0, critic_target, inputs.critic_masks.at(step), batch.actions, inputs.l2
        )
        idle = [tf.zeros(()), *(tf.zeros(variable.shape) for variable in self.actor.trainable_vars)]
        actor_loss, *actor_grads = self._if_actor_moves(1, lambda: self._actor_gradients(inputs, step, batch), idle)
        gradients = [*actor_grads, *critic_grads]
        if self.clip_norm is not None:
            gradients = [tf.clip_by_norm(gradient, self.clip_norm) for gradient in gradients]
        return flatten(gradients), tf.stack([critic_loss, actor_loss])

    def _apply(self, move_targets: bool, gradient: tf.Tensor, actor_lr: tf.Tensor, critic_lr: tf.Tensor) -> None:
        split = self.actor_optimizer.flat.size
        self._decay(self.critic, critic_lr)
        self.critic_optimizer.apply(gradient[split:], critic_lr)

        def move_actor() -> list[tf.Tensor]:
            self._decay(self.actor, actor_lr)
            self.actor_optimizer.apply(gradient[:split], actor_lr)
            if move_targets:
                self.update_target_net()
            return []

        self._if_actor_moves(0, move_actor, [])

    def _decay(self, model: Model, rate: tf.Tensor) -> None:
        """Under a layer norm only a matrix's direction counts, and the larger it grows, the slower Adam turns it."""
        for matrix in model.hidden_matrices if self.weight_decay else ():
            matrix.assign(matrix * (1 - self.weight_decay * rate / self._loop.rate_factor))

    def _if_actor_moves(
        self, ahead: int, then: Callable[[], list[tf.Tensor]], otherwise: list[tf.Tensor]
    ) -> list[tf.Tensor]:
        """Branch on whether the critic's last gradient step, or the one `ahead` of it, also updates the actor."""
        if self.actor_delay == 1:
            return then()
        return tf.cond(tf.equal((self.critic_optimizer.t + ahead) % self.actor_delay, 0), then, lambda: otherwise)

    def initialize(self, sess: object = None) -> None:
        """Give all ranks the weights of rank 0, and start the optimisers and the target networks."""
        self._comm = comm = mpi.or_world(self._comm)
        self.set_state(comm.bcast(self.get_state()))
        self.setup_target_network_updates()
        self.setup_actor_optimizer()
        self.setup_critic_optimizer()
        self.setup_popart()
        self.critic_optimizer.require_own_update()
        changed = [
            *self.actor_optimizer.variables,
            *self.critic_optimizer.variables,
            *self._following,
            self.ret_rms.totals,
            *self.value_function.critic.running_variables,
        ]
        self._loop = step_loop(self._train_step, changed, comm, self._local_sgd)

    def update_target_net(self) -> None:
        if not self.pairs:
            self.initialize()
        (self._compiled_follow if tf.executing_eagerly() else self._follow)(self.tau)

    def get_stats(self) -> dict[str, float]:
        """The normalisers, and the networks on one minibatch that is drawn at the first call."""
        self.stats_sample = self.stats_sample or self._sample(self.batch_size)
        obs, value = self.stats_sample["obs0"], self.value_function
        action = np.tanh(self.numpy_actor()(obs))
        outputs = {
            "Q": value.passes(self.normalize(obs), self.stats_sample["actions"]).mean(axis=0),
            "actor_Q": value.passes(self.normalize(obs), action).mean(axis=0),
            "action": action,
            **({"perturbed_action": np.tanh(self.perturbed_actor(obs))} if self.perturbed_actor else {}),
        }
        stats = {f"reference_{name}_mean": values.mean() for name, values in outputs.items()}
        stats |= {f"reference_{name}_std": reduce_std(values) for name, values in outputs.items()}
        if self.ob_rms:
            stats |= {"obs_rms_mean": self.ob_rms.mean.mean(), "obs_rms_std": self.ob_rms.std.mean()}
        if self.normalize_returns:
            stats |= {"ret_rms_mean": self.ret_rms.mean, "ret_rms_std": self.ret_rms.std}
        return {name: float(value) for name, value in stats.items()} | (
            self.param_noise.get_stats() if self.param_noise else {}
        )

    def adapt_param_noise(self) -> float:
        """Adapt the noise to how far a new perturbation moves the actions, on all ranks. Gives that distance."""
        if self.param_noise is None:
            return 0.0
        obs = self._sample(self.batch_size)["obs0"]
        distance = np.sqrt(
            np.mean(np.square(np.tanh(self._perturbed("probe")(obs)) - np.tanh(self.numpy_actor()(obs))))
        )
        mean_distance = float(mpi.average(mpi.or_world(self._comm), np.array([distance]))[0])
        self.param_noise.adapt(mean_distance)
        return mean_distance

    def reset(self, copy: int | None = None) -> None:
        """Start an episode: reset the action noise, and perturb the actor anew. With `copy`, reset only its noise."""
        for number, noise in enumerate(self._noises.processes(self.action_noise)):
            if copy in (None, number):
                noise.reset()
        if copy is None:
            self.perturb_actor()

    # Beyond baselines.

    def perturb_actor(self) -> None:
        self.perturbed_actor = self._perturbed("perturbed") if self.param_noise else None

    def _perturbed(self, role: str) -> NumpyNetwork:
        assert self.param_noise
        stddev, rng = self.param_noise.current_stddev, self.streams.actions
        return self.numpy_actor(role, get_perturbed_actor_updates(self.actor, self.actor_arrays(), stddev, rng))

    def _renew_perturbed_actor(self) -> None:
        """Its weights last an episode, but it follows the normaliser."""
        old = self.perturbed_actor
        self.perturbed_actor = self.numpy_actor("perturbed", old.weights) if old else self._perturbed("perturbed")

    @contextmanager
    def holding_still(self) -> Iterator[None]:
        """Within it, `step` and `store_transition` take a runner's flat observations, and assume fixed weights."""
        self._held_actor = self.numpy_actor()
        if self.perturbed_actor:
            self._renew_perturbed_actor()
        try:
            yield
        finally:
            self._held_actor = None

    def _flat(self, obs: Observations) -> np.ndarray:
        return obs if self._held_actor else np.atleast_2d(self.observations.flatten_finite(obs))

    def random_actions(self, copies: int) -> np.ndarray:
        return self.streams.actions.uniform(*self.action_range, (copies, self.actor.nb_actions))

    def use_streams(self, streams: Streams) -> None:
        self.streams, value = streams, self.value_function
        for noise in self._noises.processes(self.action_noise):
            if isinstance(noise, ActionNoise):
                noise.rng = streams.actions
        if self.memory is not None:  # scripts that only act give none
            self.memory.rng = streams.batches
        draw = value.critic.draw_masks
        drawn = draw(streams.masks), Masks() if self.target_q == "unmasked" else draw(streams.masks)
        if value.has_fixed_masks and not self.critic.separate_masks:
            drawn = value.masks, Masks() if self.target_q == "unmasked" else value.masks
        if "masks" not in self.extras:  # unless they were loaded
            self.actor_masks, self.target_masks = drawn

    def preview(self, fresh: Arrays) -> np.ndarray:
        """[K + 2, B] for new transitions: the passes at the action taken, the targets, and Q at the actor's action."""
        batch = Transitions.of(
            fresh | {"rewards": fresh["rewards"] * self.reward_scale}, self.normalize, len(fresh["rewards"])
        )
        return self._compiled_preview(batch, self.value_function.masks, self.target_masks).numpy()

    def _preview(self, batch: Transitions, masks: Masks, target_masks: Masks) -> tf.Tensor:
        obs, actions = (
            tf.concat([batch.obs0, batch.obs0], axis=0),
            tf.concat([batch.actions, self.actor(batch.obs0)], axis=0),
        )
        passes = denormalize(self.value_function.critic.passes_in_either_form(obs, masks, actions), self.ret_rms)
        taken, preferred = tf.split(passes, 2, 1)
        return tf.concat([taken, [self._true_target_Q(batch, target_masks), tf.reduce_mean(preferred, axis=0)]], axis=0)

    def _draw_inputs(self, steps: int, move_targets: bool) -> Inputs:
        rng, value = self.streams.masks, self.value_function
        batches = self._minibatches(steps)
        if self.target_noise:
            normal = self.streams.batches.standard_normal(batches.actions.shape, np.float32)
            batches = batches._replace(noise1=np.float32(self.target_noise) * normal.clip(-_NOISE_CUT, _NOISE_CUT))
        masks = [
            value.training_masks(rng, steps, one) if one.keep else one
            for one in (value.masks, self.actor_masks, self.target_masks)
        ]
        picks = value.critic.draw_picks(rng, (steps, self.batch_size))
        l2 = np.asarray(self._l2(), np.float32) if self._l2() else 0.0
        factor = self.lr_factor * self._loop.rate_factor
        actor_lr, critic_lr = (np.asarray(factor * rate, np.float32) for rate in (self.actor_lr, self.critic_lr))
        constants = (self.gamma, self.tau, self.clip_norm, self.target_pessimism, self.actor_delay, self.weight_decay)
        return Inputs(batches, masks[0], masks[1], masks[2], picks, l2, actor_lr, critic_lr, move_targets, constants)

    def _l2(self) -> float:
        return self.critic_l2_reg

    def _minibatches(self, steps: int) -> Transitions:
        """Where the buffer keeps observations less an origin, they are standardised from there, all in float32."""
        count, standardizer = steps * self.batch_size, self._standardizer()
        if is_replaced(self.memory, "sample") or self.memory.origin is None or standardizer is None:
            return Transitions.of(self._sample(count), self.normalize, steps, self.batch_size)
        rows = self.memory.sample_as_kept(count)
        return Transitions.of(rows, standardizer.counting_from(self.memory.origin).__call__, steps, self.batch_size)

    def _sample(self, count: int) -> Arrays:
        return {name: values.reshape(count, -1) for name, values in self.memory.sample(count).items()}

    def restore(self, saved: State, with_masks: bool = True) -> None:
        super().restore(saved, with_masks)
        if self.pairs:
            self.setup_popart()

    def get_learner_state(self) -> State:
        """What all ranks share in a checkpoint, besides the agent."""
        adam = {"actor": self.actor_optimizer.get_state(), "critic": self.critic_optimizer.get_state()}
        return {"targets": self.get_targets(), "adam": adam}

    def set_learner_state(self, state: State) -> None:
        self.set_targets(state["targets"])
        self.actor_optimizer.set_state(state["adam"]["actor"])
        self.critic_optimizer.set_state(state["adam"]["critic"])

    def get_exploration_state(self) -> State:
        """Each rank's own part of a checkpoint."""
        return self._noises.get_state(self.action_noise) | {
            "masks": self.get_masks(),
            "param_noise_stddev": self.param_noise and self.param_noise.current_stddev,
            "perturbed_actor": self.perturbed_actor and self.perturbed_actor.weights,
            "reference": self.stats_sample,
        }

    def set_exploration_state(self, state: State) -> None:
        self.set_masks(state["masks"])
        self._noises.set_state(self.action_noise, state)
        self.stats_sample = state["reference"]
        if self.param_noise:
            self.param_noise.current_stddev = state["param_noise_stddev"]
            self.perturbed_actor = self.numpy_actor("perturbed", state["perturbed_actor"])
