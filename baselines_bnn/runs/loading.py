"""Opening a saved agent of any algorithm."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from baselines_bnn.agents.agent import Agent
from baselines_bnn.agents.model import DDPG_KIND, POLICY_KIND, needs_user_code
from baselines_bnn.bnn.option import AlphaBNN, CriticChoice
from baselines_bnn.envs.copies import spaces_of
from baselines_bnn.envs.spaces import ObservationCodec, build_space, describe_space
from baselines_bnn.errors import BaselinesError, SavedFileError
from baselines_bnn.fields import Flags
from baselines_bnn.storage.archives import State, blame_file, load_tree, model_path
from baselines_bnn.storage.files import PathLike, read_json_object
from baselines_bnn.storage.user_code import Builder
from baselines_bnn.system.global_random import GlobalStreams

if TYPE_CHECKING:
    from baselines_bnn.common.models import NetworkName
    from baselines_bnn.envs.types import Env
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
            learner = _new_learner(saved, trust, network, critic)
            learner.restore(saved)
            learner.trusted = trust
            return learner.snapshot()
        agent = Agent(saved, trust)
        agent.flat_passes(np.zeros((1, agent.observations.size)))  # arrays that do not fit together fail here
        agent.actions.for_step(agent.actor(np.zeros(agent.observations.size)))
        return agent


def from_tensorflow1(path: PathLike, env: "Env", activation: str | None, trust: bool) -> Agent:
    """The agent in a checkpoint of baselines, which does not say what its spaces were."""
    from baselines_bnn.learners import tensorflow1

    if not (variables := tensorflow1.read(path, trust)):
        raise SavedFileError(f"There is no model or checkpoint at {path}.")
    with blame_file(path):
        described = dict(zip(("observation_space", "action_space"), map(describe_space, spaces_of(env)), strict=True))
        kind = DDPG_KIND if tensorflow1.is_ddpg(variables) else POLICY_KIND
        shape = {"kind": kind, "architecture": tensorflow1.architecture(variables, path, activation), "alpha_bnn": None}
        learner = _new_learner(described | shape, trust, None, None)
        learner.load_tensorflow1(variables, path)
    return learner.snapshot()


def _new_learner(saved: State, trust: bool, network: "NetworkName | None", critic: Builder | None) -> "Learner":
    """A learner of the saved architecture, with new weights."""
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
    return learner
