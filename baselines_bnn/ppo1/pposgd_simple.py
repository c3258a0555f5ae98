"""PPO with the clipped surrogate, in the order of baselines' file of this name."""

from collections.abc import Callable
from typing import Any

from baselines_bnn.base import mpi
from baselines_bnn.base.errors import NotPortedError, UsageError
from baselines_bnn.base.files import PathLike
from baselines_bnn.base.ranges import check_ranges
from baselines_bnn.common.console_util import fmt_row
from baselines_bnn.common.misc_util import set_global_seeds
from baselines_bnn.common.policies import PolicyWithValue
from baselines_bnn.envs.runners import make_runner
from baselines_bnn.ppo1._update import LOSS_NAMES, PPOUpdate
from baselines_bnn.training.evaluation import Evaluator
from baselines_bnn.training.loop import Limits, Supervisor, Training
from baselines_bnn.training.on_policy import EVAL_SHARE, epoch_minibatches, finish_iteration, prepare_batch
from baselines_bnn.training.rollouts import Collector, add_vtarg_and_adv, flatten_lists, traj_segment_generator
from baselines_bnn.training.settings import default_value_l2

__all__ = ["add_vtarg_and_adv", "flatten_lists", "learn", "traj_segment_generator"]


def learn(
    env: Any,
    policy_fn: Callable[[str, Any, Any], PolicyWithValue],
    *,
    timesteps_per_actorbatch: int,
    clip_param: float,
    entcoeff: float,
    optim_epochs: int,
    optim_stepsize: float,
    optim_batchsize: int | None,
    gamma: float,
    lam: float,
    max_timesteps: float = 0,
    max_episodes: int = 0,
    max_iters: int = 0,
    max_seconds: float = 0,
    callback: Callable[[dict[str, Any], dict[str, Any]], object] | None = None,
    adam_epsilon: float = 1e-5,
    schedule: str = "constant",
    # From here on, ours; docs/api.md describes them.
    critic_l2_reg: float | None = None,
    anneal_clip: bool = False,
    normalize_returns: bool = False,
    bootstrap_time_limits: bool = True,
    seed: int | None = None,
    load_path: PathLike | None = None,
    eval_env: Any = None,
    eval_episodes: int = 5,
    eval_interval: int | None = None,
    comm: Any = None,
    _supervisor: Supervisor | None = None,
) -> PolicyWithValue:
    """Train the policy that `policy_fn` builds, until the one positive `max_*` is reached, and return it.

    The α-BNN critic is an argument of MlpPolicy. Each rank collects `timesteps_per_actorbatch` steps per iteration.
    """
    check_ranges(locals())
    limits = Limits(max_timesteps, max_episodes, max_iters, max_seconds)
    horizon, epochs = int(timesteps_per_actorbatch), int(optim_epochs)
    minibatch_size = int(optim_batchsize or horizon)
    if not any(limits):
        raise UsageError("Give one of max_timesteps, max_episodes, max_iters and max_seconds.")
    if schedule == "linear" and not max_timesteps:
        raise UsageError("The linear schedule needs max_timesteps.")
    if minibatch_size > horizon:
        raise UsageError(f"optim_batchsize ({minibatch_size}) exceeds timesteps_per_actorbatch ({horizon}).")
    comm = mpi.or_world(comm)
    if seed is not None:
        set_global_seeds(seed)

    ob_space, ac_space = env.observation_space, env.action_space
    pi = policy_fn("pi", ob_space, ac_space)
    if not isinstance(pi, PolicyWithValue):
        raise NotPortedError("policy_fn must return an MlpPolicy; give it a network of your own with network=.")
    l2 = default_value_l2(pi.critic.alpha_bnn, normalize_returns) if critic_l2_reg is None else critic_l2_reg
    update = PPOUpdate(pi, entcoeff, l2, adam_epsilon, comm)
    adam, var_list, loss_names = update.adam, update.adam.var_list, LOSS_NAMES

    runner = make_runner(env, bootstrap_time_limits, several_copies=False)
    evaluator = Evaluator(eval_env, eval_episodes, eval_interval, EVAL_SHARE, gamma)
    training = Training(
        pi, env, runner, limits=limits, evaluator=evaluator, window=100,
        seed=seed, load_path=load_path, comm=comm, supervisor=_supervisor,
    )  # fmt: skip
    seg_gen = Collector(pi, runner, horizon, training.streams, stochastic=True)
    training.begin({"adam": adam})

    while True:
        if callback:
            callback(locals() | training.as_locals(), globals())
        if training.finished():
            return pi
        cur_lrmult = 1 - training.timesteps_so_far / max_timesteps if schedule == "linear" else 1.0
        training.log(f"********** Iteration {training.iters_so_far} ************")

        seg = next(seg_gen)  # its values are the mean of the critic's K passes
        add_vtarg_and_adv(seg, gamma, lam)
        batch = prepare_batch(pi, seg, normalize_returns, comm)
        ob, ac, atarg = seg["ob"], seg["ac"], batch.advantages.numpy()
        tdlamret, vpredbefore = seg["tdlamret"], seg["vpred"]

        minibatches = epoch_minibatches(training.streams.batches, horizon, minibatch_size, epochs)
        masks = pi.value_function.training_masks(training.streams.masks, len(minibatches))
        clip = clip_param * cur_lrmult if anneal_clip else clip_param
        losses, meanlosses = update(batch, minibatches, masks, optim_stepsize * cur_lrmult, clip)

        by_epoch = [fmt_row(13, row) for row in losses.reshape(epochs, -1, len(loss_names)).mean(axis=1)]
        lines = ["Optimizing...", fmt_row(13, loss_names), *by_epoch, "Evaluating losses...", fmt_row(13, meanlosses)]
        training.log("\n".join(lines))
        row = {f"loss_{name}": float(value) for name, value in zip(loss_names, meanlosses, strict=True)}
        lens, rews = finish_iteration(training, pi, seg, row)
