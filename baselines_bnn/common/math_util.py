"""Small numerical helpers."""

import numpy as np

from baselines_bnn.envs.returns import discounted_sums


def explained_variance(ypred: np.ndarray, y: np.ndarray) -> float:
    """1 − Var(y − ypred) / Var(y), or NaN where y is constant."""
    if np.ndim(y) != 1 or np.shape(ypred) != np.shape(y):
        raise ValueError(f"Expected two vectors of one length, got shapes {np.shape(ypred)} and {np.shape(y)}.")
    variance = np.var(y)
    return float(1 - np.var(np.subtract(y, ypred)) / variance) if variance else float("nan")


def discount(x: np.ndarray, gamma: float) -> np.ndarray:
    """y[t] = x[t] + γ · x[t + 1] + γ² · x[t + 2] + …, along the first axis."""
    return discounted_sums(x, gamma)
