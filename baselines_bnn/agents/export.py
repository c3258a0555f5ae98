"""An agent as a TensorFlow graph that runs without this package."""

from types import SimpleNamespace
from typing import Any, cast

import numpy as np
import tensorflow as tf
from gymnasium import spaces

from baselines_bnn.agents.actors import Actions
from baselines_bnn.agents.model import DDPG_KIND, Model
from baselines_bnn.agents.sampling import Bernoullis, Categoricals
from baselines_bnn.bnn.numpy_passes import Layers, SavedCritic
from baselines_bnn.envs.spaces import categories, leaves
from baselines_bnn.storage.files import PathLike

_OPS = SimpleNamespace(**vars(tf), mean=tf.reduce_mean)


def export(model: Model, path: PathLike) -> None:
    parts = {"_".join(map(str, ("observation", *keys))): leaf for keys, leaf in leaves(model.observation_space)}
    signature = [
        tf.TensorSpec([None, *leaf.shape], tf.float32 if isinstance(leaf, spaces.Box) else tf.int64, name)
        for name, leaf in parts.items()
    ]

    def seen(observation: tuple[tf.Tensor, ...]) -> tf.Tensor:
        encoded = [_encode(x, leaf) for x, leaf in zip(observation, parts.values(), strict=True)]
        return _standardized(model, tf.concat(encoded, axis=1))

    def act(*observation: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"action": _decode(_flat_action(model, seen(observation)), model.actions)}

    def posterior(*observation: tf.Tensor) -> dict[str, tf.Tensor]:
        samples = _passes(model, seen(observation))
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


def _standardized(model: Model, x: tf.Tensor) -> tf.Tensor:
    steps = [(mean, deviation, -clip, clip) for mean, deviation, clip in model.wrapper_steps]
    for mean, deviation, low, high in [*steps, *filter(None, [model.standardizer])]:
        x = tf.clip_by_value((x - np.float32(mean)) / np.float32(deviation), low, high)
    return x


def _flat_action(model: Model, obs: tf.Tensor) -> tf.Tensor:
    """The noise-free action, in the network's units."""
    if model.code:
        outputs = model.code.actor_graph(obs)
    else:
        outputs = Layers(model.actor.network.weights, model.saved["architecture"]["network"]["activation"])(_OPS, obs)
    sampling = model.actions.sampling
    if isinstance(sampling, Categoricals):
        return tf.stack([tf.argmax(outputs[:, choice], axis=1) for choice in sampling.ranges], axis=1)
    if isinstance(sampling, Bernoullis):
        return outputs > 0
    return tf.tanh(outputs) if model.kind == DDPG_KIND else outputs[:, : sampling.action_size]


def _passes(model: Model, obs: tf.Tensor) -> tf.Tensor:
    action = _flat_action(model, obs) if model.kind == DDPG_KIND else None
    passes = model.code.passes_graph(obs, action) if model.code else cast(SavedCritic, model.critic)(_OPS, obs, action)
    mean, std = model.return_moments
    return (passes * std + mean) / model.reward_scale


def _decode(flat: tf.Tensor, actions: Actions) -> tf.Tensor:
    space = actions.space
    if not isinstance(space, spaces.Box):
        return tf.cast(
            tf.reshape(tf.cast(flat, tf.int64), [-1, *space.shape]) + np.int64(getattr(space, "start", 0)), space.dtype
        )
    flat, whole = actions.in_task_units(flat), not np.issubdtype(space.dtype, np.floating)
    flat = tf.cast(tf.round(flat), tf.int64) if whole else tf.cast(flat, space.dtype)
    if actions.clipped or whole:
        flat = tf.clip_by_value(flat, tf.cast(actions.low, flat.dtype), tf.cast(actions.high, flat.dtype))
    return tf.cast(tf.reshape(flat, [-1, *space.shape]), space.dtype)
