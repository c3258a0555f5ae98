"""The same as baselines_bnn.common."""

from baselines_bnn.common import (
    Dataset,
    boolean_flag,
    colorize,
    discount,
    explained_variance,
    fmt_item,
    fmt_row,
    set_global_seeds,
    timed,
    zipsame,
)

__all__ = [
    "Dataset",
    "boolean_flag",
    "colorize",
    "discount",
    "explained_variance",
    "fmt_item",
    "fmt_row",
    "set_global_seeds",
    "timed",
    "zipsame",
]
