import numpy as np
import pytest
from scipy.optimize import approx_fprime

from baselines_bnn.nn import fitting
from baselines_bnn.nn.regression import layer_outputs


@pytest.mark.parametrize(
    "loss, targets", [(fitting.Laplace(-1, 1), 2), (fitting.Pinball(np.array([-2, -1, 0, 1.5])), 1)]
)
def test_the_written_out_gradients_are_the_numerical_ones(loss, targets):
    rng = np.random.default_rng(0)
    weights = [rng.normal(0, 0.7, shape) for shape in [(3, 5), 5, (5, 6), 6, (6, 4), 4]]
    x, y = rng.normal(size=(40, 3)), rng.normal(size=(40, targets))
    for index, gradient in enumerate(fitting.gradients(loss, weights, x, y)):

        def value(flat, index=index):
            changed = [*weights[:index], flat.reshape(weights[index].shape), *weights[index + 1 :]]
            return loss.losses(layer_outputs(changed, x)[-1], y).sum() / (40 * 4)

        assert gradient.ravel() == pytest.approx(approx_fprime(weights[index].ravel(), value), abs=1e-5)
