"""An agent as a TensorFlow graph that runs without this package."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast

import numpy as np
import tensorflow as tf
from gymnasium import spaces

from baselines_bnn.agents.actors import Actions
from baselines_bnn.agents.familiarity import Familiarity
from baselines_bnn.agents.model import DDPG_KIND, Model
from baselines_bnn.agents.sampling import Bernoullis, Categoricals
from baselines_bnn.bnn.numpy_passes import Layers, SavedCritic
from baselines_bnn.envs.spaces import categories, leaves
from baselines_bnn.errors import UsageError
from baselines_bnn.storage.files import replace_atomically

_ONNX_OUTPUTS = ("action", "mean", "std", "unfamiliar")
_OPS = SimpleNamespace(**vars(tf), mean=tf.reduce_mean)


def export(model: Model, familiarity: Familiarity | None, path: Path) -> None:
    parts = list(leaves(model.observation_space))
    signature = [
        tf.TensorSpec([None, *leaf.shape], _input_type(leaf, model), name)
        for name, (_, leaf) in zip(_input_names([keys for keys, _ in parts]), parts, strict=True)
    ]

    def wrapped(observation: tuple[tf.Tensor, ...]) -> tf.Tensor:
        x = tf.concat([_encode(x, leaf) for x, (_, leaf) in zip(observation, parts, strict=True)], axis=1)
        for mean, deviation, clip in model.wrapper_steps:
            x = _standardized(x, mean, deviation, -clip, clip)
        return x

    def seen(observation: tuple[tf.Tensor, ...]) -> tf.Tensor:
        return _standardized(wrapped(observation), *model.standardizer) if model.standardizer else wrapped(observation)

    def act(*observation: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"action": _decode(_flat_action(model, seen(observation)), model.actions)}

    def posterior(*observation: tf.Tensor) -> dict[str, tf.Tensor]:
        samples = _passes(model, seen(observation))
        mean = tf.reduce_mean(samples, 0)
        return {"samples": samples, "mean": mean, "std": tf.sqrt(tf.reduce_mean(tf.square(samples - mean), 0))}

    def unfamiliar(*observation: tf.Tensor) -> dict[str, tf.Tensor]:
        novelty = _novelty(cast(Familiarity, familiarity), wrapped(observation))
        return {"unfamiliar": novelty > 1, "novelty": novelty}

    functions = [act, posterior, *([unfamiliar] if familiarity else [])]
    if path.suffix.lower() == ".onnx":
        return _write_onnx(
            lambda *x: {k: v for f in functions for k, v in f(*x).items() if k in _ONNX_OUTPUTS}, signature, path
        )
    module = tf.Module()
    signatures = {f.__name__: tf.function(f, autograph=False).get_concrete_function(*signature) for f in functions}
    module.weights = list({id(v): v for function in signatures.values() for v in function.variables}.values())
    tf.saved_model.save(module, str(path), signatures=signatures)


def _write_onnx(function: Callable[..., dict[str, tf.Tensor]], signature: list[tf.TensorSpec], path: Path) -> None:
    try:
        import tf2onnx
    except ImportError as error:
        raise UsageError("An ONNX file needs a converter: pip install 'baselines_bnn[onnx]'.") from error
    converted, _ = tf2onnx.convert.from_function(tf.function(function, autograph=False), signature, opset=17)
    converted.graph.output.sort(key=lambda output: _ONNX_OUTPUTS.index(output.name))
    path.parent.mkdir(parents=True, exist_ok=True)
    with replace_atomically(path, "wb") as file:
        file.write(converted.SerializeToString())


def _input_type(leaf: Any, model: Model) -> tf.DType:
    if model.actor.network.convolutions and leaf.dtype == np.uint8:
        return tf.uint8
    return tf.float32 if isinstance(leaf, spaces.Box) else tf.int64


def _input_names(paths: Sequence[tuple[object, ...]]) -> list[str]:
    """observation, or observation_KEY. A graph's names are ASCII words that differ in more than case."""
    names: list[str] = []
    for keys in paths:
        name = re.sub(r"\W", "_", "_".join(map(str, ("observation", *keys))), flags=re.ASCII)
        while name.lower() in map(str.lower, names):
            name += "_"
        names.append(name)
    return names


def _encode(x: tf.Tensor, leaf: Any) -> tf.Tensor:
    x = tf.reshape(x, [-1, int(np.prod(leaf.shape))])
    if isinstance(leaf, spaces.Box | spaces.MultiBinary):
        return tf.cast(x, tf.float32)
    counts, starts = categories(leaf)
    return tf.concat([tf.one_hot(x[:, i] - int(starts[i]), int(counts[i])) for i in range(len(counts))], axis=1)


def _standardized(x: tf.Tensor, mean: np.ndarray, deviation: np.ndarray, low: float, high: float) -> tf.Tensor:
    return tf.clip_by_value((x - np.float32(mean)) * np.float32(1 / deviation), low, high)


def _novelty(familiarity: Familiarity, flat: tf.Tensor) -> tf.Tensor:
    x = _standardized(flat, familiarity.mean, familiarity.spread, -1e12, 1e12)
    nearest = tf.math.top_k(x @ familiarity.known.T - familiarity.half_squares, familiarity.neighbours).indices
    distances = tf.sqrt(tf.reduce_sum(tf.square(tf.gather(familiarity.known, nearest) - x[:, None]), axis=2))
    scales = tf.gather(familiarity.scales, nearest)
    return tf.reduce_sum(distances, axis=1) / tf.reduce_sum(scales, axis=1) / familiarity.limit(0.99)


def _flat_action(model: Model, obs: tf.Tensor) -> tf.Tensor:
    """The noise-free action, in the network's units."""
    if model.code:
        outputs = model.code.actor_graph(obs)
    else:
        network, activation = model.actor.network, model.saved["architecture"]["network"]["activation"]
        outputs = Layers(network.weights, activation, network.convolutions)(_OPS, obs)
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
    flat = tf.cast(tf.round(flat), tf.int64) if whole else flat
    if actions.clipped or whole:
        flat = tf.clip_by_value(flat, tf.cast(actions.low, flat.dtype), tf.cast(actions.high, flat.dtype))
    return tf.cast(tf.reshape(flat, [-1, *space.shape]), space.dtype)
