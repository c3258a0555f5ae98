"""Scripts in the style of baselines' users, with the import renamed."""

import inspect
import sys

import numpy as np
import pytest
import tasks
import tensorflow as tf
from support import progress, succeed

from baselines_bnn import AlphaBNN, bench, load, logger, run
from baselines_bnn.common import set_global_seeds
from baselines_bnn.common import tf_util as U
from baselines_bnn.common.cmd_util import make_vec_env
from baselines_bnn.common.models import mlp
from baselines_bnn.common.vec_env.dummy_vec_env import DummyVecEnv
from baselines_bnn.ddpg import ddpg
from baselines_bnn.ddpg.ddpg_learner import DDPG
from baselines_bnn.ddpg.memory import Memory
from baselines_bnn.ddpg.models import Actor, Critic
from baselines_bnn.ddpg.noise import AdaptiveParamNoiseSpec, NormalActionNoise
from baselines_bnn.errors import NotPortedError, UsageError
from baselines_bnn.fork2017.ddpg import training as fork_ddpg
from baselines_bnn.fork2017.ppo1 import pposgd_simple as fork_ppo
from baselines_bnn.fork2017.trpo_mpi import trpo_mpi as fork_trpo
from baselines_bnn.ppo1 import mlp_policy, pposgd_simple
from baselines_bnn.trpo_mpi import defaults, trpo_mpi

SIGNATURES = {
    pposgd_simple.learn: """env, policy_fn, *, timesteps_per_actorbatch, clip_param, entcoeff, optim_epochs,
        optim_stepsize, optim_batchsize, gamma, lam, max_timesteps=0, max_episodes=0, max_iters=0, max_seconds=0,
        callback=None, adam_epsilon=1e-5, schedule='constant'""",
    trpo_mpi.learn: """*, network, env, total_timesteps, timesteps_per_batch=1024, max_kl=0.001, cg_iters=10,
        gamma=0.99, lam=1.0, seed=None, ent_coef=0.0, cg_damping=1e-2, vf_stepsize=3e-4, vf_iters=3, max_episodes=0,
        max_iters=0, callback=None, load_path=None, **network_kwargs""",
    ddpg.learn: """network, env, seed=None, total_timesteps=None, nb_epochs=None, nb_epoch_cycles=20,
        nb_rollout_steps=100, reward_scale=1.0, render=False, render_eval=False, noise_type='adaptive-param_0.2',
        normalize_returns=False, normalize_observations=True, critic_l2_reg=1e-2, actor_lr=1e-4, critic_lr=1e-3,
        popart=False, gamma=0.99, clip_norm=None, nb_train_steps=50, nb_eval_steps=100, batch_size=64, tau=0.01,
        eval_env=None, param_noise_adaption_interval=50, **network_kwargs""",
    fork_ppo.learn: """env, policy_func, *, timesteps_per_batch, clip_param, entcoeff, optim_epochs, optim_stepsize,
        optim_batchsize, gamma, lam, max_timesteps=0, max_episodes=0, max_iters=0, max_seconds=0, callback=None,
        adam_epsilon=1e-5, dropout_on_V, dropout_tau_V=0.05, lengthscale_V=0.0015, schedule='constant',
        override_reg=None""",
    fork_trpo.learn: """env, policy_func, *, timesteps_per_batch, max_kl, cg_iters, gamma, lam, entcoeff=0.0,
        cg_damping=1e-2, vf_stepsize=3e-4, vf_iters=3, max_timesteps=0, max_episodes=0, max_iters=0, callback=None,
        dropout_on_V, dropout_tau_V=0.05, lengthscale_V=0.0015, override_reg=None""",
    fork_ddpg.train: """env, nb_epochs, nb_epoch_cycles, render_eval, reward_scale, render, param_noise, actor, critic,
        normalize_returns, normalize_observations, critic_l2_reg, actor_lr, critic_lr, action_noise, popart, gamma,
        clip_norm, nb_train_steps, nb_rollout_steps, nb_eval_steps, batch_size, memory, dropout_on_v, dropout_tau_V,
        override_reg, tau=0.01, eval_env=None, param_noise_adaption_interval=50""",
}
ON_POLICY_KEYS = "ev_tdlam_before EpLenMean EpRewMean EpThisIter EpisodesSoFar TimestepsSoFar TimeElapsed"
FIRST_LOCALS = "pi iters_so_far timesteps_so_far episodes_so_far tstart lenbuffer rewbuffer seg_gen loss_names var_list"
LATER_LOCALS = "seg tdlamret vpredbefore meanlosses lens rews ob ac atarg"


def has(found, *names):
    return set(" ".join(names).split()) <= set(found)


def keras_trunk(shape):
    return tf.keras.Sequential([tf.keras.Input(shape), tf.keras.layers.Dense(6, activation="tanh")])


class ModuleTrunk(tf.Module):
    def __init__(self, shape):
        self.kernel = tf.Variable(tf.random.normal([*shape, 5]))

    def __call__(self, x):
        return tf.sin(x @ self.kernel)


@pytest.mark.parametrize("function", SIGNATURES, ids=lambda function: function.__module__)
def test_learn_keeps_its_signature(function):
    def described(f):
        return [(p.name, p.kind, p.default) for p in inspect.signature(f).parameters.values()]

    old, ours = described(eval(f"lambda {' '.join(SIGNATURES[function].split())}: 0")), described(function)
    assert [parameter for parameter in ours if parameter in old] == old
    added = [parameter for parameter in ours if parameter not in old]
    assert all(kind.name == "KEYWORD_ONLY" and default is not inspect.Parameter.empty for _, kind, default in added)


@pytest.mark.training
def test_ppo_script(log_dir):
    U.make_session(num_cpu=1).__enter__()
    set_global_seeds(1)
    env = bench.Monitor(tasks.OldGym(), logger.get_dir())
    env.seed(1)
    calls = []

    def policy_fn(name, ob_space, ac_space):
        return mlp_policy.MlpPolicy(name=name, ob_space=ob_space, ac_space=ac_space, hid_size=8, num_hid_layers=2)

    pi = pposgd_simple.learn(
        env, policy_fn, max_episodes=10, timesteps_per_actorbatch=64, clip_param=0.2, entcoeff=0.01, optim_epochs=3,
        optim_stepsize=3e-3, optim_batchsize=None, gamma=0.99, lam=0.95, callback=lambda lcl, glb: calls.append(lcl),
    )  # fmt: skip
    env.close()
    action, value = pi.act(stochastic=False, ob=np.zeros(1))
    assert action.shape == (1,) and isinstance(value, float)
    assert [call["timesteps_so_far"] for call in calls] == [0, 64, 128]
    assert has(calls[0], FIRST_LOCALS, "adam gamma ob_space") and has(calls[1], LATER_LOCALS, "cur_lrmult")
    rows = progress(log_dir)
    assert has(rows, ON_POLICY_KEYS, "loss_pol_surr loss_pol_entpen loss_vf_loss loss_kl loss_ent")
    assert (rows.loss_kl > 0).all()
    assert rows.EpRewMean.iloc[-1] == pytest.approx(bench.load_results(log_dir).r.mean())
    lines = (log_dir / "log.txt").read_text().splitlines()
    assert lines[1:3] == ["********** Iteration 0 ************", "Optimizing..."] and lines[7] == "Evaluating losses..."


@pytest.mark.training
def test_trpo_script(log_dir):
    calls, env = [], DummyVecEnv([tasks.OldGym])
    settings = defaults.mujoco() | {"timesteps_per_batch": 64, "network": mlp(num_hidden=8, activation=tf.nn.relu)}
    model = trpo_mpi.learn(env=env, total_timesteps=128, seed=0, callback=lambda a, b: calls.append(a), **settings)
    actions, values, state, neglogp = model.step(env.reset())
    assert (actions.shape, values.shape, state, neglogp.shape) == ((1, 1), (1,), None, (1,))
    assert model.ob_rms.count == pytest.approx(128.01)
    assert has(calls[0], FIRST_LOCALS, "vfadam vf_var_list get_flat set_from_flat rank nworkers")
    assert has(calls[1], LATER_LOCALS, "lossbefore stepsize fullstep")
    assert has(progress(log_dir), ON_POLICY_KEYS, "optimgain meankl entloss surrgain entropy")


@pytest.mark.training
def test_ddpg_script_on_two_copies(log_dir):
    env, eval_env = make_vec_env("tasks:Target", "test", 2, seed=0), DummyVecEnv([tasks.OldGym])
    agent = ddpg.learn(
        "mlp", env, nb_epochs=2, nb_epoch_cycles=2, nb_rollout_steps=20, nb_train_steps=2, nb_eval_steps=10,
        batch_size=8, eval_env=eval_env, num_hidden=8,
    )  # fmt: skip
    action, q, _, _ = agent.step(env.reset(), apply_noise=False)
    assert action.shape == q.shape == (2, 1)
    rows = progress(log_dir)
    assert rows["total/steps"].tolist() == [80, 160]
    assert rows["rollout/return_history"].iloc[-1] == pytest.approx(bench.load_results(log_dir).r.mean())
    assert has(
        rows,
        "rollout/return rollout/return_std rollout/return_history_std rollout/episode_steps rollout/episodes",
        "rollout/actions_mean rollout/actions_std rollout/Q_mean train/loss_actor train/loss_critic total/episodes",
        "train/param_noise_distance param_noise_stddev obs_rms_mean obs_rms_std reference_Q_mean reference_action_std",
        "reference_actor_Q_mean reference_perturbed_action_mean eval/return eval/Q eval/return_history eval/episodes",
        "total/duration total/steps_per_second total/epochs",
    )


@pytest.mark.training
def test_a_hand_written_ddpg_loop():
    set_global_seeds(0)
    env = DummyVecEnv([tasks.Constant])
    memory = Memory(limit=100, action_shape=(1,), observation_shape=(2,))
    agent = DDPG(
        Actor(1, network=mlp), Critic(network="mlp"), memory, (2,), (1,), batch_size=8, gamma=0.5, tau=0.1,
        param_noise=AdaptiveParamNoiseSpec(), action_noise=NormalActionNoise(np.zeros(1), 0.1 * np.ones(1)),
    )  # fmt: skip
    with U.single_threaded_session() as sess:
        agent.initialize(sess)
        agent.reset()
        obs = env.reset()
        for _ in range(20):
            action, _, _, _ = agent.step(obs)
            new_obs, reward, done, _ = env.step(action)
            agent.store_transition(obs, action, reward, new_obs, done)
            obs = new_obs
        for _ in range(500):
            agent.train()
            agent.update_target_net()
    assert memory.nb_entries == 20 and agent.step(obs)[1].item() == pytest.approx(2, rel=0.1)
    assert agent.adapt_param_noise() > 0


@pytest.mark.training
@pytest.mark.parametrize("algorithm, builder", [("trpo", keras_trunk), ("ddpg", ModuleTrunk)])
def test_the_dropout_head_on_a_users_network(algorithm, builder, tmp_path):
    shared = {"network": builder, "env": tasks.OldGym(), "seed": 0, "alpha_bnn": AlphaBNN(keep_prob=0.6, mc_samples=4)}
    if algorithm == "trpo":
        before, agent = (trpo_mpi.learn(total_timesteps=n, timesteps_per_batch=64, **shared) for n in (0, 64))
    else:
        before, agent = (ddpg.learn(total_timesteps=n, nb_epoch_cycles=1, **shared) for n in (0, 100))
    for name in ("actor", "critic"):
        old, new = (one.get_state()[name] for one in (before, agent))
        assert np.any(old.get("weights", old)["trunk0_0"] != new.get("weights", new)["trunk0_0"])
    obs = np.linspace(-1, 1, 4)[:, None]
    assert (agent.posterior(obs).std > 0).all()
    agent.save(tmp_path / "own.npz")
    with pytest.raises(UsageError, match="trust=True"):
        load(tmp_path / "own.npz")
    for copy in (load(tmp_path / "own.npz", trust=True), load(tmp_path / "own.npz", network=builder)):
        np.testing.assert_array_equal(copy.predict(obs), agent.predict(obs))


@pytest.mark.training
def test_a_tensorflow_1_network_is_refused_with_advice():
    with pytest.raises(NotPortedError, match="Keras model"):
        trpo_mpi.learn(network=lambda x: tf.layers.dense(x, 8), env=tasks.OldGym(), total_timesteps=0)


@pytest.mark.training
def test_run_under_mpirun_logs_raw_returns(tmp_path):
    arguments = "--alg=trpo_mpi --env=Hopper-v2 --num_timesteps=256 --seed 1 --timesteps_per_batch=128 --num_hidden 8"
    paths = ["--log_path", tmp_path, "--save_path", tmp_path / "saved" / "hopper"]
    succeed([sys.executable, "-m", "baselines_bnn.run", *arguments.split(), "--keep_prob_V=0.5", *paths], ranks=2)
    names = {"0.0.monitor.csv", "1.0.monitor.csv", "log.txt", "log-rank001.txt", "progress.csv"}
    assert names <= {path.name for path in tmp_path.iterdir()}
    episodes = bench.load_results(tmp_path)
    assert progress(tmp_path).EpRewMean.item() == pytest.approx(episodes.r.mean()) and episodes.r.is_unique
    assert AlphaBNN(**load(tmp_path / "saved" / "hopper").saved["alpha_bnn"]) == AlphaBNN(alpha=1, keep_prob=0.5)


@pytest.mark.training
@pytest.mark.parametrize(
    "arguments, key, steps",
    [
        ("--alg ddpg --num_env 2 --nb_epoch_cycles=1 --nb_rollout_steps=32 --layer_norm=True", "total/steps", [64]),
        ("--alg ppo1 --timesteps_per_actorbatch=64 --hid_size=8 --reward_scale 0.1", "TimestepsSoFar", [64]),
    ],
)
def test_run_trains_saves_and_loads(arguments, key, steps, tmp_path):
    common = [*arguments.split(), "--env=tasks:Target", f"--log_path={tmp_path}"]
    model = run.main([*common, "--num_timesteps=64", f"--save_path={tmp_path}/model"])
    assert progress(tmp_path)[key].tolist() == steps
    again = run.main([*common, "--num_timesteps=0", f"--load_path={tmp_path}/model"])
    assert again.predict([0.3]) == model.predict([0.3])


def test_pass_through_values_are_never_evaluated():
    given = ["--a=1e-3", "--b", "[1, 2]", "--c=print('x')", "--d=relu", "--e=None"]
    assert run.parse_cmdline_kwargs(given) == {"a": 1e-3, "b": [1, 2], "c": "print('x')", "d": "relu", "e": None}


@pytest.mark.training
@pytest.mark.parametrize(
    "arguments, cause",
    [("", "use --alg trpo_mpi"), ("--alg trpo_mpi --max_lk=1", "max_lk")],
)
def test_run_names_a_mistake(arguments, cause, tmp_path):
    with pytest.raises((UsageError, NotPortedError), match=cause):
        run.main([*arguments.split(), "--env=tasks:Target", f"--log_path={tmp_path}"])


@pytest.mark.training
def test_ppo1_run_mujoco(tmp_path):
    command = [sys.executable, "-m", "baselines_bnn.ppo1.run_mujoco", "--env", "Hopper-v2", "--num_timesteps", "1"]
    assert "| EpRewMean" in succeed(command, OPENAI_LOGDIR=str(tmp_path)).stdout
    assert len(bench.load_results(tmp_path)) == progress(tmp_path).EpisodesSoFar.item()
