"""Opening a saved agent of any algorithm."""

from typing import Any

from baselines_bnn.agents.agent import Agent
from baselines_bnn.base.files import PathLike
from baselines_bnn.base.storage import blame_file, load_tree, model_path
from baselines_bnn.base.streams import GlobalStreams
from baselines_bnn.bnn.option import AlphaBNN
from baselines_bnn.common import models
from baselines_bnn.common.policies import PolicyWithValue
from baselines_bnn.ddpg.ddpg_learner import DDPG
from baselines_bnn.envs.spaces import build_space


def load(path: PathLike, *, trust: bool = False, network: Any = None) -> Agent:
    """The agent in a model file, or in a run's folder.

    A model with its author's own network needs that builder: give it as `network`, or `trust` the saved copy.
    """
    file = model_path(path)
    saved = load_tree(file, "model")
    with blame_file(file), GlobalStreams().preserved():
        keywords = {
            name: models.rebuild_network(value, trust, network) if name.endswith("network") else value
            for name, value in saved["architecture"].items()
            if name != "layer_norm_after_dropout"  # alpha_bnn holds it
        }
        build = {PolicyWithValue.kind: PolicyWithValue, DDPG.kind: DDPG.from_architecture}[saved["kind"]]
        option = saved["alpha_bnn"] and AlphaBNN(**saved["alpha_bnn"])
        spaces = build_space(saved["observation_space"]), build_space(saved["action_space"])
        agent: Agent = build(*spaces, alpha_bnn=option, **keywords)  # type: ignore[operator]
        agent.restore(saved)
    return agent
