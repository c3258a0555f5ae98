"""Opening a saved agent of any algorithm."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from baselines_bnn.agents.agent import Agent
from baselines_bnn.agents.model import DDPG_KIND, needs_user_code
from baselines_bnn.bnn.option import AlphaBNN, CriticChoice
from baselines_bnn.envs.spaces import ObservationCodec, build_space
from baselines_bnn.errors import BaselinesError
from baselines_bnn.fields import Flags
from baselines_bnn.storage.archives import State, blame_file, load_tree, model_path
from baselines_bnn.storage.files import PathLike, read_json_object
from baselines_bnn.storage.user_code import Builder
from baselines_bnn.system.global_random import GlobalStreams

if TYPE_CHECKING:
    from baselines_bnn.common.models import NetworkName
    from baselines_bnn.learners.learner import Learner


def load(
    path: PathLike, *, trust: bool = False, network: "NetworkName | None" = None, critic: Builder | None = None
) -> Agent:
    """The agent in a model file or a run's folder, or one of the package's own, such as "builtin:walker2d-ppo".

    A model with its author's own network or critic needs that builder: give it, or `trust` what the file holds.
    """
    file = model_path(path)
    saved = load_tree(file, "model")
    with blame_file(file):
        extras = saved.setdefault("extras", {})
        if extras.get("gamma") is None and file.name in ("model.npz", "best.npz"):
            with suppress(BaselinesError, OSError, KeyError):  # format 1 has the discount only in the run's folder
                extras["gamma"] = read_json_object(file.with_name("metadata.json"))["settings"]["gamma"]
        if needs_user_code(saved):
            return _rebuild_learner(saved, trust, network, critic).snapshot()
        agent = Agent(saved, trust)
        agent.flat_passes(np.zeros((1, agent.observations.size)))  # arrays that do not fit together fail here
        agent.actions.for_step(agent.actor(np.zeros(agent.observations.size)))
        return agent


def _rebuild_learner(saved: State, trust: bool, network: "NetworkName | None", critic: Builder | None) -> "Learner":
    """A user's networks run in TensorFlow, so their variables need a learner."""
    from baselines_bnn.common import models, policies
    from baselines_bnn.ddpg import ddpg_learner
    from baselines_bnn.ddpg.models import Actor, Critic
    from baselines_bnn.learners import registry

    keywords: Flags = {
        name: models.rebuild_network(value, trust, network) if name.endswith("network") else value
        for name, value in saved["architecture"].items()
        if name != "layer_norm_after_dropout"  # alpha_bnn holds it
    }
    option: Flags = {
        "alpha_bnn": saved["alpha_bnn"] and AlphaBNN(**saved["alpha_bnn"]),
        "critic": saved.get("critic") and CriticChoice.rebuild(saved["critic"], trust, critic),
    }
    ob_space, ac_space = build_space(saved["observation_space"]), build_space(saved["action_space"])
    with GlobalStreams().preserved(), registry.unlisted():
        learner: Learner
        if saved["kind"] == DDPG_KIND:
            actor = Actor(ObservationCodec(ac_space).size, network=keywords.pop("network"))
            q = Critic(network=keywords.pop("critic_network"), action_layer=keywords.pop("action_layer"), **option)
            learner = ddpg_learner.DDPG(
                actor,
                q,
                cast(Any, None),
                (),
                (),
                observation_space=ob_space,
                action_space=ac_space,
                **keywords,
            )
        else:
            learner = policies.PolicyWithValue(ob_space, ac_space, **keywords, **option)
    learner.restore(saved)
    learner.trusted = trust
    return learner
