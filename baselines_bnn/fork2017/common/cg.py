"""The same as baselines_bnn.common.cg."""

from baselines_bnn.common.cg import cg

__all__ = ["cg"]
