"""PPO with the clipped surrogate, in the order of baselines' file of this name."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from baselines_bnn.bnn.masks import Masks
from baselines_bnn.common.console_util import fmt_row
from baselines_bnn.common.distributions import PdType
from baselines_bnn.common.mpi_adam import MpiAdam
from baselines_bnn.common.policies import PolicyWithValue
from baselines_bnn.envs.runner import Finished, Runner
from baselines_bnn.envs.types import Env, Space
from baselines_bnn.errors import UsageError
from baselines_bnn.learners.learner import Loadable
from baselines_bnn.nn.compiled import Compiled, flat_gradient, flatten, xla
from baselines_bnn.nn.local_loop import step_loop
from baselines_bnn.nn.step_loop import AllMean
from baselines_bnn.ppo1.defaults import Settings
from baselines_bnn.system import mpi
from baselines_bnn.system.mpi import Comm
from baselines_bnn.training import older_calls
from baselines_bnn.training.evaluation import Evaluator
from baselines_bnn.training.loop import Callbacks, Limits, Training, start
from baselines_bnn.training.on_policy import (
    EVAL_SHARE,
    Batch,
    epoch_minibatches,
    make_batch,
    prepare_critic,
    progress_row,
    standardized,
    with_new_advantages,
)
from baselines_bnn.training.rollouts import Sampler, Segment, advantages_and_targets
from baselines_bnn.training.settings import default_value_l2

LOSS_NAMES = ["pol_surr", "pol_entpen", "vf_loss", "kl", "ent"]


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


class _Inputs(NamedTuple):
    """The inputs of the compiled epochs."""

    batch: Batch
    oldpd: tf.Tensor  # [T, p], the action distributions before the update, which stand in for baselines' `oldpi`
    minibatches: np.ndarray  # [steps, B] row numbers
    masks: Masks
    stepsize: np.ndarray
    clip: np.ndarray


def policy_losses(
    pdtype: PdType, pd: tf.Tensor, oldpd: tf.Tensor, batch: Batch, clip_param: tf.Tensor, entcoeff: float
) -> list[tf.Tensor]:
    """The negated Eq. 7 of Schulman et al. (2017), the entropy penalty, KL(old ‖ new) and the entropy."""
    meankl = tf.reduce_mean(pdtype.kl(oldpd, pd))
    meanent = tf.reduce_mean(pdtype.entropy(pd))
    pol_entpen = -entcoeff * meanent
    ratio = tf.exp(pdtype.logp(pd, batch.actions) - pdtype.logp(oldpd, batch.actions))
    surr1 = ratio * batch.advantages
    surr2 = tf.clip_by_value(ratio, 1 - clip_param, 1 + clip_param) * batch.advantages
    pol_surr = -tf.reduce_mean(tf.minimum(surr1, surr2))
    return [pol_surr, pol_entpen, meankl, meanent]


def _lossandgrad(
    pi: PolicyWithValue, entcoeff: float, l2: float, inputs: _Inputs, step: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """The flat gradient of the total loss on one minibatch, and LOSS_NAMES."""
    rows = tf.gather(inputs.minibatches, step)
    batch, oldpd = inputs.batch.rows(rows), tf.gather(inputs.oldpd, rows)
    with tf.GradientTape() as tape:
        pol_surr, pol_entpen, kl, ent = policy_losses(
            pi.pdtype, pi.pd_params(batch.obs), oldpd, batch, inputs.clip, entcoeff
        )
        pol_loss = pol_surr + pol_entpen if entcoeff else pol_surr
    # The one change from baselines: the critic's own loss, such as the α-energy, replaces the squared error.
    vf_loss, vf_gradients = pi.critic.loss_and_gradients(batch.obs, batch.targets, inputs.masks.at(step), None, l2)
    g = flatten([flat_gradient(tape, pol_loss, pi.actor_variables), *vf_gradients])
    return g, tf.stack([pol_surr, pol_entpen, vf_loss, kl, ent])


def _adam_step(
    pi: PolicyWithValue, adam: MpiAdam, max_grad_norm: float | None, g: tf.Tensor, stepsize: tf.Tensor
) -> None:
    """The actor's and the critic's gradients are clipped apart, since the critics' losses differ in scale."""
    if max_grad_norm:
        split = sum(variable.shape.num_elements() for variable in pi.actor_variables)
        g = flatten([tf.clip_by_norm(part, max_grad_norm) for part in (g[:split], g[split:])])
    adam.apply(g, stepsize)


def _losses(pi: PolicyWithValue, entcoeff: float, l2: float, inputs: _Inputs, passes: tf.Tensor) -> tf.Tensor:
    """LOSS_NAMES on the whole batch, given the critic's passes [K, T] in units of return."""
    batch, outputs = inputs.batch, pi.value_function.scale.normalize(tf.transpose(passes))
    pd = pi.pd_params(batch.obs)
    pol_surr, pol_entpen, kl, ent = policy_losses(pi.pdtype, pd, inputs.oldpd, batch, inputs.clip, entcoeff)

    def vf_loss(rows: tf.Tensor) -> tf.Tensor:
        return pi.critic.loss_of(tf.transpose(tf.gather(outputs, rows)), tf.gather(batch.targets, rows), l2)

    vf_losses = tf.map_fn(vf_loss, inputs.minibatches, fn_output_signature=tf.float32)
    return tf.stack([pol_surr, pol_entpen, tf.reduce_mean(vf_losses), kl, ent])


@older_calls.ppo
def learn(
    env: Env,
    policy_fn: Callable[[str, Space, Space], PolicyWithValue],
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
    callback: Callbacks = None,
    adam_epsilon: float = 1e-5,
    schedule: str = "constant",
    # From here on, ours; docs/api.md describes them.
    critic_l2_reg: float | None = None,
    anneal_clip: bool = False,
    schedule_end: float = 0.0,
    sticky_steps: int = 0,
    max_grad_norm: float | None = None,
    recompute_advantages: bool = False,
    normalize_returns: bool = False,
    bootstrap_time_limits: bool = True,
    seed: int | None = None,
    load_path: Loadable | None = None,
    eval_env: Env | None = None,
    eval_episodes: int = 5,
    eval_interval: int | None = None,
    log_info: Sequence[str] | None = None,
    local_sgd: bool = False,
    comm: Comm | None = None,
) -> PolicyWithValue:
    """Train the policy that `policy_fn` builds, until the one positive `max_*` is reached, and return it.

    The α-BNN critic is an argument of MlpPolicy. Each rank collects `timesteps_per_actorbatch` steps per iteration.
    """
    Settings.check_call(learn, locals())
    limits = Limits(max_timesteps, max_episodes, max_iters, max_seconds)
    horizon, epochs = int(timesteps_per_actorbatch), int(optim_epochs)
    minibatch_size = int(optim_batchsize or horizon)
    if not any(limits):
        raise UsageError("Give one of max_timesteps, max_episodes, max_iters and max_seconds.")
    if schedule == "linear" and not max_timesteps:
        raise UsageError("The linear schedule needs max_timesteps.")
    comm = start(comm, seed)

    runner = Runner(env, bootstrap_time_limits)
    ob_space, ac_space = runner.observation_space, runner.action_space
    pi = older_calls.make_policy(policy_fn, ob_space, ac_space)
    l2 = default_value_l2(pi.critic.alpha_bnn, normalize_returns) if critic_l2_reg is None else critic_l2_reg
    var_list, loss_names = pi.get_trainable_variables(), LOSS_NAMES
    adam = MpiAdam(var_list, epsilon=adam_epsilon, comm=comm)
    adam.require_own_update()

    def allmean(x: ArrayLike) -> np.ndarray:
        return mpi.average(comm, np.asarray(x))

    def gradient_step(inputs: _Inputs, over_ranks: AllMean) -> tf.Tensor:
        g, losses = over_ranks(partial(_lossandgrad, pi, entcoeff, l2))  # measure, and average
        xla(partial(_adam_step, pi, adam, max_grad_norm))(g, inputs.stepsize)  # apply
        return losses

    optimize = step_loop(gradient_step, adam.variables + pi.critic.running_variables, comm, local_sgd)
    compute_pd = Compiled(pi.pd_params)
    compute_losses = Compiled(partial(_losses, pi, entcoeff, l2))

    evaluator = Evaluator(eval_env, eval_episodes, eval_interval, EVAL_SHARE, gamma)
    training = Training(
        pi, runner, limits=limits, evaluator=evaluator, window=100,
        seed=seed, load_path=load_path, comm=comm, log_info=log_info,
    )  # fmt: skip
    prepare_critic(pi, normalize_returns)
    sampler = Sampler(pi, runner, training.streams)
    seg_gen = traj_segment_generator(pi, sampler, horizon, stochastic=True)
    training.begin({"adam": adam})

    while True:
        training.call(callback, locals(), globals())
        if training.finished():
            return pi
        cur_lrmult = training.linear_schedule(schedule_end) if schedule == "linear" else 1.0
        training.log(f"********** Iteration {training.iters_so_far} ************")

        sampler.is_sticky = training.timesteps_so_far < sticky_steps
        seg = sampler.completed(next(seg_gen))  # its values are the mean of the critic's K passes
        add_vtarg_and_adv(seg, gamma, lam)
        ob, ac, atarg, tdlamret = seg["ob"], seg["ac"], standardized(seg["adv"]), seg["tdlamret"]
        vpredbefore = seg["vpred"]
        if normalize_returns:
            pi.value_function.update_scale(tdlamret, comm)  # sums over ranks
        if pi.ob_rms:
            pi.ob_rms.update(ob, cur_lrmult)  # sums over ranks; it slows down with the policy, which must follow it
        batch = make_batch(pi, ob, ac, atarg, tdlamret)

        # optim_epochs passes over the batch in one compiled loop, with one gradient_step per minibatch.
        minibatches = epoch_minibatches(training.streams.batches, horizon, minibatch_size, epochs)
        stepsize = optim_stepsize * cur_lrmult * optimize.rate_factor
        clip = clip_param * cur_lrmult if anneal_clip else clip_param
        scalars = (np.asarray(value, np.float32) for value in (stepsize, clip))
        inputs, history = _Inputs(batch, compute_pd(batch.obs), minibatches, Masks(), *scalars), list[np.ndarray]()
        for part in np.split(minibatches, epochs if recompute_advantages else 1):
            if history:
                add_vtarg_and_adv(revalued := sampler.with_values(seg), gamma, lam)
                inputs = inputs._replace(batch=with_new_advantages(pi, batch, revalued))
            masks = pi.value_function.training_masks(training.streams.masks, len(part))
            history.append(optimize(len(part), inputs._replace(minibatches=part, masks=masks)))
        losses = np.concatenate(history)
        by_epoch = [fmt_row(13, row) for row in losses.reshape(epochs, -1, len(loss_names)).mean(axis=1)]
        training.log("\n".join(["Optimizing...", fmt_row(13, loss_names), *by_epoch]))

        last_epoch = inputs._replace(minibatches=minibatches[-(horizon // minibatch_size) :])
        meanlosses = allmean(compute_losses(last_epoch, pi.value_function.passes(batch.obs.numpy())))
        training.log(f"Evaluating losses...\n{fmt_row(13, meanlosses)}")
        pi.value_function.redraw_masks(training.streams.masks)

        lens, rews = training.count(horizon, flatten_lists(training.gather_episodes(seg["episodes"])))
        row = {f"loss_{name}": float(value) for name, value in zip(loss_names, meanlosses, strict=True)}
        training.end_iteration(row | progress_row(training, pi, seg, len(lens)))


def flatten_lists(listoflists: Iterable[Iterable[Finished]]) -> list[Finished]:
    return [item for items in listoflists for item in items]
