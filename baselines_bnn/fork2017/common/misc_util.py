"""The same as baselines_bnn.common.misc_util."""

from baselines_bnn.common.misc_util import boolean_flag, set_global_seeds, zipsame

__all__ = ["boolean_flag", "set_global_seeds", "zipsame"]
