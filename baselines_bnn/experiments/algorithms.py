"""The released place of names that are defined in runs.algorithms."""

from baselines_bnn.runs.algorithms import ALGORITHMS

__all__ = ["ALGORITHMS"]
