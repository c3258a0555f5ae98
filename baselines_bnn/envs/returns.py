"""Discounting."""

import numpy as np


def discounted_sums(x: np.ndarray, gamma: float) -> np.ndarray:
    """y[t] = x[t] + γ · x[t + 1] + γ² · x[t + 2] + …, along the first axis, in log T sweeps."""
    sums, span = np.array(x, np.result_type(np.asarray(x), float)), 1
    while span < len(sums):
        sums[:-span] += gamma**span * sums[span:]
        span *= 2
    return sums
