"""Opening a saved agent of any algorithm."""

from contextlib import suppress
from typing import Any

from baselines_bnn.agents.agent import Agent
from baselines_bnn.bnn.option import AlphaBNN, CriticChoice
from baselines_bnn.common import models
from baselines_bnn.envs.spaces import build_space
from baselines_bnn.errors import BaselinesError
from baselines_bnn.runs.algorithms import ALGORITHMS
from baselines_bnn.runs.folder import read_metadata
from baselines_bnn.storage.archives import blame_file, load_tree, model_path
from baselines_bnn.storage.files import PathLike
from baselines_bnn.storage.user_code import import_callable
from baselines_bnn.system.global_random import GlobalStreams


def load(path: PathLike, *, trust: bool = False, network: Any = None, critic: Any = None) -> Agent:
    """The agent in a model file or a run's folder, or one of the package's own, such as "builtin:walker2d-ppo".

    A model with its author's own network or critic needs that builder: give it, or `trust` what the file names.
    """
    file = model_path(path)
    saved = load_tree(file, "model")
    classes = [import_callable(cls.agent_class, "agent") for cls in ALGORITHMS.values()]
    with blame_file(file), GlobalStreams().preserved():
        keywords = {
            name: models.rebuild_network(value, trust, network) if name.endswith("network") else value
            for name, value in saved["architecture"].items()
            if name != "layer_norm_after_dropout"  # alpha_bnn holds it
        }
        keywords["alpha_bnn"] = saved["alpha_bnn"] and AlphaBNN(**saved["alpha_bnn"])
        keywords["critic"] = saved.get("critic") and CriticChoice.rebuild(saved["critic"], trust, critic)
        spaces = build_space(saved["observation_space"]), build_space(saved["action_space"])
        agent: Agent = {cls.kind: cls for cls in classes}[saved["kind"]].from_architecture(*spaces, **keywords)
        agent.restore(saved)
    agent.trusted = trust
    if agent.trained_gamma is None and file.name in (
        "model.npz",
        "best.npz",
    ):  # format 1 has it only in the run's folder
        with suppress(BaselinesError, KeyError):
            agent.trained_gamma = read_metadata(file.parent)["settings"]["gamma"]
    return agent
