"""An agent as a SavedModel that runs without this package."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from gymnasium import spaces

from baselines_bnn.envs.spaces import categories, leaves
from baselines_bnn.storage.files import PathLike

_Graph = Callable[[tf.Tensor], tf.Tensor]


def export(path: PathLike, ob_space: Any, ac_space: Any, action_of: _Graph, passes_of: _Graph) -> None:
    """The two functions take flat observations, and give flat actions and [K, B] passes."""
    parts = {"_".join(map(str, ("observation", *keys))): leaf for keys, leaf in leaves(ob_space)}
    signature = [
        tf.TensorSpec([None, *leaf.shape], tf.float32 if isinstance(leaf, spaces.Box) else tf.int64, name)
        for name, leaf in parts.items()
    ]

    def flat(observation: tuple[tf.Tensor, ...]) -> tf.Tensor:
        return tf.concat([_encode(x, leaf) for x, leaf in zip(observation, parts.values(), strict=True)], axis=1)

    def act(*observation: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"action": _decode(action_of(flat(observation)), ac_space)}

    def posterior(*observation: tf.Tensor) -> dict[str, tf.Tensor]:
        samples = passes_of(flat(observation))
        return {"samples": samples, "mean": tf.reduce_mean(samples, 0), "std": tf.math.reduce_std(samples, 0)}

    module = tf.Module()
    signatures = {
        f.__name__: tf.function(f, autograph=False).get_concrete_function(*signature) for f in (act, posterior)
    }
    module.weights = list({id(v): v for function in signatures.values() for v in function.variables}.values())
    tf.saved_model.save(module, str(path), signatures=signatures)


def _encode(x: tf.Tensor, leaf: Any) -> tf.Tensor:
    x = tf.reshape(x, [-1, int(np.prod(leaf.shape))])
    if isinstance(leaf, spaces.Box | spaces.MultiBinary):
        return tf.cast(x, tf.float32)
    counts, starts = categories(leaf)
    return tf.concat([tf.one_hot(x[:, i] - int(starts[i]), int(counts[i])) for i in range(len(counts))], axis=1)


def _decode(flat: tf.Tensor, space: Any) -> tf.Tensor:
    action = tf.reshape(flat, [-1, *space.shape])
    if not isinstance(space, spaces.Box):
        return tf.cast(tf.cast(action, tf.int64) + np.int64(getattr(space, "start", 0)), space.dtype)
    if not np.issubdtype(space.dtype, np.floating):
        action = tf.round(action)
    return tf.cast(
        tf.clip_by_value(tf.cast(action, tf.float64), space.low.astype(float), space.high.astype(float)), space.dtype
    )
