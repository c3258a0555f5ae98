"""Bayesian policy gradients: PPO, TRPO and DDPG with an α-divergence dropout critic.

The names here load on first use, so that importing the package does not import TensorFlow.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from baselines_bnn import not_ported
from baselines_bnn.version import VERSION

if TYPE_CHECKING:
    from baselines_bnn.agents.evaluation import evaluate
    from baselines_bnn.bnn.option import AlphaBNN, CriticChoice
    from baselines_bnn.runs.loading import load
    from baselines_bnn.runs.training import train

__version__ = VERSION
__all__ = ["AlphaBNN", "CriticChoice", "evaluate", "load", "train"]

not_ported.install()

_HOMES = {
    "AlphaBNN": "bnn.option",
    "CriticChoice": "bnn.option",
    "evaluate": "agents.evaluation",
    "load": "runs.loading",
    "train": "runs.training",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
