"""What the fork's scripts have in common."""

import os
from typing import Any

from baselines_bnn.envs.tasks import make_task
from baselines_bnn.fork2017 import bench, logger
from baselines_bnn.system.launcher import launcher_rank


def monitored(env_id: str, name: str, seed: int, window: bool = False) -> Any:
    task, folder = make_task(env_id, **{"render_mode": "human"} if window else {}), logger.get_dir()
    env = bench.Monitor(task, folder and os.path.join(folder, name), allow_early_resets=True)
    env.seed(seed + 1_000_000 * launcher_rank())
    return env


def save(agent: Any) -> None:
    if launcher_rank() == 0 and (folder := logger.get_dir()):
        agent.save(os.path.join(folder, "model.npz"))
