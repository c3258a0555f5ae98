"""The settings class of each algorithm, by the name that commands and files use."""

from baselines_bnn.ddpg import defaults as ddpg
from baselines_bnn.ppo1 import defaults as ppo
from baselines_bnn.training.settings import RunSettings
from baselines_bnn.trpo_mpi import defaults as trpo

ALGORITHMS: dict[str, type[RunSettings]] = {"ppo": ppo.Settings, "trpo": trpo.Settings, "ddpg": ddpg.Settings}
