"""DDPG's loop: epochs of cycles, each a rollout followed by training."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from baselines_bnn.base import mpi
from baselines_bnn.common.mpi_moments import mpi_moments
from baselines_bnn.ddpg.ddpg_learner import DDPG
from baselines_bnn.training.loop import Part, Training, mean_or_nan

_PREVIEW_STRIDE = 3  # the diagnostics and rollout/Q_mean look at every third cycle, for a third of the cost


@dataclass(frozen=True)
class Cycles:
    nb_epoch_cycles: int
    nb_rollout_steps: int
    nb_train_steps: int
    param_noise_adaption_interval: int
    param_noise_counter: str
    render: bool


def run_epochs(agent: DDPG, training: Training, cycles: Cycles) -> None:
    agent._use_streams(training.streams)
    agent.initialize()
    agent.reset()
    exploration = Part(agent._get_exploration_state, agent._set_exploration_state)
    training.begin({"learner": agent._update}, {"replay": agent.memory, "exploration": exploration})

    while not training.finished():
        previews, actions = [], []
        for cycle in range(cycles.nb_epoch_cycles):
            fresh = _rollout(agent, training.runner, cycles)
            actions.append(fresh["actions"])
            if cycle % _PREVIEW_STRIDE == 0:
                previews.append(_preview(agent, fresh))
            agent._store(*(fresh[name] for name in ("obs0", "actions", "rewards", "obs1", "terminals1")))
            env_steps = (training.iters_so_far * cycles.nb_epoch_cycles + cycle + 1) * cycles.nb_rollout_steps
            losses, distances = _train(agent, cycles, env_steps)
            agent._next_masks()
        preview = np.concatenate(previews, axis=1)
        training.end_iteration(_row(agent, training, preview, np.concatenate(actions), losses, distances), footer="")


def _rollout(agent: DDPG, runner: Any, cycles: Cycles) -> dict[str, np.ndarray]:
    if not agent.param_noise:  # otherwise the perturbed actor acts, and that lasts an episode
        agent.refresh_actor()
    if runner.copies > 1:  # the copies' episodes do not end together, and they share one perturbed actor
        agent.reset()
    steps = []
    for _ in range(cycles.nb_rollout_steps):
        if cycles.render:
            runner.env.render()
        ob = runner.ob
        action = agent._explore(ob)
        following, reward, terminal, ended = runner.step(agent._to_env(action))
        steps.append((ob, action, reward, following, terminal))
        if ended:
            runner.reset()
            agent.reset()
    names, count = ("obs0", "actions", "rewards", "obs1", "terminals1"), len(steps) * runner.copies
    return {
        name: np.array(column).reshape(count, -1) for name, column in zip(names, zip(*steps, strict=True), strict=True)
    }


def _preview(agent: DDPG, fresh: dict[str, np.ndarray]) -> np.ndarray:
    """The critic on transitions that it has not been fitted to."""
    batch = agent._transitions(fresh | {"rewards": fresh["rewards"] * agent.reward_scale}, len(fresh["rewards"]))
    return agent._update.preview(batch, agent.value_function.masks, agent._target_masks).numpy()


def _train(agent: DDPG, cycles: Cycles, env_steps: int) -> tuple[np.ndarray, list[float]]:
    """The cycle's gradient steps: one compiled call after each adaptation of the parameter noise."""
    steps, interval = cycles.nb_train_steps, cycles.param_noise_adaption_interval
    adapting = agent.param_noise is not None and agent.memory.nb_entries >= agent.batch_size
    if cycles.param_noise_counter == "env_steps":  # this counter stands still in a cycle: all steps adapt, or none
        adapting, interval = adapting and env_steps % interval == 0, 1
    stride = interval if adapting else max(steps, 1)
    losses, distances = [np.zeros((0, 2))], []
    for start in range(0, steps, stride):
        if adapting:
            distances.append(agent.adapt_param_noise())
        losses.append(agent._train(min(stride, steps - start)))
    return np.concatenate(losses), distances


def _row(
    agent: DDPG,
    training: Training,
    preview: np.ndarray,
    actions: np.ndarray,
    losses: np.ndarray,
    distances: list[float],
) -> dict[str, Any]:
    comm = training.comm
    lengths, returns = training.count(len(actions), training.runner.take_finished())
    own = agent.get_stats() | {"rollout/Q_mean": float(preview[-1].mean())}
    actions_mean, actions_std, _ = mpi_moments(actions.ravel(), comm=comm)
    row = {
        **dict(zip(own, mpi.average(comm, np.array(list(own.values()))).tolist(), strict=True)),
        **agent.value_function.assess(preview[:-2], preview[-2], comm),
        "rollout/return": mean_or_nan(returns),
        "rollout/return_std": float(np.std(returns or np.nan)),
        "rollout/return_history": mean_or_nan(training.rewbuffer),
        "rollout/return_history_std": float(np.std(training.rewbuffer or np.nan)),
        "rollout/episode_steps": mean_or_nan(lengths),
        "rollout/episodes": float(len(returns)),
        "rollout/actions_mean": float(actions_mean),
        "rollout/actions_std": float(actions_std),
        "train/loss_critic": mean_or_nan(losses[:, 0]),
        "train/loss_actor": mean_or_nan(losses[:, 1]),
        "train/param_noise_distance": float(np.mean(distances or 0.0)),
        "total/duration": training.elapsed,
        "total/steps_per_second": training.timesteps_so_far / training.elapsed,
        "total/episodes": float(training.episodes_so_far),
        "total/epochs": training.iters_so_far,
        "total/steps": training.timesteps_so_far,
    }
    return dict(sorted(row.items()))
