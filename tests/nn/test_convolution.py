import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from baselines_bnn.envs.spaces import image_layout, is_image
from baselines_bnn.nn.convolution import Convolutions


@pytest.mark.parametrize(
    "shape, to_channels_last",
    [
        ((20, 24, 3), lambda x: x),
        ((18, 9), lambda x: x[..., None]),
        ((4, 21, 20), lambda x: np.moveaxis(x, 1, 3)),
        ((2, 12, 12, 3), lambda x: np.moveaxis(x, 1, 3).reshape(-1, 12, 12, 6)),
    ],
)
def test_it_is_tensorflows_convolution_on_an_image_padded_so_that_no_pixel_is_lost(shape, to_channels_last):
    rng = np.random.default_rng(0)
    convolutions = Convolutions(*image_layout(spaces.Box(0, 255, shape, np.uint8)), [(5, 8, 4)])
    images, kernel = (
        np.float32(rng.integers(0, 256, (3, *shape))),
        np.float32(rng.normal(size=convolutions.shapes()[0][0])),
    )
    weights = {"conv0w0": kernel, "conv0b0": np.ones(5, np.float32)}
    x = to_channels_last(images) / 255
    x = np.pad(x, [(0, 0), (0, -x.shape[1] % 4), (0, -x.shape[2] % 4), (0, 0)])
    square = kernel.reshape(2, 2, 4, 4, -1, 5).transpose(0, 2, 1, 3, 4, 5).reshape(8, 8, -1, 5)
    expected = tf.nn.relu(tf.nn.conv2d(x, square, 4, "VALID") + 1).numpy().reshape(3, -1)
    compiled = tf.function(lambda flat: convolutions(tf, weights, flat), jit_compile=True)
    for features in (convolutions(np, weights, images.reshape(3, -1)), compiled(images.reshape(3, -1))):
        np.testing.assert_allclose(features, expected, atol=1e-4)


def test_what_counts_as_an_image():
    assert is_image(spaces.Box(0, 255, (96, 96, 3), np.uint8)) and is_image(spaces.Box(0, 1, (3, 64, 64)))
    others = spaces.Box(0, 255, (128,), np.uint8), spaces.Box(0, 255, (7, 7, 3), np.uint8), spaces.Box(0, 1, (10, 10))
    assert not any(map(is_image, [*others, spaces.Box(-np.inf, np.inf, (40, 40)), spaces.Discrete(3)]))
