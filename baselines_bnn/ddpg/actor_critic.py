"""DDPG's networks and masks, and how they are saved. ddpg_learner.py adds exploration and training."""

import numpy as np
import tensorflow as tf

from baselines_bnn.agents.actors import Actions
from baselines_bnn.agents.model import DDPG_KIND
from baselines_bnn.bnn.critic import Critic as QFunction
from baselines_bnn.bnn.masks import Masks
from baselines_bnn.common.mpi_running_mean_std import choose_normalizer
from baselines_bnn.ddpg.models import Actor, Critic
from baselines_bnn.envs.spaces import require_bounded_actions
from baselines_bnn.envs.types import Space
from baselines_bnn.errors import UsageError
from baselines_bnn.learners import registry
from baselines_bnn.learners.learner import Learner
from baselines_bnn.learners.overrides import refuse_replaced
from baselines_bnn.learners.value import ValueFunction
from baselines_bnn.nn.layers import Network
from baselines_bnn.storage.archives import State
from baselines_bnn.system.runtime import placed


class ActorCritic(Learner):
    """The networks have actions in [−1, 1]; `predict` and `posterior` have the environment's."""

    kind = DDPG_KIND
    actor_masks: Masks  # the critic's, when it scores the actor
    target_masks: Masks  # empty for the unmasked target
    target_actor: Actor
    target_critic: QFunction

    @placed()
    def __init__(
        self,
        actor: Actor,
        critic: Critic,
        ob_space: Space,
        ac_space: Space,
        normalize_observations: bool,
        observation_range: tuple[float, float],
        reward_scale: float,
        exact_normalizer: bool,
        unit_free: bool,
    ) -> None:
        for model in (actor, critic):
            refuse_replaced(model, ["__call__"], "give Actor or Critic a Keras builder as network=")
        require_bounded_actions(ac_space)
        super().__init__(
            ob_space,
            ac_space,
            choose_normalizer(normalize_observations, exact_normalizer, unit_free),
            observation_range,
        )
        self.actor, self.critic, self.reward_scale = actor, critic, reward_scale
        self.actions, self.unit_free = Actions(ac_space, scaled=True), unit_free
        self.actor_network = actor.build(self.input_shape)
        self.value_function = ValueFunction(critic.build(self.input_shape, actor.nb_actions), unit_free)
        self.pairs: dict[str, tuple[Network, Network]] = {}  # each network and its target, once there are targets
        registry.add(self, "ddpg" if actor.name == "actor" else actor.name)

    def get_trainable_variables(self) -> list[tf.Variable]:
        return [*self.actor.trainable_vars, *self.critic.trainable_vars]

    def build_targets(self) -> None:
        self.target_actor = self.actor.unbuilt_copy()
        self.target_critic = self.critic.unbuilt_copy().build(self.input_shape, self.actor.nb_actions)
        self.target_critic.prior = self.value_function.critic.prior
        self.pairs = {
            "actor": (self.actor_network, self.target_actor.build(self.input_shape)),
            "critic": (self.value_function.critic.network, self.target_critic.network),
        }
        online, target = ({id(v) for v in network.variables.values()} for network in self.pairs["critic"])
        if online & target:
            raise UsageError("The critic's builder must make new variables on each call, but two calls shared some.")

    def get_targets(self) -> State:
        return {name: target.get_state() for name, (_, target) in self.pairs.items()}

    def set_targets(self, state: State | None) -> None:
        """None makes them equal to the networks that they follow. A model of format 1 has no targets."""
        for name, (online, target) in self.pairs.items():
            target.set_state(state[name] if state else online.get_state())

    def redraw_masks(self, rng: np.random.Generator) -> None:
        value = self.value_function
        following = (
            value.next_masks(rng, one) if one.keep else one
            for one in (value.masks, self.actor_masks, self.target_masks)
        )
        value.masks, self.actor_masks, self.target_masks = following

    def get_masks(self) -> State:
        return {"actor": list(self.actor_masks.keep), "target": list(self.target_masks.keep)}

    def set_masks(self, masks: State) -> None:
        given = self.value_function.critic.given_masks
        self.actor_masks = given(masks["actor"])
        self.target_masks = given(masks["target"]) if masks["target"] else self.target_masks

    def saved_form(self) -> State:
        saved, targets = super().saved_form(), self.get_targets() or self.extras.get("targets")
        return saved | {"extras": saved["extras"] | {"targets": targets, "masks": self.get_masks()}}

    def restore(self, saved: State, with_masks: bool = True) -> None:
        super().restore(saved, with_masks)
        self.set_targets(self.extras.get("targets"))
        if "masks" in self.extras:
            self.set_masks(self.extras["masks"])

    def _architecture(self) -> State:
        return {
            "network": self.actor.choice.describe(),
            "critic_network": self.critic.choice.describe(),
            "action_layer": self.critic.action_layer,
            "observation_range": list(self.observation_range),
            "reward_scale": self.reward_scale,
        }
