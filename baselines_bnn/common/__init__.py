"""What the algorithms share, under baselines' names. Modules that start with an underscore are private."""

from baselines_bnn.common.console_util import colorize, fmt_item, fmt_row, timed
from baselines_bnn.common.dataset import Dataset
from baselines_bnn.common.math_util import discount, explained_variance
from baselines_bnn.common.misc_util import boolean_flag, set_global_seeds, zipsame

__all__ = [
    "Dataset", "boolean_flag", "colorize", "discount", "explained_variance", "fmt_item", "fmt_row",
    "set_global_seeds", "timed", "zipsame",
]  # fmt: skip
