"""The fork's DDPG training function."""

from dataclasses import replace
from typing import Any

from baselines_bnn.ddpg.ddpg_learner import DDPG
from baselines_bnn.ddpg.memory import Memory
from baselines_bnn.ddpg.noise import ActionNoise, AdaptiveParamNoiseSpec
from baselines_bnn.ddpg.training import train_as
from baselines_bnn.envs.types import Env
from baselines_bnn.errors import UsageError
from baselines_bnn.training.evaluation import Evaluator


class _FadingPenalty(DDPG):
    """Dropout with override_reg: keep_prob · batch_size / entries on each sample's loss, as the fork intended."""

    def _l2(self) -> float:
        assert self.critic.alpha_bnn
        return self.critic.alpha_bnn.keep_prob * self.batch_size**2 / self.memory.nb_entries


def train(
    env: Env,
    nb_epochs: int,
    nb_epoch_cycles: int,
    render_eval: bool,
    reward_scale: float,
    render: bool,
    param_noise: AdaptiveParamNoiseSpec | None,
    actor: Any,
    critic: Any,
    normalize_returns: bool,
    normalize_observations: bool,
    critic_l2_reg: float,
    actor_lr: float,
    critic_lr: float,
    action_noise: ActionNoise | None,
    popart: bool,
    gamma: float,
    clip_norm: float | None,
    nb_train_steps: int,
    nb_rollout_steps: int,
    nb_eval_steps: int,
    batch_size: int,
    memory: Memory,
    dropout_on_v: bool | None,
    dropout_tau_V: float,
    override_reg: float | None,
    tau: float = 0.01,
    eval_env: Env | None = None,
    param_noise_adaption_interval: int = 50,
) -> DDPG:
    """As in 2017, `critic_l2_reg` and `nb_eval_steps` have no effect. Each epoch ends in ten evaluation episodes."""
    if bool(dropout_on_v) != (critic.alpha_bnn is not None):
        raise UsageError("dropout_on_v must be the same in Critic and in train.")
    if dropout_on_v:
        critic.alpha_bnn = replace(critic.alpha_bnn, tau=dropout_tau_V)
    arguments = locals() | {"critic_l2_reg": override_reg or 0.0, "bootstrap_time_limits": False}
    cls = _FadingPenalty if dropout_on_v and override_reg is not None else DDPG
    return train_as(cls, arguments, Evaluator(eval_env, 10, 1, 0, gamma, render_eval))
