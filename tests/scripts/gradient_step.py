"""python gradient_step.py OUT: what each algorithm would hand to its optimiser, on data and masks that are given.

Under mpirun, rank r takes data set r. Alone, it goes through both data sets.
"""

import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import tensorflow as tf
from gymnasium.spaces import Box
from mpi4py import MPI
from support import learn_from_segment

from baselines_bnn import AlphaBNN, logger
from baselines_bnn.common.models import mlp
from baselines_bnn.common.mpi_adam import MpiAdam
from baselines_bnn.common.mpi_moments import mpi_moments
from baselines_bnn.common.mpi_running_mean_std import RunningMeanStd
from baselines_bnn.common.policies import PolicyWithValue
from baselines_bnn.ddpg.ddpg_learner import DDPG
from baselines_bnn.ddpg.models import Actor, Critic
from baselines_bnn.system import mpi
from baselines_bnn.trpo_mpi import trpo_mpi

comm, results = MPI.COMM_WORLD, {}
option, network = AlphaBNN(tau=0.85, keep_prob=0.5, mc_samples=3), mlp(1, 6)
logger.configure(Path(sys.argv[1]).parent, [])
np.random.seed(0)
pi = PolicyWithValue(Box(-9, 9, (3,)), Box(-9, 9, (2,)), network=network, alpha_bnn=option)
actor, critic = Actor(2, network=network), Critic(network=network, alpha_bnn=option)
agent = DDPG(actor, critic, None, (3,), (2,), batch_size=10, comm=comm)

# The optimiser only adds up the gradients that reach it, so the weights stay the same throughout.
MpiAdam.apply = lambda self, gradient, stepsize: self.m.assign_add(gradient)
agent.initialize()

for index in [comm.rank] if comm.size > 1 else [0, 1]:
    rng = np.random.default_rng(index)
    obs, actions, rewards = (rng.normal(size=s).astype(np.float32) for s in [(20, 3), (20, 2), 20])
    masks, minibatches = pi.critic.draw_masks(rng), np.arange(20, dtype=np.int32).reshape(2, 10)
    segment = {"ob": obs, "ac": actions, "rew": rewards, "new": np.zeros(20, int), "next_ob": obs[0], "next_new": 0}

    def set_masks(adam, masks=masks):
        pi.value_function.masks = masks

    def spy(product, gradient, cg_iters, index=index):
        results[f"policy_gradient/{index}"] = gradient
        results[f"fisher_product/{index}"] = product(np.linspace(-1, 1, len(gradient), dtype=np.float32))
        return np.zeros_like(gradient)

    trpo_mpi.cg = spy
    shared = {"gamma": 0.9, "lam": 0.9, "critic_l2_reg": 0.5}
    ppo = {"clip_param": 0.2, "entcoeff": 0.01, "optim_stepsize": 1e-3}
    optimisers = {
        "ppo": learn_from_segment("ppo", pi, dict(segment), minibatches, set_masks, **shared, **ppo)["adam"],
        "value_fit": learn_from_segment("trpo", pi, dict(segment), minibatches, set_masks, **shared)["vfadam"],
    }
    rows = {"obs0": obs, "actions": actions, "rewards": rewards, "obs1": obs[::-1], "terminals1": rewards > 0}
    agent.memory = SimpleNamespace(sample=lambda count, rows=rows: rows)
    agent.value_function.masks = agent.actor_masks = masks
    agent._loop(2, agent._draw_inputs(2, move_targets=False))
    for name, adam in (optimisers | {"actor": agent.actor_optimizer, "q": agent.critic_optimizer}).items():
        results[f"{name}/{index}"] = adam.m.numpy()
        adam.m.assign(tf.zeros_like(adam.m))

own = np.arange(6.0)[: 2 if comm.rank == 0 else None]  # on two ranks: 0 1, and 0 1 2 3 4 5
normaliser = RunningMeanStd(epsilon=1e-9)
normaliser.update(own)
results["moments"] = np.array([normaliser.mean, normaliser.std, *mpi_moments(own)])
try:
    mpi.check_identical(comm, [np.array([comm.rank])])
except RuntimeError as error:
    results["complaint"] = np.array(str(error))
if comm.rank == 0:
    np.savez(sys.argv[1], **results)
