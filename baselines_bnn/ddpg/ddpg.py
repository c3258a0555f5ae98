"""DDPG's loop, in the order of baselines' file of this name. The losses are in ddpg_learner.py."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from baselines_bnn.bnn.option import AlphaBNN, CriticName
from baselines_bnn.common import models
from baselines_bnn.common.models import NetworkName
from baselines_bnn.ddpg import noise
from baselines_bnn.ddpg.averaging import Averaging
from baselines_bnn.ddpg.ddpg_learner import DDPG
from baselines_bnn.ddpg.defaults import Settings
from baselines_bnn.ddpg.hindsight import Hindsight, has_goals
from baselines_bnn.ddpg.memory import Memory
from baselines_bnn.ddpg.models import Actor, Critic
from baselines_bnn.ddpg.n_step import NStep
from baselines_bnn.ddpg.statistics import epoch_row
from baselines_bnn.envs.runner import Runner
from baselines_bnn.envs.spaces import ObservationCodec, require_bounded_actions
from baselines_bnn.envs.types import Env
from baselines_bnn.errors import UsageError
from baselines_bnn.fields import COUNT, check
from baselines_bnn.learners.learner import Loadable
from baselines_bnn.learners.overrides import refuse_replaced
from baselines_bnn.nn.numpy_network import Arrays
from baselines_bnn.system.mpi import Comm
from baselines_bnn.training.evaluation import Evaluator
from baselines_bnn.training.loop import Callbacks, Limits, StateAccessors, Stateful, Training, start
from baselines_bnn.training.sticky import sticky

__all__ = ["learn"]

_PREVIEW_STRIDE = 3  # the diagnostics and rollout/Q_mean look at every third cycle, for a third of the cost


class Cycles(NamedTuple):
    nb_epoch_cycles: int
    nb_rollout_steps: int
    nb_train_steps: int
    param_noise_adaption_interval: int
    param_noise_counter: str
    render: bool
    random_steps: int = 0
    schedule_end: float = 1.0
    n_step: int = 1
    train_ratio: float | None = None
    warmup_steps: int = 0
    her: bool = False
    sticky_steps: int = 0
    actor_averaging: float = 0.0

    def gradient_steps(self, start: int, end: int) -> int:
        """For the cycle between these counts of environment steps."""
        if start < max(self.random_steps, self.warmup_steps):
            return 0
        ratio = self.train_ratio
        return self.nb_train_steps if ratio is None else math.floor(ratio * end) - math.floor(ratio * start)


def learn(
    network: NetworkName,
    env: Env,
    seed: int | None = None,
    total_timesteps: float | None = None,
    nb_epochs: int | None = None,
    nb_epoch_cycles: int = 20,
    nb_rollout_steps: int = 100,
    reward_scale: float = 1.0,
    render: bool = False,
    render_eval: bool = False,
    noise_type: str | None = "adaptive-param_0.2",
    normalize_returns: bool = False,
    normalize_observations: bool = True,
    critic_l2_reg: float = 1e-2,
    actor_lr: float = 1e-4,
    critic_lr: float = 1e-3,
    popart: bool = False,
    gamma: float = 0.99,
    clip_norm: float | None = None,
    nb_train_steps: int = 50,
    nb_eval_steps: int = 100,
    batch_size: int = 64,
    tau: float = 0.01,
    eval_env: Env | None = None,
    param_noise_adaption_interval: int = 50,
    *,
    # From here on, ours; docs/api.md describes them.
    alpha_bnn: AlphaBNN | None = None,
    critic: CriticName | None = None,
    value_network: NetworkName | None = None,
    action_layer: int = 0,
    initializer: str = "orthogonal",
    target_q: str = "unmasked",
    target_pessimism: float = 0.56,
    random_steps: int = 0,
    warmup_steps: int = 0,
    sticky_steps: int = 0,
    target_noise: float = 0.0,
    actor_delay: int = 1,
    actor_averaging: float = 0.0,
    weight_decay: float = 0.0,
    schedule_end: float = 1.0,
    exact_normalizer: bool = False,
    unit_free: bool = False,
    n_step: int = 1,
    her: bool = False,
    train_ratio: float | None = None,
    bootstrap_time_limits: bool = True,
    param_noise_counter: str = "train_steps",
    memory_limit: int = 1_000_000,
    callback: Callbacks = None,
    load_path: Loadable | None = None,
    eval_episodes: int = 1,
    eval_interval: int | None = None,
    log_info: Sequence[str] | None = None,
    local_sgd: bool = False,
    comm: Comm | None = None,
    **network_kwargs: object,
) -> DDPG:
    """Train for `total_timesteps` over all ranks, or else for `nb_epochs` (by default 500), and return the agent.

    Evaluation plays whole episodes, and on average `nb_eval_steps` steps per cycle.
    """
    Settings.check_call(learn, locals())
    if total_timesteps is not None and nb_epochs is not None:
        raise UsageError("Give total_timesteps or nb_epochs, not both.")
    comm = start(comm, seed)
    runner = Runner(env, bootstrap_time_limits)
    cycles = Cycles(
        int(nb_epoch_cycles), int(nb_rollout_steps), int(nb_train_steps),
        int(param_noise_adaption_interval), param_noise_counter, render, int(random_steps), schedule_end,
        int(n_step), train_ratio, int(warmup_steps), her and has_goals(env), int(sticky_steps), actor_averaging,
    )  # fmt: skip
    check("nb_epochs", nb_epochs, COUNT)
    limits = Limits(iters=nb_epochs or 500) if total_timesteps is None else Limits(total_timesteps)

    ob_space, ac_space = runner.observation_space, runner.action_space
    require_bounded_actions(ac_space)
    ob_size, nb_actions = ObservationCodec(ob_space).size, ObservationCodec(ac_space).size
    choice = models.choose_network(network, **network_kwargs)
    actor = Actor(nb_actions, network=choice, initializer=initializer)
    q = Critic(
        network=value_network or choice,
        initializer=initializer,
        action_layer=action_layer,
        alpha_bnn=alpha_bnn,
        critic=critic,
    )
    memory = Memory(memory_limit, (nb_actions,), (ob_size,))
    param_noise, action_noise = noise.parse_noise_type(noise_type, nb_actions)
    agent = DDPG(
        actor, q, memory, (ob_size,), (nb_actions,), param_noise, action_noise, gamma, tau,
        normalize_returns, popart, normalize_observations, batch_size,
        critic_l2_reg=critic_l2_reg, actor_lr=actor_lr, critic_lr=critic_lr, clip_norm=clip_norm,
        reward_scale=reward_scale, target_q=target_q, target_pessimism=target_pessimism,
        target_noise=target_noise, actor_delay=actor_delay, exact_normalizer=exact_normalizer, unit_free=unit_free,
        observation_space=ob_space, action_space=ac_space, weight_decay=weight_decay,
        local_sgd=local_sgd, comm=comm,
    )  # fmt: skip

    share = nb_eval_steps / (nb_rollout_steps * runner.copies)
    evaluator = Evaluator(eval_env, eval_episodes, eval_interval, share, gamma, render_eval)
    training = Training(
        agent, runner, limits=limits, evaluator=evaluator, window=100,
        seed=seed, load_path=load_path, comm=comm, log_info=log_info,
    )  # fmt: skip
    run_epochs(agent, training, cycles, callback)
    return agent


def run_epochs(agent: DDPG, training: Training, cycles: Cycles, callback: Callbacks = None) -> None:
    """The loop of `learn`, for an agent that is already built."""
    refuse_replaced(
        agent,
        ("train", "update_target_net", "pi"),
        "its steps run in a compiled loop, so call it in a loop of your own",
    )
    agent.use_streams(training.streams)
    agent.initialize()
    agent.reset()
    learner = StateAccessors(agent.get_learner_state, agent.set_learner_state)
    exploration = StateAccessors(agent.get_exploration_state, agent.set_exploration_state)
    n_step = NStep(cycles.n_step)
    hindsight = cycles.her and Hindsight(training.runner, agent.actions, cycles.n_step, training.streams.batches)
    averaging = Averaging(agent.actor_optimizer.flat, cycles.actor_averaging)
    own: dict[str, Stateful] = {"replay": agent.memory, "exploration": exploration, "n_step": n_step}
    training.begin({"learner": learner, "averaging": averaging}, own)
    steps_per_cycle = cycles.nb_rollout_steps * training.runner.copies * training.comm.size

    while True:
        training.call(callback, locals() | cycles._asdict(), globals())
        if training.finished():
            return
        epoch, epoch_previews, epoch_actions = training.iters_so_far, [], []
        agent.lr_factor = training.linear_schedule(cycles.schedule_end)
        with averaging.latest_weights(epoch):
            for cycle in range(cycles.nb_epoch_cycles):
                steps_so_far = training.timesteps_so_far + cycle * steps_per_cycle
                with agent.holding_still():
                    fresh, copies, ended = _rollout(agent, training.runner, cycles, steps_so_far)
                    epoch_actions.append(fresh["actions"])
                    if cycle % _PREVIEW_STRIDE == 0:
                        epoch_previews.append(agent.preview(fresh))
                    lived = n_step.join(fresh, copies, ended, agent.gamma, not agent.memory.nb_entries)
                    parts = [lived, *(hindsight.transitions(agent.gamma) if hindsight else ())]
                    columns = (np.concatenate([part[name] for part in parts]) for name in lived)
                    agent.store_transition(*columns, visited=len(lived["obs0"]))

                t = (epoch * cycles.nb_epoch_cycles + cycle + 1) * cycles.nb_rollout_steps
                steps = cycles.gradient_steps(steps_so_far, steps_so_far + steps_per_cycle)
                losses, distances = _train(agent, cycles._replace(nb_train_steps=steps), t)
                agent.redraw_masks(training.streams.masks)

        previews, actions = np.concatenate(epoch_previews, axis=1), np.concatenate(epoch_actions)
        combined_stats = epoch_row(training, agent.get_stats(), previews, actions, losses, distances)  # over ranks
        training.end_iteration(combined_stats, footer="")  # evaluates, if that is due


def _rollout(agent: DDPG, runner: Runner, cycles: Cycles, start: int) -> tuple[Arrays, np.ndarray, np.ndarray]:
    """One cycle's transitions, under the replay buffer's names, and for each its copy and whether its episode ended."""
    draws = (agent.random_actions(runner.copies) for _ in itertools.count())
    random_actions = sticky(draws, runner) if start < cycles.sticky_steps else draws
    at_random = start < cycles.random_steps

    def act(obs: np.ndarray) -> np.ndarray:
        if cycles.render:
            runner.render()
        return next(random_actions) if at_random else agent.step(obs, apply_noise=True, compute_Q=False)[0]

    if runner.copies > 1:  # the copies' episodes do not end together, and they share one perturbed actor
        agent.perturb_actor()
    on_ending = agent.reset if runner.copies > 1 else lambda copy: agent.reset()
    steps = runner.collect(cycles.nb_rollout_steps * runner.copies, act, agent.actions.in_task_units, on_ending)
    columns = {
        "obs0": steps.obs,
        "actions": steps.actions,
        "rewards": steps.rewards,
        "obs1": steps.following,
        "terminals1": steps.terminal,
    }
    fresh = {name: column[steps.taken].reshape(steps.taken.sum(), -1) for name, column in columns.items()}
    return fresh, steps.taken.nonzero()[1], steps.ended[steps.taken]


def _train(agent: DDPG, cycles: Cycles, env_steps: int) -> tuple[np.ndarray, list[float]]:
    """The cycle's gradient steps: one compiled call after each adaptation of the parameter noise."""
    steps, interval = cycles.nb_train_steps, cycles.param_noise_adaption_interval
    adapting = agent.param_noise is not None and agent.memory.nb_entries >= agent.batch_size
    if cycles.param_noise_counter == "env_steps":  # this counter stands still in a cycle: all steps adapt, or none
        adapting, interval = adapting and env_steps % interval == 0, 1
    stride = interval if adapting else max(steps, 1)
    losses, distances = [np.zeros((0, 2))], []
    for t_train in range(0, steps, stride):
        if adapting:
            distances.append(agent.adapt_param_noise())  # averages the distance over ranks
        # Each of these steps averages its gradients over the ranks, and is followed by update_target_net.
        losses.append(np.column_stack(agent.train(min(stride, steps - t_train))))
    return np.concatenate(losses), distances
