"""DDPG's target networks."""

from typing import Any

from baselines_bnn.ddpg.agent import ActorCritic
from baselines_bnn.errors import UsageError


class Targets:
    """Copies of an agent's actor and critic, which follow them slowly."""

    def __init__(self, agent: ActorCritic) -> None:
        self.actor = agent.actor.unbuilt_copy()
        self.critic = agent.critic.unbuilt_copy().build(agent.input_shape, agent.actor.nb_actions)
        self.pairs = {
            "actor": (agent.actor.build(agent.input_shape), self.actor.build(agent.input_shape)),
            "critic": (agent.value_function.critic.network, self.critic.network),
        }
        self.critic.prior = agent.value_function.critic.prior
        online, target = ({id(v) for v in network.variables.values()} for network in self.pairs["critic"])
        if online & target:
            raise UsageError("The critic's builder must make new variables on each call, but two calls shared some.")
        self.set_state(None)

    @property
    def variables(self) -> list[Any]:
        return [variable for _, target in self.pairs.values() for variable in target.trainable.values()]

    def follow(self, tau: float) -> None:
        for online, target in self.pairs.values():
            for name, variable in target.trainable.items():
                variable.assign((1 - tau) * variable + tau * online.variables[name])

    def get_state(self) -> dict[str, Any]:
        return {name: target.get_state() for name, (_, target) in self.pairs.items()}

    def set_state(self, state: dict[str, Any] | None) -> None:
        """None makes them equal to the agent's networks."""
        for name, (online, target) in self.pairs.items():
            target.set_state(state[name] if state else online.get_state())
