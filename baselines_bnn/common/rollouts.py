"""The released place of names that are defined in training.rollouts."""

from baselines_bnn.training.rollouts import Segment, add_vtarg_and_adv, flatten_lists, traj_segment_generator

__all__ = ["Segment", "add_vtarg_and_adv", "flatten_lists", "traj_segment_generator"]
