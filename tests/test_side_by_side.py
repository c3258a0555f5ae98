"""The algorithms' files have baselines' functions and methods, in baselines' order, and training calls each of them."""

import inspect
import sys
from importlib import import_module

import pytest
from support import flags

from baselines_bnn.cli.main import main

SHARED = "traj_segment_generator add_vtarg_and_adv learn flatten_lists"
NAMES = {
    "ppo": ("ppo1.pposgd_simple", SHARED),
    "trpo": (
        "trpo_mpi.trpo_mpi",
        f"{SHARED} get_variables get_trainable_variables get_vf_trainable_variables get_pi_trainable_variables",
    ),
    "ddpg": (
        "ddpg.ddpg_learner",
        "normalize denormalize reduce_std reduce_var get_target_updates get_perturbed_actor_updates __init__ "
        "setup_target_network_updates setup_param_noise setup_actor_optimizer setup_critic_optimizer setup_popart "
        "setup_stats step store_transition train initialize update_target_net get_stats adapt_param_noise reset",
    ),
}


@pytest.mark.training
@pytest.mark.parametrize("algorithm", NAMES)
def test_each_is_there_in_order_and_is_called(algorithm, tmp_path):
    module, called, depths = import_module(f"baselines_bnn.{NAMES[algorithm][0]}"), {}, []

    def note(frame, event, argument):
        if event == "call" and frame.f_code.co_filename == module.__file__:
            called[frame.f_code.co_name] = frame.f_code.co_firstlineno
        if event == "call" and frame.f_code.co_name in ("traj_segment_generator", "_rollout"):
            depths.append(len(inspect.stack(0)) - outside - 2)

    outside = len(inspect.stack(0))
    sys.setprofile(note)
    try:
        assert main(algorithm, flags(algorithm, tmp_path, 64, critic="plain", preset="paper")) == 0
    finally:
        sys.setprofile(None)
    lines = [called[name] for name in NAMES[algorithm][1].split()]
    assert lines == sorted(lines) and 0 < max(depths) <= 8
