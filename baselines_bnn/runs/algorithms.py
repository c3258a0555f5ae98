"""The table of algorithms, which commands, loading, records and reports all read."""

from baselines_bnn.ddpg import defaults as ddpg
from baselines_bnn.fields import require_known
from baselines_bnn.ppo1 import defaults as ppo
from baselines_bnn.training.settings import RunSettings
from baselines_bnn.trpo_mpi import defaults as trpo

ALGORITHMS: dict[str, type[RunSettings]] = {cls.algorithm: cls for cls in (ppo.Settings, trpo.Settings, ddpg.Settings)}


def settings_class(algorithm: str) -> type[RunSettings]:
    require_known(name := str(algorithm).lower(), ALGORITHMS, "algorithm")
    return ALGORITHMS[name]
