"""python gradient_step.py OUT: what each algorithm would hand to its optimiser, on data and masks that are given.

Under mpirun, rank r takes data set r. Alone, it goes through both data sets.
"""

import sys

import numpy as np
import tensorflow as tf
from gymnasium.spaces import Box
from mpi4py import MPI

from baselines_bnn import AlphaBNN
from baselines_bnn.base import mpi
from baselines_bnn.common.models import mlp
from baselines_bnn.common.mpi_adam import MpiAdam
from baselines_bnn.common.mpi_moments import mpi_moments
from baselines_bnn.common.mpi_running_mean_std import RunningMeanStd
from baselines_bnn.common.policies import PolicyWithValue
from baselines_bnn.ddpg._update import MaskSets, Transitions
from baselines_bnn.ddpg.ddpg_learner import DDPG
from baselines_bnn.ddpg.models import Actor, Critic
from baselines_bnn.ppo1._update import PPOUpdate
from baselines_bnn.training.on_policy import Batch
from baselines_bnn.trpo_mpi import _update as trpo

comm, results = MPI.COMM_WORLD, {}
option, network = AlphaBNN(keep_prob=0.5, mc_samples=3), mlp(1, 6)
np.random.seed(0)
pi = PolicyWithValue(Box(-9, 9, (3,)), Box(-9, 9, (2,)), network=network, alpha_bnn=option)
agent = DDPG(Actor(2, network=network), Critic(network=network, alpha_bnn=option), None, (3,), (2,), comm=comm)

# The optimiser only adds up the gradients that reach it, so the weights stay the same throughout.
MpiAdam.apply = lambda self, gradient, stepsize: self.m.assign_add(gradient)
ppo, fit = PPOUpdate(pi, 0.01, 0.5, 1e-5, comm), trpo.ValueFit(pi, 1e-3, 0.5, 1e-8, comm)
policy_step = trpo.PolicyStep(pi, 0.01, 10, 0.1, 0.0, comm)

for index in [comm.rank] if comm.size > 1 else [0, 1]:
    rng = np.random.default_rng(index)
    obs, actions, advantages, targets = (rng.normal(size=s).astype(np.float32) for s in [(20, 3), (20, 2), 20, 20])
    batch, masks = Batch(*map(tf.constant, (obs, actions, advantages, targets))), pi.critic.draw_masks(rng)
    minibatches = np.arange(20, dtype=np.int32).reshape(2, 10)
    ppo(batch, minibatches, masks, 1e-3, 0.2)
    fit(batch, minibatches, masks)
    columns = (obs, actions, targets, obs[::-1], np.float32(advantages > 0))
    batches = Transitions(*(column[minibatches] for column in columns))
    agent._update(batches, MaskSets(masks, masks, agent._target_masks), None, 0.0, move_targets=False)

    def spy(product, gradient, cg_iters, index=index):
        results[f"policy_gradient/{index}"] = gradient
        results[f"fisher_product/{index}"] = product(np.linspace(-1, 1, len(gradient), dtype=np.float32))
        return np.zeros_like(gradient)

    trpo.cg = spy
    policy_step(batch, log=lambda line: None)
    optimisers = {"ppo": ppo.adam, "value_fit": fit.adam, "actor": agent._update.actor_optimizer}
    for name, adam in (optimisers | {"q": agent._update.critic_optimizer}).items():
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
