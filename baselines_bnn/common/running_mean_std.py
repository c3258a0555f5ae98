"""The running moments behind VecNormalize. They are local to a process, and have no floor on the variance."""

import numpy as np


class RunningMeanStd:
    def __init__(self, epsilon: float = 1e-4, shape: tuple[int, ...] = ()) -> None:
        self.mean, self.var, self.count = np.zeros(shape), np.ones(shape), epsilon

    def update(self, x: np.ndarray) -> None:
        self.update_from_moments(np.mean(x, axis=0), np.var(x, axis=0), len(x))

    def update_from_moments(self, batch_mean: np.ndarray, batch_var: np.ndarray, batch_count: float) -> None:
        self.count += batch_count
        share, gap = batch_count / self.count, batch_mean - self.mean
        self.mean = self.mean + share * gap
        self.var = (1 - share) * self.var + share * batch_var + share * (1 - share) * gap**2
