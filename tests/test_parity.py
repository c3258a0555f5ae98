"""Whole updates as the 2017 TensorFlow 1 code computed them, replayed through the code that training uses.

PARITY_CASES names the folder of cases. A case has these keys:
config                  the settings, as a JSON string
before/…, after/…       each network's w0 b0 w1 b1 …, and ob_rms; before also has adam_m, adam_v and adam_t
masks, actor_masks      0 or 1 by layer, pass and unit; the second is for DDPG's actor loss
segment/…, minibatches  PPO's and TRPO's raw steps, and the rows of each gradient step
batches/…               DDPG's transitions of each gradient step
expect/…                values, advantages, losses and TRPO's step along the way
"""

import json
import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium.spaces import Box
from mpi4py import MPI
from support import learn_from_segment

from baselines_bnn import AlphaBNN
from baselines_bnn.bnn.masks import Masks
from baselines_bnn.common.models import mlp
from baselines_bnn.common.policies import PolicyWithValue
from baselines_bnn.ddpg.ddpg_learner import DDPG
from baselines_bnn.ddpg.models import Actor, Critic

pytestmark = pytest.mark.training

FOLDER = Path(os.environ.get("PARITY_CASES") or Path(__file__).parent / "data" / "parity")
CASES = sorted(FOLDER.glob("*.npz"))
COMM = MPI.COMM_SELF


class Case:
    def __init__(self, path):
        self.data = dict(np.load(path))
        self.config = json.loads(str(self.data["config"]))
        self.l2 = self.config.get("l2") or 0.0
        names = ("alpha", "tau", "keep_prob", "mc_samples", "energy")
        given = {name: self.config[name] for name in names if name in self.config}
        self.alpha_bnn = AlphaBNN(**given) if self.config["critic"] == "alpha" else None

    def group(self, prefix):
        return {key[len(prefix) + 1 :]: value for key, value in self.data.items() if key.startswith(prefix + "/")}

    def network(self, name, layer_norm=False):
        weights = self.group(f"before/{name}")
        depth = sum(key.startswith("w") for key in weights) - 1
        return mlp(depth, len(weights["b0"]), self.config.get(f"{name}_activation", "relu"), layer_norm)

    def masks(self, critic, key="masks"):
        return critic.given_masks(list(self.data[key])) if self.alpha_bnn else Masks()

    def start(self, networks, *optimizers):
        """networks: name in the file -> our variables by name."""
        keys = {}
        for name, variables in networks.items():
            assert set(variables) == set(self.group(f"before/{name}"))
            for key, variable in variables.items():
                variable.assign(self.data[f"before/{name}/{key}"])
                keys[id(variable)] = f"{name}/{key}"
        for adam in optimizers:
            state = {
                moment: np.concatenate(
                    [self.data[f"before/adam_{moment}/{keys[id(v)]}"].ravel() for v in adam.var_list]
                )
                for moment in "mv"
            }
            adam.set_state({**state, "t": self.data["before/adam_t"]})

    def error(self, name, variables):
        """‖ours − after‖ / ‖after − before‖."""
        ours = np.concatenate([variable.numpy().ravel() for variable in variables.values()])
        before, after = (
            np.concatenate([self.data[f"{when}/{name}/{key}"].ravel() for key in variables])
            for when in ("before", "after")
        )
        error = np.linalg.norm(ours - after) / np.linalg.norm(after - before)
        print(f"{name}: {error:.1e}")
        return error


def replay_on_policy(case):
    config, data, segment = case.config, case.data, case.group("segment")
    spaces = (Box(-np.inf, np.inf, segment[key].shape[1:]) for key in ("ob", "ac"))
    pi = PolicyWithValue(
        *spaces,
        network=case.network("policy"),
        value_network=case.network("value", config.get("layer_norm", False)),
        alpha_bnn=case.alpha_bnn,
        normalize_observations=True,
    )
    networks = {"policy": {**pi.actor_network.variables, "logstd": pi._logstd}, "value": pi.critic.network.variables}
    shared = {"gamma": config["gamma"], "lam": config["lam"], "critic_l2_reg": case.l2, "comm": COMM}
    if config["algo"] == "ppo":
        scaled = {name: config[name] * config["lrmult"] for name in ("optim_stepsize", "clip_param")}
        keywords = {"entcoeff": config["entcoeff"], "adam_epsilon": config["adam_epsilon"], **scaled}
    else:
        keywords = {name: config[name] for name in ("max_kl", "cg_iters", "cg_damping", "vf_stepsize")}
        keywords["ent_coef"] = config["entcoeff"]

    def prepare(adam):
        adam.epsilon = config["adam_epsilon"]
        case.start(networks, adam)
        pi.ob_rms.set_state(case.group("before/ob_rms"))
        pi.value_function.masks = case.masks(pi.critic)

    minibatches = data["minibatches"].astype(np.int32)
    after = learn_from_segment(config["algo"], pi, segment, minibatches, prepare, **shared, **keywords)
    for key in ("vpred", "nextvpred", "adv", "tdlamret"):
        np.testing.assert_allclose(segment[key], data[f"expect/{key}"], rtol=0, atol=1e-3, err_msg=key)
    if "expect/value_passes" in data:
        expected = data["expect/value_passes"]
        np.testing.assert_allclose(segment["vpasses"][:, : expected.shape[1]], expected, rtol=0, atol=1e-3)

    for key, value in pi.ob_rms.get_state().items():
        np.testing.assert_allclose(value, data[f"after/ob_rms/{key}"], rtol=1e-9)
    if config["algo"] == "ppo":
        assert case.error("policy", networks["policy"]) < 1e-3
    else:
        assert case.error("policy", networks["policy"]) < 1e-1
        assert after["stepsize"] == data["expect/line_search_fraction"]
        assert after["meanlosses"][1] == pytest.approx(data["expect/meankl"], rel=0.1)
        assert after["meanlosses"][3] == pytest.approx(data["expect/surrgain"], rel=0.1)
    assert case.error("value", networks["value"]) < 1e-3


def replay_ddpg(case):
    config, batches = case.config, case.group("batches")
    steps, size, nb_actions = batches["actions"].shape
    layer_norm = config.get("layer_norm", False)
    agent = DDPG(
        Actor(nb_actions, network=case.network("actor", layer_norm)),
        Critic(
            network=case.network("critic", layer_norm),
            alpha_bnn=case.alpha_bnn,
            action_layer=config["action_joins_at_layer"],
        ),
        SimpleNamespace(sample=lambda count: batches),
        batches["obs0"].shape[2:],
        (nb_actions,),
        gamma=config["gamma"],
        tau=config["target_tau"],
        actor_lr=config["actor_lr"],
        critic_lr=config["critic_lr"],
        batch_size=size,
        critic_l2_reg=case.l2,
        comm=COMM,
    )
    agent.initialize()
    networks = {}
    for name, (online, target) in agent.pairs.items():
        networks |= {name: online.variables, f"target_{name}": target.variables}
    agent.actor_optimizer.epsilon = agent.critic_optimizer.epsilon = config["adam_epsilon"]
    case.start(networks, agent.actor_optimizer, agent.critic_optimizer)
    agent.ob_rms.set_state(case.group("before/ob_rms"))

    critic = agent.value_function.critic
    agent.value_function.masks, agent.actor_masks = case.masks(critic), case.masks(critic, "actor_masks")
    losses = np.column_stack(agent.train(steps))

    option = case.alpha_bnn
    log_k = size * np.log(option.mc_samples) / option.alpha if option else 0.0  # the 2017 code left it out
    np.testing.assert_allclose(losses[:, 0], case.data["expect/critic_loss"] + log_k, rtol=1e-3)
    np.testing.assert_allclose(losses[:, 1], case.data["expect/actor_loss"], rtol=1e-3)
    for name, variables in networks.items():
        assert case.error(name, variables) < 1e-3


def test_there_are_cases():
    assert CASES, f"no .npz in {FOLDER}"


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_reference_update(path):
    case = Case(path)
    {"ppo": replay_on_policy, "trpo": replay_on_policy, "ddpg": replay_ddpg}[case.config["algo"]](case)
