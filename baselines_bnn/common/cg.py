"""Conjugate gradients."""

from collections.abc import Callable

import numpy as np


def cg(
    f_Ax: Callable[[np.ndarray], np.ndarray],
    b: np.ndarray,
    cg_iters: int = 10,
    callback: Callable[[np.ndarray], object] | None = None,
    verbose: bool = False,
    residual_tol: float = 1e-10,
) -> np.ndarray:
    """Solve A x = b from x = 0, for a positive definite A given as the product `f_Ax`.

    It stops early when the squared residual is below `residual_tol`, or at a direction without positive curvature.
    """
    x = np.zeros_like(b, dtype=np.result_type(b, np.float32))
    residual = direction = b.astype(x.dtype)
    squared_residual = residual @ residual
    for iteration in range(cg_iters):
        if callback:
            callback(x)
        if verbose:
            print(f"{iteration:10d} {squared_residual:10.3g} {np.linalg.norm(x):10.3g}")
        product = f_Ax(direction)
        curvature = direction @ product
        if not curvature > 0:
            break
        length = squared_residual / curvature
        x = x + length * direction
        residual = residual - length * product
        previous, squared_residual = squared_residual, residual @ residual
        if squared_residual < residual_tol:
            break
        direction = residual + squared_residual / previous * direction
    if callback:
        callback(x)
    return x
