"""The same as baselines_bnn.common.math_util."""

from baselines_bnn.common.math_util import discount, explained_variance

__all__ = ["discount", "explained_variance"]
