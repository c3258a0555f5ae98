"""Convolutions as matrix products, written once for NumPy and TensorFlow.

On a CPU, XLA's own convolution takes 30 times as long to differentiate.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

Ops = Any  # NumPy, or TensorFlow's functions under NumPy's names
Array = Any  # an array of that library


@dataclass(frozen=True)
class Convolutions:
    """ReLU layers between flat images and a network's first dense layer."""

    layout: Sequence[int]  # an image's axes as [leading channels, height, width, trailing channels]
    brightest: float
    layers: Sequence[Sequence[int]]  # each one's filters, kernel size and stride; the stride divides the kernel size

    def shapes(self) -> tuple[list[tuple[int, int]], int]:
        """Of each layer's matrix, and the number of features that the last one gives."""
        leading, height, width, trailing = self.layout
        channels, shapes = leading * trailing, []
        for filters, kernel, stride in self.layers:
            shapes.append((kernel * kernel * channels, filters))
            height, width, channels = _places(height, kernel, stride), _places(width, kernel, stride), filters
        return shapes, height * width * channels

    def __call__(self, ops: Ops, weights: Mapping[str, Array], flat: Array) -> Array:
        """[B, features] from float32 images [B, n]."""
        leading, height, width, trailing = self.layout
        x = ops.transpose(ops.reshape(flat, (-1, *self.layout)), (0, 2, 3, 1, 4)) if leading > 1 else flat
        x = ops.reshape(x, (-1, height, width, leading * trailing)) / self.brightest
        for index, (filters, kernel, stride) in enumerate(self.layers):
            patches = _patches(ops, x, kernel, stride)
            x = ops.reshape(patches, (-1, patches.shape[3])) @ weights[f"conv{index}w0"] + weights[f"conv{index}b0"]
            x = ops.reshape(ops.maximum(0.0, x), (-1, *patches.shape[1:3], filters))
        return ops.reshape(x, (-1, self.shapes()[1]))


def _places(size: int, kernel: int, stride: int) -> int:
    """How many places of the kernel cover every pixel along one side."""
    return max(-((kernel - size) // stride), 0) + 1


def _patches(ops: Ops, x: Array, kernel: int, stride: int) -> Array:
    """What the kernel sees at each place. The image is cut into tiles of stride × stride, and a patch joins several."""
    _, height, width, channels = x.shape
    rows, columns, span = _places(height, kernel, stride), _places(width, kernel, stride), kernel // stride
    down, across = rows + span - 1, columns + span - 1
    if (down * stride, across * stride) != (height, width):
        x = ops.pad(x, [(0, 0), (0, down * stride - height), (0, across * stride - width), (0, 0)])
    tiles = ops.transpose(ops.reshape(x, (-1, down, stride, across, stride * channels)), (0, 1, 3, 2, 4))
    tiles = ops.reshape(tiles, (-1, down, across, stride * stride * channels))
    return ops.concat([tiles[:, i : i + rows, j : j + columns] for i in range(span) for j in range(span)], axis=3)
