"""The K passes, in exact forms: dense for any network, and a fast one for each placement of the masks."""

from typing import Any

import tensorflow as tf
from tensorflow.compiler.tf2xla.python.xla import optimization_barrier

from baselines_bnn.bnn.masks import Groups, Masks, by_layer
from baselines_bnn.bnn.option import AlphaBNN
from baselines_bnn.nn.layers import ACTIVATIONS, Activation, Dense, Network


def dense_passes(
    network: Network, obs: tf.Tensor, action: tf.Tensor | None, masks: Masks, option: AlphaBNN
) -> tf.Tensor:
    """[K, B]. The activations are [B, H] up to the first mask, so the first layer is computed once."""
    x = obs
    for index, (layer, keep) in enumerate(zip(network.hidden, by_layer(masks, len(network.hidden)), strict=True)):
        x = layer.linear(x, network.joined_at(index, action))
        mask = 1.0 if keep is None else tf.cast(keep, tf.float32)[:, None, :] / option.keep_prob  # [K, 1, H]
        x = layer.activate(x * mask) if option.layer_norm_after_dropout else layer.activate(x) * mask
    return network.output.linear(x)[..., 0]


def last_layer_passes(network: Network, features: tf.Tensor, masks: Masks, option: AlphaBNN) -> tf.Tensor:
    """[K, B] where only the last hidden layer is masked: each mask makes its own output weights for the features."""
    weights = network.output.variables
    readout = tf.cast(masks.keep[-1], tf.float32) * (weights["w"][:, 0] / option.keep_prob)  # [K, H]
    return tf.matmul(readout, features, transpose_b=True) + weights["b"]


def has_thin_form(network: Network, option: AlphaBNN) -> bool:
    last = network.hidden[-1]
    plain = isinstance(last, Dense) and not last.layer_norm and not option.layer_norm_after_dropout
    return plain and len(network.hidden) == 2 and option.dropout_layers == "all"


def thin_passes(
    network: Network, obs: tf.Tensor, action: tf.Tensor | None, masks: Masks, option: AlphaBNN, groups: Groups
) -> tf.Tensor:
    """[K, B], from one unmasked product of the second layer, less what each pass's dropped units put into it.

    A mask drops D units of H, so a pass costs B · D · H products where the dense form pays B · H · H. Passes
    are grouped by their D, so that few are padded to the widest, and those that drop nothing share their activations.
    """
    first, second = network.hidden
    assert isinstance(second, Dense) and second.activation
    features = first.activate(first.linear(obs, network.joined_at(0, action))) / option.keep_prob  # [B, H]
    unmasked = second.linear(features, network.joined_at(1, action))  # [B, H]
    keep, output = tf.gather(masks.keep[1], masks.order), network.output.variables
    readout = tf.cast(keep, tf.float32) * (output["w"][:, 0] / option.keep_prob)  # [K, H]
    kernel, by_unit, activation = (
        second.variables["w"][: first.width],
        tf.transpose(features),
        ACTIVATIONS[second.activation],
    )
    counts, parts = [count for count, _ in groups], []
    for (_, slots), dropped, own in zip(
        groups, tf.split(masks.dropped, counts), tf.split(readout, counts), strict=True
    ):
        if slots:
            parts.append(_thin_head(dropped[:, :slots], activation)(unmasked, by_unit, kernel, own))
        else:
            parts.append(tf.matmul(own, activation.forward(unmasked), transpose_b=True))

    @tf.custom_gradient
    def unsorted(rows: tf.Tensor) -> Any:  # left to itself, the gradient of a gather would be a slow scatter
        return tf.gather(rows, tf.math.invert_permutation(masks.order)), lambda upstream: tf.gather(
            upstream, masks.order
        )

    return unsorted(tf.concat(parts, axis=0)) + output["b"]


def _thin_head(dropped: tf.Tensor, activation: Activation) -> Any:
    """The [K, B, H] part of the thin form. Its gradient is written out, so that every sum is a matrix product."""
    passes, slots = dropped.shape

    def rows(matrix: tf.Tensor) -> tf.Tensor:  # [H, n] -> [K, D, n]; the padding index finds a row of zeros
        return tf.gather(tf.pad(matrix, [[0, 1], [0, 0]]), dropped)

    @tf.custom_gradient
    def head(unmasked: tf.Tensor, features: tf.Tensor, kernel: tf.Tensor, readout: tf.Tensor) -> Any:
        lost_features, lost_kernel = rows(features), rows(kernel)  # [K, D, B], [K, D, H]
        total = unmasked[None]
        for slot in range(slots):  # unrolled: XLA fuses this into one sweep, faster than K thin matrix products
            total -= lost_features[:, slot, :, None] * lost_kernel[:, slot, None, :]
        # Without the barrier XLA repeats that sweep in the backward pass.
        [hidden] = optimization_barrier(activation.forward(total))  # [K, B, H]

        def scatter(by_slot: tf.Tensor) -> tf.Tensor:  # the transpose of `rows`
            return tf.math.unsorted_segment_sum(by_slot, dropped, kernel.shape[0] + 1)[:-1]

        def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, ...]:  # [K, B]
            inner = activation.backward(hidden, upstream[:, :, None] * readout[:, None, :])  # [K, B, H]
            return (
                tf.reshape(tf.ones([1, passes]) @ tf.reshape(inner, [passes, -1]), tf.shape(unmasked)),
                -scatter(tf.matmul(lost_kernel, inner, transpose_b=True)),
                -scatter(lost_features @ inner),
                (upstream[:, None, :] @ hidden)[:, 0],
            )

        return (hidden @ readout[:, :, None])[..., 0], gradient

    return head
