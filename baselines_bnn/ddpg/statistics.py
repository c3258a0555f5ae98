"""What DDPG logs."""

import numpy as np

from baselines_bnn.common.mpi_moments import mpi_moments
from baselines_bnn.system import mpi
from baselines_bnn.training.evaluation import Row, mean_or_nan
from baselines_bnn.training.loop import Training


def epoch_row(
    training: Training,
    stats: dict[str, float],
    previews: np.ndarray,
    actions: np.ndarray,
    losses: np.ndarray,
    distances: list[float],
) -> Row:
    """Count the epoch, and combine the ranks' figures. previews: as `DDPG.preview` gives them. losses: [steps, 2]."""
    comm = training.comm
    by_rank = training.gather_episodes(training.runner.take_finished())
    lengths, returns = training.count(len(actions), [episode for episodes in by_rank for episode in episodes])
    own = stats | {"rollout/Q_mean": float(previews[-1].mean())}
    actions_mean, actions_std, _ = mpi_moments(actions.ravel(), comm=comm)
    row = {
        **dict(zip(own, mpi.average(comm, np.array(list(own.values()))).tolist(), strict=True)),
        **training.agent.value_function.assess(previews[:-2], previews[-2], comm),
        "rollout/return": mean_or_nan(returns),
        "rollout/return_std": float(np.std(returns or np.nan)),
        "rollout/return_history": mean_or_nan(training.rewbuffer),
        "rollout/return_history_std": float(np.std(training.rewbuffer or np.nan)),
        "rollout/episode_steps": mean_or_nan(lengths),
        "rollout/episodes": float(len(returns)),
        "rollout/actions_mean": float(actions_mean),
        "rollout/actions_std": float(actions_std),
        "train/loss_critic": mean_or_nan(losses[:, 0]),
        "train/loss_actor": mean_or_nan(losses[~np.isnan(losses[:, 1]), 1]),
        "train/param_noise_distance": float(np.mean(distances or 0.0)),
        "total/duration": training.elapsed,
        "total/steps_per_second": training.timesteps_so_far / training.elapsed,
        "total/episodes": float(training.episodes_so_far),
        "total/epochs": training.iters_so_far,
        "total/steps": training.timesteps_so_far,
    }
    return dict(sorted(row.items()))
