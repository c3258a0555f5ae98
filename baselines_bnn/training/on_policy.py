"""The steps that PPO and TRPO have in common."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from baselines_bnn.common.math_util import explained_variance
from baselines_bnn.common.policies import PolicyWithValue
from baselines_bnn.system.mpi import Comm
from baselines_bnn.training.evaluation import Row, mean_or_nan
from baselines_bnn.training.loop import Training
from baselines_bnn.training.rollouts import Segment

EVAL_SHARE = 0.05  # evaluation steps per training step


class Batch(NamedTuple):
    """A segment as the gradient steps see it."""

    obs: tf.Tensor  # [T, n], normalised
    actions: tf.Tensor  # [T, m]
    advantages: tf.Tensor  # [T], standardised
    targets: tf.Tensor  # [T], in the critic's units

    def rows(self, indices: tf.Tensor) -> "Batch":
        return Batch(*(tf.gather(column, indices) for column in self))


def prepare_critic(pi: PolicyWithValue, normalize_returns: bool) -> None:
    """A critic that was fitted to standardised targets, and now is not, is converted to units of return."""
    if normalize_returns:
        pi.critic.require_rescale()
        pi.value_function.scale.begin()
    else:
        pi.value_function.scale.fold_into([pi.critic])


def standardized(advantages: np.ndarray) -> np.ndarray:
    centred = advantages - advantages.mean(dtype=np.float64)
    return (centred / (centred.std() or 1.0)).astype(np.float32)  # equal advantages carry no signal


def make_batch(pi: PolicyWithValue, ob: np.ndarray, ac: np.ndarray, atarg: np.ndarray, tdlamret: np.ndarray) -> Batch:
    """A segment in the units that the normalisers now have."""
    pi.remember(ob)
    return Batch(*map(tf.constant, (pi.normalize(ob), ac, atarg, pi.value_function.to_outputs(tdlamret))))


def with_new_advantages(pi: PolicyWithValue, batch: Batch, seg: Segment) -> Batch:
    """`batch`, once its segment has been valued again."""
    return batch._replace(advantages=standardized(seg["adv"]), targets=pi.value_function.to_outputs(seg["tdlamret"]))


def progress_row(training: Training, pi: PolicyWithValue, seg: Segment, new_episodes: int) -> Row:
    """The keys that PPO and TRPO both log. The critic's are averaged over ranks."""
    return {
        "ev_tdlam_before": explained_variance(seg["vpred"], seg["tdlamret"]),
        "EpLenMean": mean_or_nan(training.lenbuffer),
        "EpRewMean": mean_or_nan(training.rewbuffer),
        "EpThisIter": new_episodes,
        "EpisodesSoFar": training.episodes_so_far,
        "TimestepsSoFar": training.timesteps_so_far,
        "TimeElapsed": training.elapsed,
        **pi.value_function.assess(seg["vpasses"], seg["tdlamret"], training.comm),
    }


def epoch_minibatches(rng: np.random.Generator, count: int, batch_size: int, epochs: int) -> np.ndarray:
    """[steps, batch_size] row numbers for a compiled loop: what `iterate_once` serves, for all epochs at once."""
    orders = rng.permuted(np.tile(np.arange(count, dtype=np.int32), (epochs, 1)), axis=1)
    return orders[:, : count // batch_size * batch_size].reshape(-1, batch_size)


def is_solved(pi: PolicyWithValue, seg: Segment, gamma: float, comm: Comm) -> bool:
    """Whether, on all ranks, no episode failed and every step earned one and the same reward, a better one than usual.

    The advantages are then only the critic's errors. Standardised, they would still move the policy by a full step.
    """
    ends = np.append(seg["new"][1:], seg["nextvpred"] == 0).astype(bool) & (seg.get("cutvpred", 0) == 0)
    lows, highs, failures = zip(*comm.allgather((seg["rew"].min(), seg["rew"].max(), ends.any())), strict=True)
    return min(lows) == max(highs) > (1 - gamma) * float(pi.value_function.scale.mean) and not any(failures)
