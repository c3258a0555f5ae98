"""The DDPG agent: acting with exploration, storing, and training."""

from typing import Any

import numpy as np
import tensorflow as tf
from gymnasium import spaces

from baselines_bnn.agents.agent import Agent
from baselines_bnn.agents.value import ValueFunction
from baselines_bnn.base import mpi
from baselines_bnn.base.errors import TrainingError, UsageError
from baselines_bnn.base.ranges import check_ranges
from baselines_bnn.bnn.masks import Masks
from baselines_bnn.bnn.option import AlphaBNN
from baselines_bnn.common.mpi_running_mean_std import RunningMeanStd
from baselines_bnn.ddpg._update import DDPGUpdate, MaskSets, Transitions
from baselines_bnn.ddpg.memory import Memory
from baselines_bnn.ddpg.models import Actor, Critic
from baselines_bnn.ddpg.noise import ActionNoise, AdaptiveParamNoiseSpec
from baselines_bnn.nn.numpy_network import NumpyNetwork
from baselines_bnn.training.loop import Streams

__all__ = ["DDPG"]


class DDPG(Agent):
    """`step` and the replay buffer have actions in [−1, 1], as in baselines; `predict` has the environment's."""

    kind = "DDPG"
    initial_state = None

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
        observation_space: Any = None,
        action_space: Any = None,
        comm: Any = None,
    ) -> None:
        check_ranges(locals() | {"critic": None})  # here a network, not the flag of that name
        if tau > 1:
            raise UsageError(f"tau, the rate at which the target networks follow, must be at most 1, not {tau}.")
        if target_q != "unmasked" and critic.alpha_bnn is None:
            raise UsageError(f"target_q={target_q!r} needs the α-BNN critic.")
        ob_space = spaces.Box(-np.inf, np.inf, observation_shape) if observation_space is None else observation_space
        ac_space = spaces.Box(-1.0, 1.0, action_shape) if action_space is None else action_space
        super().__init__(ob_space, ac_space, RunningMeanStd if normalize_observations else None, observation_range)
        self._centre, self._half_range = _centre_and_half_range(self.action_space)
        self._unit_range = not self._centre.any() and (self._half_range == 1).all()
        self.actor, self.critic, self.memory = actor, critic, memory
        self.param_noise, self.action_noise = param_noise, action_noise
        self.gamma, self.tau, self.batch_size = gamma, tau, int(batch_size)
        self.normalize_returns, self.enable_popart = normalize_returns, enable_popart
        self.observation_range, self.action_range, self.return_range = observation_range, action_range, return_range
        self.critic_l2_reg, self.actor_lr, self.critic_lr, self.clip_norm = (
            critic_l2_reg,
            actor_lr,
            critic_lr,
            clip_norm,
        )
        self.reward_scale = reward_scale
        self.target_q, self.target_pessimism = target_q, target_pessimism
        self._comm = comm
        if self.ob_rms:
            self.ob_rms.comm = comm

        is_box = isinstance(self.observation_space, spaces.Box)
        self.input_shape = self.observation_space.shape if is_box else (self._observations.size,)
        self._actor = actor.build(self.input_shape)
        self.value_function = ValueFunction(critic.build(self.input_shape, actor.nb_actions))
        self._numpy_actor = NumpyNetwork(self._actor, self)
        self._perturbed, self._probe = (NumpyNetwork(self._actor, self) if param_noise else None for _ in range(2))
        self._reference: dict[str, np.ndarray] | None = None
        self._learner: DDPGUpdate | None = None
        self._use_streams(Streams())

    def initialize(self, sess: Any = None) -> None:
        """Give all ranks the weights of rank 0, and start the optimisers and the target networks from them."""
        self._comm = mpi.or_world(self._comm)
        self.set_state(self._comm.bcast(self.get_state()))
        self._learner = DDPGUpdate(self, self._comm)

    def step(self, obs: Any, apply_noise: bool = True, compute_Q: bool = True) -> tuple[Any, Any, None, None]:
        """Actions [B, m] in [−1, 1], and Q [B, 1] at the noise-free ones."""
        x = np.atleast_2d(self._flatten(obs))
        self.refresh_actor()
        if self._perturbed and not self._perturbed.get_state():
            self._perturb(self._perturbed)
        noise_free = self._noise_free(x)
        q = self.value_function.passes(self.normalize(x), noise_free).mean(axis=0)[:, None] if compute_Q else None
        return self._explore(x) if apply_noise else np.clip(noise_free, *self.action_range), q, None, None

    def store_transition(self, obs0: Any, action: Any, reward: Any, obs1: Any, terminal1: Any) -> None:
        """Add a batch of transitions to the replay buffer and the normaliser. Every rank must call this."""
        self._store(np.atleast_2d(self._flatten(obs0)), action, reward, self._flatten(obs1), terminal1)

    def train(self) -> tuple[float, float]:
        """One gradient step. Gives the critic's and the actor's loss."""
        critic_loss, actor_loss = self._train(1, move_targets=False)[0]
        self._next_masks()
        return float(critic_loss), float(actor_loss)

    def update_target_net(self) -> None:
        self._update.move_targets()

    def adapt_param_noise(self) -> float:
        """Measure how far the present noise moves actions, on all ranks, and adapt it. Gives that distance."""
        if self.param_noise is None or self._probe is None:
            return 0.0
        x = self._sample(self.batch_size)["obs0"]
        self.refresh_actor()
        self._perturb(self._probe)
        local = np.sqrt(np.mean(np.square(np.tanh(self._probe(x)) - self._noise_free(x))))
        distance = float(mpi.average(mpi.or_world(self._comm), np.array([local]))[0])
        self.param_noise.adapt(distance)
        return distance

    def reset(self) -> None:
        """Start an episode: reset the action noise, and perturb the present actor anew."""
        if self.action_noise:
            self.action_noise.reset()
        if self._perturbed:
            self.refresh_actor()
            self._perturb(self._perturbed)

    def get_stats(self) -> dict[str, float]:
        """The normalisers, and the networks on one minibatch that is drawn at the first call."""
        if self._reference is None:
            self._reference = self._sample(self.batch_size)
        x = self._reference["obs0"]
        self.refresh_actor()
        outputs = {
            "Q": self.value_function.passes(self.normalize(x), self._reference["actions"]).mean(axis=0),
            "actor_Q": self.value_function.passes(self.normalize(x), self._noise_free(x)).mean(axis=0),
            "action": self._noise_free(x),
            **({"perturbed_action": np.tanh(self._perturbed(x))} if self._perturbed else {}),
        }
        stats = {
            f"reference_{name}_{f.__name__}": f(values) for name, values in outputs.items() for f in (np.mean, np.std)
        }
        if self.ob_rms:
            stats |= {"obs_rms_mean": self.ob_rms.mean.mean(), "obs_rms_std": self.ob_rms.std.mean()}
        if self.normalize_returns:
            stats |= dict(zip(("ret_rms_mean", "ret_rms_std"), self.value_function.scale.moments(), strict=True))
        return {name: float(value) for name, value in stats.items()} | (
            self.param_noise.get_stats() if self.param_noise else {}
        )

    # Acting.

    def _noise_free(self, x: np.ndarray) -> np.ndarray:
        return np.tanh(self._numpy_actor(x))

    def _explore(self, x: np.ndarray) -> np.ndarray:
        """This runs at every environment step."""
        action = np.tanh((self._perturbed or self._numpy_actor)(x))
        if self.action_noise:
            action += self.action_noise()
        if self.action_noise or self.action_range != (-1, 1):
            action = action.clip(*self.action_range)
        return action

    def _to_env(self, action: np.ndarray) -> Any:
        return self.decode_action(action if self._unit_range else action * self._half_range + self._centre)

    def act_as_refreshed(self, flat: np.ndarray, rng: np.random.Generator | None) -> Any:
        return self._to_env(self._noise_free(flat))

    def _perturb(self, copy: NumpyNetwork) -> None:
        assert self.param_noise
        weights, stddev = dict(self._numpy_actor.get_state()), np.float32(self.param_noise.current_stddev)
        for name in self.actor.perturbable():
            weights[name] = weights[name] + stddev * self._streams.actions.standard_normal(
                weights[name].shape, np.float32
            )
        copy.set_state(weights)

    def _critic_action(self, flat: np.ndarray, action: Any) -> np.ndarray:
        if action is None:
            self.refresh_actor()
            return self._noise_free(flat)
        if np.size(action) != len(flat) * self.actor.nb_actions or not np.isfinite(action).all():
            raise UsageError(f"Expected {len(flat)} finite action(s) of shape {self.action_space.shape}.")
        return (np.reshape(action, (len(flat), -1)) - self._centre) / np.where(self._half_range, self._half_range, 1)

    def action_graph(self, obs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        action = self.actor(obs)
        return action * self._half_range + self._centre, action

    # Training.

    @property
    def _update(self) -> DDPGUpdate:
        if self._learner is None:
            self.initialize()
        assert self._learner
        return self._learner

    def _use_streams(self, streams: Streams) -> None:
        self._streams = streams
        if self.memory is not None:
            self.memory.rng = streams.batches
        if isinstance(self.action_noise, ActionNoise):
            self.action_noise.rng = streams.actions
        draw = self.value_function.critic.draw_masks
        self._actor_masks = draw(streams.masks)
        self._target_masks = Masks() if self.target_q == "unmasked" else draw(streams.masks)

    def _store(self, obs0: np.ndarray, action: Any, reward: Any, obs1: np.ndarray, terminal1: Any) -> None:
        self.memory.extend(len(obs0), obs0, action, np.multiply(reward, self.reward_scale), obs1, terminal1)
        self.remember(obs0)
        if self.ob_rms:
            self.ob_rms.update(obs0)

    def _sample(self, count: int) -> dict[str, np.ndarray]:
        if self.memory is None:
            raise UsageError("A loaded agent has no replay buffer: to train it further, pass load_path to learn.")
        return {name: values.reshape(count, -1) for name, values in self.memory.sample(count).items()}

    def _transitions(self, raw: dict[str, np.ndarray], *leading: int) -> Transitions:
        obs0, obs1 = (self.normalize(raw[name]).reshape(*leading, -1) for name in ("obs0", "obs1"))
        rewards, terminals = (raw[name].astype(np.float32).reshape(leading) for name in ("rewards", "terminals1"))
        return Transitions(obs0, raw["actions"].astype(np.float32).reshape(*leading, -1), rewards, obs1, terminals)

    def _train(self, steps: int, move_targets: bool = True) -> np.ndarray:
        """[steps, 2] losses of that many gradient steps."""
        rng, value = self._streams.masks, self.value_function
        batches = self._transitions(self._sample(steps * self.batch_size), steps, self.batch_size)
        current = (value.masks, self._actor_masks, self._target_masks)
        masks = MaskSets(*(value.training_masks(rng, steps, one) if one.keep else one for one in current))
        picks = value.critic.draw_picks(rng, (steps, self.batch_size))
        losses = self._update(batches, masks, picks, self._l2(), move_targets)
        if not np.isfinite(losses).all():
            raise TrainingError("Training diverged: DDPG's losses are no longer finite. Try smaller learning rates.")
        return losses

    def _l2(self) -> float:
        return self.critic_l2_reg

    def _next_masks(self) -> None:
        current = (self.value_function.masks, self._actor_masks, self._target_masks)
        following = (self.value_function.next_masks(self._streams.masks, one) if one.keep else one for one in current)
        self.value_function.masks, self._actor_masks, self._target_masks = following

    # Saving.

    def _architecture(self) -> dict[str, Any]:
        return {
            "network": self.actor.choice.describe(),
            "critic_network": self.critic.choice.describe(),
            "action_layer": self.critic.action_layer,
            "observation_range": list(self.observation_range),
            "reward_scale": self.reward_scale,
        }

    @staticmethod
    def from_architecture(
        ob_space: Any,
        ac_space: Any,
        *,
        alpha_bnn: AlphaBNN | None,
        network: Any,
        critic_network: Any,
        action_layer: int,
        **keywords: Any,
    ) -> "DDPG":
        actor = Actor(ac_space.low.size, network=network)
        critic = Critic(network=critic_network, alpha_bnn=alpha_bnn, action_layer=action_layer)
        no_memory: Any = None
        return DDPG(actor, critic, no_memory, (), (), observation_space=ob_space, action_space=ac_space, **keywords)

    def get_state(self) -> dict[str, Any]:
        return {**super().get_state(), "actor": self._actor.get_state()}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self._actor.set_state(state["actor"])

    def _get_exploration_state(self) -> dict[str, Any]:
        return {
            "masks": {"actor": list(self._actor_masks.keep), "target": list(self._target_masks.keep)},
            "param_noise_stddev": self.param_noise and self.param_noise.current_stddev,
            "perturbed_actor": self._perturbed and self._perturbed.get_state(),
            "ou_noise": getattr(self.action_noise, "x_prev", None),
            "reference": self._reference,
        }

    def _set_exploration_state(self, state: dict[str, Any]) -> None:
        sets = (state["masks"][name] for name in ("actor", "target"))
        self._actor_masks, self._target_masks = (
            self.value_function.critic.given_masks(s) if s else Masks() for s in sets
        )
        if self.param_noise and self._perturbed:
            self.param_noise.current_stddev = state["param_noise_stddev"]
            self._perturbed.set_state(state["perturbed_actor"])
        if state["ou_noise"] is not None:
            self.action_noise.x_prev = state["ou_noise"]  # type: ignore[union-attr]
        self._reference = state["reference"]


def _centre_and_half_range(space: Any) -> tuple[np.ndarray, np.ndarray]:
    if not isinstance(space, spaces.Box):
        raise UsageError(f"DDPG needs continuous actions (a Box), not {space}: use PPO or TRPO.")
    if not space.is_bounded():
        raise UsageError(
            "DDPG needs actions with finite bounds, to which it scales its output: bound them, or use PPO."
        )
    low, high = space.low.ravel() / 2, space.high.ravel() / 2
    return (high + low).astype(np.float32), (high - low).astype(np.float32)
