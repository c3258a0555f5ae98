"""TRPO, in the order of baselines' file of this name."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from baselines_bnn.bnn.masks import Masks
from baselines_bnn.bnn.option import AlphaBNN, CriticName
from baselines_bnn.common import models
from baselines_bnn.common.cg import cg
from baselines_bnn.common.distributions import PdType
from baselines_bnn.common.models import NetworkName
from baselines_bnn.common.mpi_adam import MpiAdam
from baselines_bnn.common.policies import PolicyWithValue
from baselines_bnn.envs.runner import Finished, Runner
from baselines_bnn.envs.types import Env
from baselines_bnn.errors import DivergenceError, UsageError
from baselines_bnn.learners import registry
from baselines_bnn.learners.learner import Loadable
from baselines_bnn.nn.compiled import Compiled, FlatView, flat_gradient, flatten, xla
from baselines_bnn.nn.local_loop import step_loop
from baselines_bnn.nn.step_loop import AllMean
from baselines_bnn.system import mpi
from baselines_bnn.system.mpi import Comm
from baselines_bnn.system.pooling import Pool
from baselines_bnn.training import older_calls
from baselines_bnn.training.evaluation import Evaluator
from baselines_bnn.training.loop import Callbacks, Limits, Training, start
from baselines_bnn.training.on_policy import (
    EVAL_SHARE,
    Batch,
    epoch_minibatches,
    is_solved,
    make_batch,
    prepare_critic,
    progress_row,
    standardized,
    with_new_advantages,
)
from baselines_bnn.training.rollouts import Sampler, Segment, advantages_and_targets
from baselines_bnn.training.settings import default_value_l2
from baselines_bnn.trpo_mpi.defaults import Settings

LOSS_NAMES = ["optimgain", "meankl", "entloss", "surrgain", "entropy"]
_LINE_SEARCH_TRIALS = 10


def traj_segment_generator(
    pi: PolicyWithValue, env: Env | Sampler, horizon: int, stochastic: bool
) -> Iterator[Segment]:
    """Endless segments of `horizon` steps. Episodes run across them, and the critic values each segment at once."""
    sampler = Sampler.of(pi, env)
    while True:
        yield sampler.with_values(sampler.collect(int(horizon), stochastic))


def add_vtarg_and_adv(seg: Segment, gamma: float, lam: float) -> None:
    """Add the advantages `adv` and the TD(λ) targets `tdlamret`."""
    seg["adv"], seg["tdlamret"] = advantages_and_targets(seg, gamma, lam)


class _CriticInputs(NamedTuple):
    batch: Batch
    minibatches: np.ndarray  # [steps, B] row numbers
    masks: Masks


def policy_losses(pdtype: PdType, pd: tf.Tensor, oldpd: tf.Tensor, batch: Batch, ent_coef: float) -> tf.Tensor:
    """LOSS_NAMES, from the new and old action distributions' parameters [T, p]. Schulman et al. (2015), Eq. 14."""
    meankl = tf.reduce_mean(pdtype.kl(oldpd, pd))
    meanent = tf.reduce_mean(pdtype.entropy(pd))
    entbonus = ent_coef * meanent
    ratio = tf.exp(pdtype.logp(pd, batch.actions) - pdtype.logp(oldpd, batch.actions))
    surrgain = tf.reduce_mean(ratio * batch.advantages)
    optimgain = surrgain + entbonus
    return tf.stack([optimgain, meankl, entbonus, surrgain, meanent])


def _fvp(pi: PolicyWithValue, ob: tf.Tensor, flat_tangent: tf.Tensor) -> tf.Tensor:
    """The Hessian of the mean KL(old ‖ new), at new = old, times a vector. Appendix C.1 of that paper."""
    with tf.GradientTape() as outer:
        with tf.GradientTape() as inner:
            pd = pi.pd_params(ob)
            dist = tf.reduce_mean(pi.pdtype.kl(tf.stop_gradient(pd), pd))
        gvp = tf.reduce_sum(flat_gradient(inner, dist, pi.actor_variables) * flat_tangent)
    return flat_gradient(outer, gvp, pi.actor_variables)


def _lossandgrad(pi: PolicyWithValue, ent_coef: float, batch: Batch) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The losses and the gradient before the step, and the distributions, which stand in for baselines' `oldpi`."""
    with tf.GradientTape() as tape:
        pd = pi.pd_params(batch.obs)
        losses = policy_losses(pi.pdtype, pd, tf.stop_gradient(pd), batch, ent_coef)
        optimgain = losses[0]
    return losses, flat_gradient(tape, optimgain, pi.actor_variables), pd


def _vflossandgrad(
    pi: PolicyWithValue, l2: float, inputs: _CriticInputs, step: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """The one change from baselines: the critic's own loss, such as the α-energy, replaces the squared error."""
    batch = inputs.batch.rows(tf.gather(inputs.minibatches, step))
    vferr, gradients = pi.critic.loss_and_gradients(batch.obs, batch.targets, inputs.masks.at(step), None, l2)
    return flatten(gradients), vferr[None]


@older_calls.trpo
def learn(
    *,
    network: NetworkName | PolicyWithValue,
    env: Env,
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
    callback: Callbacks = None,
    load_path: Loadable | None = None,
    # From here on, ours; docs/api.md describes them.
    alpha_bnn: AlphaBNN | None = None,
    critic: CriticName | None = None,
    critic_l2_reg: float | None = None,
    normalize_observations: bool = False,
    normalize_returns: bool = False,
    bootstrap_time_limits: bool = True,
    initializer: str = "orthogonal",
    value_network: NetworkName | None = None,
    vf_batch_size: int = 64,
    initial_logstd: float = 0.0,
    exact_normalizer: bool = False,
    unit_free: bool = False,
    hold_when_solved: bool = False,
    recompute_advantages: bool = False,
    fisher_stride: int = 5,
    schedule_end: float = 1.0,
    sticky_steps: int = 0,
    eval_env: Env | None = None,
    eval_episodes: int = 5,
    eval_interval: int | None = None,
    log_info: Sequence[str] | None = None,
    local_sgd: bool = False,
    comm: Comm | None = None,
    **network_kwargs: object,
) -> PolicyWithValue:
    """Train until the one positive limit is reached, and return the policy; with no limit, untrained.

    `network` is a name, `mlp(...)`, a builder, or a finished policy. Each rank collects `timesteps_per_batch` steps.
    """
    Settings.check_call(learn, locals())
    horizon = int(timesteps_per_batch)
    comm = start(comm, seed)
    rank, nworkers = comm.rank, comm.size

    runner = Runner(env, bootstrap_time_limits)
    ob_space, ac_space = runner.observation_space, runner.action_space
    if isinstance(network, PolicyWithValue):
        if alpha_bnn or critic or value_network or network_kwargs or initial_logstd or exact_normalizer or unit_free:
            raise UsageError("A finished policy brings its own networks, so learn takes no keywords about them.")
        pi = network
    else:
        pi = PolicyWithValue(
            ob_space,
            ac_space,
            network=models.choose_network(network, **network_kwargs),
            value_network=value_network,
            alpha_bnn=alpha_bnn,
            critic=critic,
            initializer=initializer,
            normalize_observations=normalize_observations,
            initial_logstd=initial_logstd,
            exact_normalizer=exact_normalizer,
            unit_free=unit_free,
        )
    l2 = default_value_l2(pi.critic.alpha_bnn, normalize_returns) if critic_l2_reg is None else critic_l2_reg
    var_list, vf_var_list, loss_names = get_pi_trainable_variables(pi), get_vf_trainable_variables(pi), LOSS_NAMES
    vfadam = MpiAdam(vf_var_list, comm=comm)
    vfadam.require_own_update()
    flat = FlatView(var_list)
    get_flat, set_from_flat = flat.get, flat.set

    def allmean(x: ArrayLike) -> np.ndarray:
        return mpi.average(comm, np.asarray(x))

    compute_losses = Compiled(lambda b, oldpd: policy_losses(pi.pdtype, pi.pd_params(b.obs), oldpd, b, ent_coef))
    compute_lossandgrad = Compiled(partial(_lossandgrad, pi, ent_coef))
    compute_fvp, pool = Compiled(partial(_fvp, pi)), Pool(comm)

    def vf_step(inputs: _CriticInputs, over_ranks: AllMean) -> tf.Tensor:
        g, vferr = over_ranks(partial(_vflossandgrad, pi, l2))  # measure, and average
        xla(lambda g: vfadam.apply(g, vf_stepsize * fit_value_function.rate_factor))(g)  # apply
        return vferr

    fit_value_function = step_loop(vf_step, vfadam.variables + pi.critic.running_variables, comm, local_sgd)

    evaluator = Evaluator(eval_env, eval_episodes, eval_interval, EVAL_SHARE, gamma)
    training = Training(
        pi, runner, limits=Limits(total_timesteps or 0, max_episodes, max_iters), evaluator=evaluator, window=40,
        seed=seed, load_path=load_path, comm=comm, log_info=log_info,
    )  # fmt: skip
    prepare_critic(pi, normalize_returns)
    sampler = Sampler(pi, runner, training.streams)
    seg_gen = traj_segment_generator(pi, sampler, horizon, stochastic=True)
    training.begin({"adam": vfadam})

    while True:
        training.call(callback, locals(), globals())
        if training.finished():
            return pi
        cur_mult = training.linear_schedule(schedule_end)
        cur_max_kl = max_kl * cur_mult
        training.log(f"********** Iteration {training.iters_so_far} ************")

        sampler.is_sticky = training.timesteps_so_far < sticky_steps
        seg = sampler.completed(next(seg_gen))  # its values are the mean of the critic's K passes
        add_vtarg_and_adv(seg, gamma, lam)
        ob, ac, atarg, tdlamret = seg["ob"], seg["ac"], standardized(seg["adv"]), seg["tdlamret"]
        vpredbefore = seg["vpred"]
        if hold_when_solved and is_solved(pi, seg, gamma, comm):
            atarg, cur_mult = np.zeros_like(atarg), 0.0
        if normalize_returns:
            pi.value_function.update_scale(tdlamret, comm)  # sums over ranks
        if pi.ob_rms:
            pi.ob_rms.update(ob, cur_mult)  # sums over ranks; it slows down with the policy, which must follow it
        batch = make_batch(pi, ob, ac, atarg, tdlamret)
        fvpargs = tf.constant(pool.rows(batch.obs.numpy()[:: int(fisher_stride)]))

        def fisher_vector_product(p: np.ndarray, fvpargs: tf.Tensor = fvpargs) -> np.ndarray:
            return pool.mean(compute_fvp(fvpargs, p)) + np.float32(cg_damping) * p

        # Every decision below rests on averages, so all ranks make the same one.
        lossbefore, g, oldpd = compute_lossandgrad(batch)
        lossbefore, g = allmean(lossbefore), allmean(g)
        if not np.isfinite(g).all():
            raise DivergenceError("Training diverged: the policy gradient is no longer finite.")
        meanlosses, fullstep, stepsize = lossbefore, np.zeros_like(g), 0.0
        if np.abs(g).max() <= 1e-8:
            training.log("The gradient is zero; the policy stays as it is.")
        else:
            with np.errstate(all="ignore"):  # an ill-conditioned system may overflow
                stepdir = pool.run(partial(cg, fisher_vector_product, g, cg_iters=int(cg_iters)))
                shs = 0.5 * (stepdir @ pool.run(partial(fisher_vector_product, stepdir)))
                fullstep = stepdir * np.sqrt(cur_max_kl / shs)
            if not np.isfinite(fullstep).all():
                training.log("The Fisher system is ill-conditioned; the policy stays as it is.")
                fullstep = np.zeros_like(g)

        if fullstep.any():  # the line search
            expectedimprove, thbefore = g @ fullstep, get_flat()
            for trial in range(_LINE_SEARCH_TRIALS):
                stepsize = 0.5**trial
                set_from_flat(thbefore + stepsize * fullstep)
                meanlosses = allmean(compute_losses(batch, oldpd))
                improve, kl = meanlosses[0] - lossbefore[0], meanlosses[1]
                training.log(f"Expected: {expectedimprove:.3f} Actual: {improve:.3f}")
                if not np.isfinite(meanlosses).all():
                    training.log("The losses are not finite; halving the step.")
                elif kl > 1.5 * cur_max_kl:
                    training.log("The KL constraint is violated; halving the step.")
                elif improve < 0:
                    training.log("The surrogate did not improve; halving the step.")
                else:
                    training.log("Stepsize OK!")
                    break
            else:
                training.log("No step was acceptable; the policy stays as it is.")
                set_from_flat(thbefore)
                meanlosses, stepsize = lossbefore, 0.0

        # vf_iters passes over the batch, with one vf_step per minibatch: one compiled loop for each set of targets.
        minibatches = epoch_minibatches(training.streams.batches, horizon, int(vf_batch_size), int(vf_iters))
        parts = int(vf_iters) if recompute_advantages else 1
        for epoch, part in enumerate(np.split(minibatches, parts) if len(minibatches) else ()):
            if epoch:
                add_vtarg_and_adv(revalued := sampler.with_values(seg), gamma, lam)
                batch = with_new_advantages(pi, batch, revalued)
            masks = pi.value_function.training_masks(training.streams.masks, len(part))
            fit_value_function(len(part), _CriticInputs(batch, part, masks))
        pi.value_function.redraw_masks(training.streams.masks)

        lens, rews = training.count(horizon, flatten_lists(training.gather_episodes(seg["episodes"])))
        row = dict(zip(loss_names, meanlosses.tolist(), strict=True))
        training.end_iteration(row | progress_row(training, pi, seg, len(lens)))


def flatten_lists(listoflists: Iterable[Iterable[Finished]]) -> list[Finished]:
    return [item for items in listoflists for item in items]


def get_variables(scope: str | PolicyWithValue) -> list[tf.Variable]:
    """The variables of a policy, given itself or its name."""
    return _policy(scope).get_variables()


def get_trainable_variables(scope: str | PolicyWithValue) -> list[tf.Variable]:
    return [variable for variable in get_variables(scope) if getattr(variable, "trainable", False)]


def get_vf_trainable_variables(scope: str | PolicyWithValue) -> list[tf.Variable]:
    return get_trainable_variables(scope)[len(_policy(scope).actor_variables) :]


def get_pi_trainable_variables(scope: str | PolicyWithValue) -> list[tf.Variable]:
    return get_trainable_variables(scope)[: len(_policy(scope).actor_variables)]


def _policy(scope: str | PolicyWithValue) -> PolicyWithValue:
    return registry.graphs[-1].agents[scope] if isinstance(scope, str) else scope
