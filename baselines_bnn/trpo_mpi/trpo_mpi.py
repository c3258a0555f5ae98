"""TRPO, in the order of baselines' file of this name."""

from collections.abc import Callable
from typing import Any

from baselines_bnn.base import mpi
from baselines_bnn.base.errors import UsageError
from baselines_bnn.base.files import PathLike
from baselines_bnn.base.ranges import check_ranges
from baselines_bnn.bnn.option import AlphaBNN
from baselines_bnn.common import models
from baselines_bnn.common.misc_util import set_global_seeds
from baselines_bnn.common.policies import PolicyWithValue
from baselines_bnn.envs.runners import make_runner
from baselines_bnn.training.evaluation import Evaluator
from baselines_bnn.training.loop import Limits, Supervisor, Training
from baselines_bnn.training.on_policy import EVAL_SHARE, epoch_minibatches, finish_iteration, prepare_batch
from baselines_bnn.training.rollouts import Collector, add_vtarg_and_adv, flatten_lists, traj_segment_generator
from baselines_bnn.training.settings import default_value_l2
from baselines_bnn.trpo_mpi._update import LOSS_NAMES, PolicyStep, ValueFit

__all__ = ["add_vtarg_and_adv", "flatten_lists", "learn", "traj_segment_generator"]


def learn(
    *,
    network: Any,
    env: Any,
    total_timesteps: float,
    timesteps_per_batch: int = 1024,
    max_kl: float = 0.001,
    cg_iters: int = 10,
    gamma: float = 0.99,
    lam: float = 1.0,
    seed: int | None = None,
    ent_coef: float = 0.0,
    cg_damping: float = 1e-2,
    vf_stepsize: float = 3e-4,
    vf_iters: int = 3,
    max_episodes: int = 0,
    max_iters: int = 0,
    callback: Callable[[dict[str, Any], dict[str, Any]], object] | None = None,
    load_path: PathLike | None = None,
    # From here on, ours; docs/api.md describes them.
    alpha_bnn: AlphaBNN | None = None,
    critic_l2_reg: float | None = None,
    normalize_observations: bool = False,
    normalize_returns: bool = False,
    bootstrap_time_limits: bool = True,
    initializer: str = "orthogonal",
    value_network: Any = None,
    vf_batch_size: int = 64,
    eval_env: Any = None,
    eval_episodes: int = 5,
    eval_interval: int | None = None,
    comm: Any = None,
    _supervisor: Supervisor | None = None,
    **network_kwargs: Any,
) -> PolicyWithValue:
    """Train until the one positive limit is reached, and return the policy; with no limit, untrained.

    `network` is a name, `mlp(...)`, a builder, or a finished policy. Each rank collects `timesteps_per_batch` steps.
    """
    check_ranges(locals())
    horizon = int(timesteps_per_batch)
    if vf_batch_size > horizon:
        raise UsageError(f"vf_batch_size ({vf_batch_size}) exceeds timesteps_per_batch ({horizon}).")
    comm = mpi.or_world(comm)
    rank, nworkers = comm.rank, comm.size
    if seed is not None:
        set_global_seeds(seed)

    ob_space, ac_space = env.observation_space, env.action_space
    if isinstance(network, PolicyWithValue):
        if alpha_bnn or value_network or network_kwargs:
            raise UsageError("A finished policy brings its own networks, so learn takes no keywords about them.")
        pi = network
    else:
        pi = PolicyWithValue(
            ob_space,
            ac_space,
            network=models.choose_network(network, **network_kwargs),
            value_network=value_network,
            alpha_bnn=alpha_bnn,  # the one change from baselines: the critic may be an α-BNN
            initializer=initializer,
            normalize_observations=normalize_observations,
        )
    l2 = default_value_l2(pi.critic.alpha_bnn, normalize_returns) if critic_l2_reg is None else critic_l2_reg
    policy_step = PolicyStep(pi, max_kl, int(cg_iters), cg_damping, ent_coef, comm)
    value_fit = ValueFit(pi, vf_stepsize, l2, 1e-8, comm)
    vfadam, vf_var_list, loss_names = value_fit.adam, value_fit.adam.var_list, LOSS_NAMES
    flat = policy_step.flat
    var_list, get_flat, set_from_flat = flat.variables, flat.get, flat.set

    runner = make_runner(env, bootstrap_time_limits, several_copies=False)
    evaluator = Evaluator(eval_env, eval_episodes, eval_interval, EVAL_SHARE, gamma)
    training = Training(
        pi, env, runner, limits=Limits(total_timesteps or 0, max_episodes, max_iters), evaluator=evaluator, window=40,
        seed=seed, load_path=load_path, comm=comm, supervisor=_supervisor,
    )  # fmt: skip
    seg_gen = Collector(pi, runner, horizon, training.streams, stochastic=True)
    training.begin({"adam": vfadam})

    while True:
        if callback:
            callback(locals() | training.as_locals(), globals())
        if training.finished():
            return pi
        training.log(f"********** Iteration {training.iters_so_far} ************")

        seg = next(seg_gen)  # its values are the mean of the critic's K passes
        add_vtarg_and_adv(seg, gamma, lam)
        batch = prepare_batch(pi, seg, normalize_returns, comm)
        ob, ac, atarg = seg["ob"], seg["ac"], batch.advantages.numpy()
        tdlamret, vpredbefore = seg["tdlamret"], seg["vpred"]

        lossbefore, meanlosses, fullstep, stepsize = policy_step(batch, training.log)

        minibatches = epoch_minibatches(training.streams.batches, horizon, int(vf_batch_size), int(vf_iters))
        value_fit(batch, minibatches, pi.value_function.training_masks(training.streams.masks, len(minibatches)))

        row = dict(zip(loss_names, meanlosses.tolist(), strict=True))
        lens, rews = finish_iteration(training, pi, seg, row)
