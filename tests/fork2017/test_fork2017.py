"""Scripts in the style of the 2017 fork's users, with the import renamed."""

import os
import sys

import numpy as np
import pytest
import tasks
import tensorflow as tf
from support import ROOT, succeed

from baselines_bnn import AlphaBNN, load
from baselines_bnn.fork2017 import bench, logger
from baselines_bnn.fork2017.common import set_global_seeds
from baselines_bnn.fork2017.common import tf_util as U
from baselines_bnn.fork2017.ddpg import training
from baselines_bnn.fork2017.ddpg.memory import Memory
from baselines_bnn.fork2017.ddpg.models import Actor, Critic
from baselines_bnn.fork2017.ddpg.noise import AdaptiveParamNoiseSpec
from baselines_bnn.fork2017.ppo1 import mlp_policy, pposgd_simple
from baselines_bnn.fork2017.trpo_mpi import trpo_mpi
from baselines_bnn.logger import read_json

FORK = ROOT / "baselines_bnn" / "fork2017"


def policy_fn(dropout, keep_prob):
    return lambda name, ob_space, ac_space: mlp_policy.MlpPolicy(
        name=name, ob_space=ob_space, ac_space=ac_space, hid_size_V=8, hid_size_actor=6, num_hid_layers=2,
        V_keep_prob=keep_prob, mc_samples=3, layer_norm=False, activation_critic=U.lrelu, activation_actor=tf.nn.relu,
        dropout_on_V=dropout,
    )  # fmt: skip


@pytest.mark.training
def test_ppo_with_dropout(tmp_path):
    logger.configure(str(tmp_path))
    U.make_session(num_cpu=1).__enter__()
    set_global_seeds(0)
    env, calls = bench.Monitor(tasks.make("Target"), os.path.join(logger.get_dir(), "monitor.json")), []
    env.seed(0)
    pi = pposgd_simple.learn(
        env, policy_fn(True, 0.6), max_timesteps=128, timesteps_per_batch=64, clip_param=0.2, entcoeff=0.0,
        optim_epochs=2, optim_stepsize=3e-3, optim_batchsize=32, gamma=0.99, lam=0.95, schedule="linear",
        dropout_on_V=True, dropout_tau_V=0.3, callback=lambda lcl, glb: calls.append(lcl),
    )  # fmt: skip
    assert pi.critic.alpha_bnn == AlphaBNN(alpha=0.5, tau=0.3, keep_prob=0.6, mc_samples=3, energy="minibatch")
    assert [calls[2][name] for name in ("clip", "l2", "timesteps_per_batch")] == [0.1, 0.6, 64]
    assert calls[1]["tdlamret"][9] == pytest.approx(calls[1]["seg"]["rew"][9])  # a time limit is an ending
    assert (read_json(tmp_path / "progress.json").loss_kl > 0).all()
    assert bench.load_results(str(tmp_path))["episode_lengths"] == [10] * 12


@pytest.mark.training
@pytest.mark.parametrize("override_reg, l2", [(None, 0), (123.0, 1.0)])
def test_trpo_takes_its_penalty_from_the_keep_probability(override_reg, l2):
    calls = []
    trpo_mpi.learn(
        tasks.OldGym(), policy_fn(False, 1.0), timesteps_per_batch=64, max_kl=0.01, cg_iters=10, gamma=0.99, lam=0.98,
        max_iters=1, dropout_on_V=False, override_reg=override_reg, callback=lambda lcl, glb: calls.append(lcl),
    )  # fmt: skip
    assert [call["l2"] for call in calls] == [l2, l2]


@pytest.mark.training
def test_ddpg_with_the_options_that_crashed(tmp_path):
    logger.configure(str(tmp_path))
    noise = AdaptiveParamNoiseSpec(initial_stddev=1e-6, desired_action_stddev=0.2)
    agent = training.train(
        env=tasks.OldGym(), nb_epochs=2, nb_epoch_cycles=2, render_eval=False, reward_scale=1.0, render=False,
        param_noise=noise, actor=Actor(1), critic=Critic((8, 8), mc_samples=3, dropout_on_v=True),
        normalize_returns=True, normalize_observations=True, critic_l2_reg=1e-2, actor_lr=1e-4, critic_lr=1e-3,
        action_noise=None, popart=True, gamma=0.99, clip_norm=None, nb_train_steps=3, nb_rollout_steps=50,
        nb_eval_steps=100, batch_size=8, memory=Memory(1000, (1,), (1,)), dropout_on_v=True, dropout_tau_V=0.85,
        override_reg=1.0, eval_env=tasks.OldGym(),
    )  # fmt: skip
    rows = read_json(tmp_path / "progress.json")
    assert rows["eval/episodes"].tolist() == [10, 10] and np.isfinite(rows["train/loss_critic"]).all()
    assert noise.current_stddev == pytest.approx(1e-6 * 1.01**12)  # it adapts before every step
    assert agent.critic.alpha_bnn.mask_refresh == "never"


@pytest.mark.training
@pytest.mark.parametrize(
    "command, ranks, notice, monitors",
    [
        ([FORK / "ppo1" / "run_mujoco.py", "--lengthscale_V", "1"], 1, "--lengthscale_V", ["monitor.json"]),
        (
            ["-m", "baselines_bnn.fork2017.trpo_mpi.run_mujoco", "--sample_dropout"], 2, "--sample_dropout",
            ["1.monitor.json", "monitor.json"],
        ),
        (
            [FORK / "ddpg" / "main.py", "--env", "Hopper-v1", "--nb-epoch-cycles", "3", "--nb-eval-steps", "5"], 1,
            "--nb-eval-steps", ["0.monitor.json", "gym_eval.monitor.json"],
        ),
    ],
    ids=["ppo", "trpo", "ddpg"],
)  # fmt: skip
def test_scripts(command, ranks, notice, monitors, tmp_path):
    folder = tmp_path / "exp_1"
    done = succeed([sys.executable, *command, "--seed", "1", "--log_dir", f"{folder}/", "--num_timesteps", "1"], ranks)
    assert done.stderr.count(f"Notice: {notice} has no effect") == 1
    assert sorted(path.name for path in folder.glob("*monitor*")) == monitors
    [row] = read_json(folder / "progress.json").to_dict("records")
    returns = bench.load_results(str(folder))["episode_rewards"]
    assert len(set(returns)) == row.get("EpisodesSoFar", row.get("total/episodes"))
    assert load(folder).env_id == "Hopper-v5"
