"""The steps that PPO and TRPO have in common."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from baselines_bnn.base import mpi
from baselines_bnn.common.math_util import explained_variance
from baselines_bnn.common.policies import PolicyWithValue
from baselines_bnn.training.loop import Training, mean_or_nan
from baselines_bnn.training.rollouts import Segment

EVAL_SHARE = 0.05  # evaluation steps per training step


class Batch(NamedTuple):
    """A segment as the gradient steps see it."""

    obs: Any  # [T, n], normalised
    actions: Any  # [T, m]
    advantages: Any  # [T], standardised
    targets: Any  # [T], in the critic's units

    def rows(self, indices: tf.Tensor) -> "Batch":
        return Batch(*(tf.gather(column, indices) for column in self))


def prepare_batch(pi: PolicyWithValue, seg: Segment, normalize_returns: bool, comm: Any) -> Batch:
    """Add the segment to the normalisers, then express it in their new units."""
    if pi.ob_rms:
        pi.ob_rms.update(seg["ob"])
    pi.remember(seg["ob"])
    if normalize_returns:
        returns = seg["tdlamret"].astype(np.float64)
        totals = mpi.total(comm, np.array([returns.sum(), returns @ returns, len(returns)]))
        pi.value_function.update_scale(totals)
    advantages = seg["adv"] - seg["adv"].mean(dtype=np.float64)
    advantages /= advantages.std() or 1.0  # equal advantages carry no signal
    columns = (
        pi.normalize(seg["ob"]),
        seg["ac"],
        advantages.astype(np.float32),
        pi.value_function.to_outputs(seg["tdlamret"]),
    )
    return Batch(*map(tf.constant, columns))


def finish_iteration(
    training: Training, pi: PolicyWithValue, seg: Segment, losses: dict[str, float]
) -> tuple[list[int], list[float]]:
    """Draw the next masks and write the row. Gives the lengths and returns of all ranks' new episodes."""
    pi.value_function.masks = pi.value_function.next_masks(training.streams.masks, pi.value_function.masks)
    lengths, returns = training.count(len(seg["rew"]), list(zip(seg["ep_lens"], seg["ep_rets"], strict=True)))
    training.end_iteration(
        {
            **losses,
            "ev_tdlam_before": explained_variance(seg["vpred"], seg["tdlamret"]),
            "EpLenMean": mean_or_nan(training.lenbuffer),
            "EpRewMean": mean_or_nan(training.rewbuffer),
            "EpThisIter": len(lengths),
            "EpisodesSoFar": training.episodes_so_far,
            "TimestepsSoFar": training.timesteps_so_far,
            "TimeElapsed": training.elapsed,
            **pi.value_function.assess(seg["vpasses"], seg["tdlamret"], training.comm),
        }
    )
    return lengths, returns


def epoch_minibatches(rng: np.random.Generator, count: int, batch_size: int, epochs: int) -> np.ndarray:
    """[steps, batch_size] row numbers for a compiled loop: what `iterate_once` serves, for all epochs at once."""
    orders = rng.permuted(np.tile(np.arange(count, dtype=np.int32), (epochs, 1)), axis=1)
    return orders[:, : count // batch_size * batch_size].reshape(-1, batch_size)
