"""The same as baselines_bnn.common.dataset."""

from baselines_bnn.common.dataset import Dataset, iterbatches

__all__ = ["Dataset", "iterbatches"]
