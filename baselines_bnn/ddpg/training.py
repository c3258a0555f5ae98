"""DDPG as baselines had it until mid-2018, where the caller builds the networks, the memory and the noise."""

from baselines_bnn.ddpg.ddpg import Cycles, run_epochs
from baselines_bnn.ddpg.ddpg_learner import DDPG
from baselines_bnn.ddpg.memory import Memory
from baselines_bnn.ddpg.models import Actor, Critic
from baselines_bnn.ddpg.noise import ActionNoise, AdaptiveParamNoiseSpec
from baselines_bnn.envs.runner import Runner
from baselines_bnn.envs.types import Env
from baselines_bnn.fields import COUNT, Flags, check
from baselines_bnn.training.evaluation import Evaluator
from baselines_bnn.training.loop import Limits, Training, start

_OF_THE_AGENT = (
    "param_noise", "action_noise", "gamma", "tau", "normalize_returns", "normalize_observations", "batch_size",
    "critic_l2_reg", "actor_lr", "critic_lr", "clip_norm", "reward_scale",
)  # fmt: skip


def train(
    env: Env,
    nb_epochs: int,
    nb_epoch_cycles: int,
    render_eval: bool,
    reward_scale: float,
    render: bool,
    param_noise: AdaptiveParamNoiseSpec | None,
    actor: Actor,
    critic: Critic,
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
    tau: float = 0.01,
    eval_env: Env | None = None,
    param_noise_adaption_interval: int = 50,
    *,
    bootstrap_time_limits: bool = True,
) -> DDPG:
    """An Actor and a Critic for which no network was chosen get those of that time."""
    arguments = dict(locals())
    actor.as_until_2018()
    critic.as_until_2018()
    check("nb_rollout_steps", nb_rollout_steps, COUNT)
    evaluator = Evaluator(eval_env, 1, None, nb_eval_steps / nb_rollout_steps, gamma, render_eval)
    return train_as(DDPG, arguments, evaluator)


def train_as(cls: type[DDPG], given: Flags, evaluator: Evaluator) -> DDPG:
    """given: the arguments of `train`."""
    check("nb_epochs", given["nb_epochs"], COUNT)
    comm, env = start(None, None), given["env"]
    agent = cls(
        given["actor"], given["critic"], given["memory"], env.observation_space.shape, env.action_space.shape,
        enable_popart=given["popart"], observation_space=env.observation_space, action_space=env.action_space,
        comm=comm, **{name: given[name] for name in _OF_THE_AGENT},
    )  # fmt: skip
    training = Training(
        agent, Runner(env, given["bootstrap_time_limits"]), limits=Limits(iters=given["nb_epochs"]),
        evaluator=evaluator, window=100, seed=None, load_path=None, comm=comm,
    )  # fmt: skip
    cycles = {name: given.get(name) for name in Cycles._fields} | Cycles._field_defaults
    cycles["param_noise_counter"] = "env_steps"
    run_epochs(agent, training, Cycles(**cycles))  # type: ignore[arg-type]
    return agent
