import numpy as np
import pytest
import tasks
from gymnasium import spaces
from support import learn, progress

from baselines_bnn.errors import TrainingError, UsageError
from baselines_bnn.nn.compiled import Compiled

LEARNING = {
    "ppo": {"timesteps_per_actorbatch": 256, "optim_epochs": 5, "optim_stepsize": 2e-3},
    "trpo": {"timesteps_per_batch": 256, "max_kl": 0.05, "vf_stepsize": 3e-3},
    "ddpg": {"nb_epoch_cycles": 8, "nb_train_steps": 16, "actor_lr": 1e-3, "batch_size": 32, "memory_limit": 10_000},
}
NESTED = spaces.Dict(
    position=spaces.Box(-1, 1, (2, 2), np.float64),
    extra=spaces.Tuple([spaces.Discrete(3, start=1), spaces.Box(0, 255, (2,), np.uint8), spaces.MultiBinary(2)]),
)


@pytest.mark.training
@pytest.mark.parametrize("critic", ["plain", "l2", "alpha"])
@pytest.mark.parametrize("algorithm", LEARNING)
def test_each_critic_learns_without_retracing(algorithm, critic, log_dir, monkeypatch):
    traced_at, trace = [], Compiled._trace
    monkeypatch.setattr(Compiled, "_trace", lambda *args: traced_at.append(len(progress(log_dir))) or trace(*args))
    env, evaluation = tasks.make("Target"), {"eval_env": tasks.make("Target")}
    agent = learn(algorithm, env, 10_000, evaluation, critic=critic, gamma=0.5, num_hidden=32, **LEARNING[algorithm])
    assert traced_at and max(traced_at) == 0

    x = np.linspace(-0.9, 0.9, 19)[:, None]
    assert np.mean((agent.predict(x) - 2 - x) ** 2) < 0.05  # the best constant action gets 0.3
    assert (progress(log_dir).value_std > 0).all() == (critic == "alpha")


@pytest.mark.training
@pytest.mark.parametrize("algorithm, bootstrap", [("trpo", True), ("trpo", False), ("ddpg", True), ("ddpg", False)])
def test_the_value_of_a_constant_reward_under_a_time_limit(algorithm, bootstrap):
    """1 / (1 − γ) if the limit bootstraps. If it ends one step in ten, V = 1 + 0.9 γ V."""
    quick = {"trpo": {"vf_stepsize": 0.01, "lam": 0}, "ddpg": {"critic_lr": 3e-3, "tau": 0.2}}[algorithm]
    settings = LEARNING[algorithm] | quick | {"critic": "plain", "gamma": 0.8, "bootstrap_time_limits": bootstrap}
    agent = learn(algorithm, tasks.make("Constant"), 12_000, **settings)
    assert agent.posterior([0.5, 0]).mean == pytest.approx(5 if bootstrap else 1 / 0.28, rel=0.08)


@pytest.mark.training
@pytest.mark.parametrize(
    "algorithm, ob_space, ac_space, best",
    [
        ("ppo", NESTED, spaces.MultiDiscrete([2, 3], start=[1, -1]), [2, 1]),
        ("ppo", spaces.Box(-9, 9, (2,), np.int64), spaces.MultiBinary(3), [1, 1, 1]),
        ("trpo", spaces.Discrete(4), spaces.Discrete(3, start=5), 7),
        ("ddpg", NESTED, spaces.Box(-3, -1, (2, 1), np.float64), [[-1], [-1]]),
    ],
)
def test_unusual_spaces(algorithm, ob_space, ac_space, best):
    env = tasks.AnySpaces(ob_space, ac_space)
    agent = learn(algorithm, env, 4000, critic="plain", gamma=0.1, **LEARNING[algorithm])
    action = agent.predict(env.observations[0])
    assert ac_space.contains(action)
    np.testing.assert_allclose(action, best, atol=0.1)
    assert agent.predict(env.observations[:3]).shape == (3, *ac_space.shape)


@pytest.mark.training
@pytest.mark.parametrize(
    "algorithm, ac_space, cause",
    [
        ("ddpg", spaces.Box(-np.inf, np.inf, (1,)), "finite bounds"),
        ("ddpg", spaces.Discrete(2), "continuous"),
        ("ppo", spaces.Tuple([spaces.Discrete(2)]), "Actions must be"),
        ("trpo", spaces.Text(4), "not supported"),
    ],
)
def test_impossible_actions_are_refused(algorithm, ac_space, cause):
    with pytest.raises(UsageError, match=cause):
        learn(algorithm, tasks.AnySpaces(spaces.Discrete(2), ac_space), 64)


@pytest.mark.training
def test_a_zero_gradient_leaves_trpos_policy_alone(log_dir):
    agent = learn("trpo", tasks.Constant(reward=0.0, ends_after=1), 192, critic="plain", normalize_returns=True)
    assert (log_dir / "log.txt").read_text().count("The gradient is zero") == 3
    assert not agent._logstd.numpy().any()
    assert progress(log_dir).meankl.tolist() == [0, 0, 0]


@pytest.mark.training
def test_a_singular_fisher_matrix_never_breaks_the_trust_region(log_dir):
    env = tasks.AnySpaces(spaces.Box(1, 1, (2,)), spaces.Box(-np.inf, np.inf, (2,)))
    agent = learn("trpo", env, 640, critic="plain", cg_damping=0.0, cg_iters=50)
    assert progress(log_dir).meankl.between(0, 0.015).all()
    assert np.isfinite(agent.predict([1, 1])).all()


@pytest.mark.training
def test_divergence_is_named():
    with pytest.raises(TrainingError, match="diverged"):
        learn("ppo", tasks.make("Target"), 640, critic="plain", optim_stepsize=1e30)


@pytest.mark.training
def test_the_default_critic_trains_on_huge_rewards():
    agent = learn("trpo", tasks.make("Constant", reward=1e9), 128)
    assert np.isfinite(agent.posterior([0.5, 0]).samples).all()
