"""The same as baselines_bnn.common.console_util."""

from baselines_bnn.common.console_util import colorize, fmt_item, fmt_row, timed

__all__ = ["colorize", "fmt_item", "fmt_row", "timed"]
