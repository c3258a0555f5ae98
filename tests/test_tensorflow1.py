"""Agents that baselines saved under TensorFlow 1 act as they did."""

import joblib
import numpy as np
import pytest
import tasks
import tensorflow as tf
from support import learn

from baselines_bnn import load
from baselines_bnn.cli.main import main
from baselines_bnn.errors import SavedFileError, UsageError
from baselines_bnn.ppo1.mlp_policy import MlpPolicy

OBS = np.linspace(-1, 1, 7)[:, None]
# The actor's layers, the critic's, the names of a kernel and a bias, log σ, and the normaliser.
LAYOUTS = {
    "ppo1": ("pi/pol/fc1 pi/pol/fc2 pi/pol/final", "pi/vf/fc1 pi/vf/fc2 pi/vf/final", "kernel bias",
             "pi/pol/logstd", "pi/obfilter"),
    "2017": ("pi/polfc1 pi/polfc2 pi/polfinal", "pi/vffc1 pi/vffc2 pi/vffinal", "w b", "pi/logstd", "pi/obfilter"),
    "trpo": ("pi/pi/mlp_fc0 pi/pi/mlp_fc1 pi/pi", "pi/vf/mlp_fc0 pi/vf/mlp_fc1 pi/vf", "w b", "pi/pi/logstd", None),
    "ddpg": ("actor/dense actor/dense_1 actor/dense_2", "critic/dense critic/dense_1 critic/dense_2", "kernel bias",
             None, "obs_rms"),
}  # fmt: skip


def old_agent(layout):
    """Its variables, with those of its copy, and its actions on OBS."""
    (actor, critic, parts, logstd, normalizer), rng, ddpg = LAYOUTS[layout], np.random.default_rng(0), layout == "ddpg"
    values, x = {logstd: np.zeros((1, 1))} if logstd else {}, OBS
    if normalizer:
        values |= {f"{normalizer}/count": 4.0, f"{normalizer}/runningsum": [2.0], f"{normalizer}/runningsumsq": [17.0]}
        x = (x - 0.5) / 2
    for layers in (critic, actor):
        shapes = [(1, 8), (8 + (ddpg and layers is critic), 8), (8, 1)]
        for index, (layer, shape) in enumerate(zip(layers.split(), shapes, strict=True)):
            kernel, bias = rng.normal(0, 0.5, shape), rng.normal(0, 0.5, shape[1])
            values |= {f"{layer}/{part}": value for part, value in zip(parts.split(), (kernel, bias), strict=True)}
            norm = f"{layer.split('/')[0]}/LayerNorm{'_1' * index}"
            values |= {f"{norm}/gamma": np.full(8, 0.5), f"{norm}/beta": np.full(8, 0.1)} if ddpg and index < 2 else {}
            if layers is actor:
                x = x @ kernel + bias
                normed = (
                    ddpg
                    and index < 2
                    and np.maximum(0.5 * (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True) + 0.1, 0)
                )
                x = x if index == 2 else normed if ddpg else np.tanh(x)
    copies = {("target_" if ddpg else "old") + name: np.zeros_like(value) for name, value in values.items()}
    return values | copies, 2 + 2 * np.tanh(x) if ddpg else np.clip(x, 0, 4)


def checkpoint(prefix, values):
    tensors = [tf.constant(np.asarray(value)) for value in values.values()]
    tf.raw_ops.SaveV2(
        prefix=str(prefix), tensor_names=list(values), shape_and_slices=[""] * len(values), tensors=tensors
    )
    return str(prefix)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_play_converts_a_checkpoint(layout, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    values, actions = old_agent(layout)
    assert main("play", [checkpoint("old", values) + ".index", "--env=tasks:Target", "--episodes=1"]) == 0
    np.testing.assert_allclose(load("old.index.converted.npz").predict(OBS), actions, atol=1e-4)


@pytest.mark.parametrize("compress", [0, 3])
def test_a_pickle_of_arrays_opens_and_one_with_code_does_not(compress, tmp_path):
    (values, actions), pi = (
        old_agent("2017"),
        MlpPolicy("pi", tasks.Target.observation_space, tasks.Target.action_space, 8),
    )
    joblib.dump({f"{name}:0": np.array(value) for name, value in values.items()}, tmp_path / "old", compress)
    pi.load(tmp_path / "old")
    np.testing.assert_allclose(pi.predict(OBS), actions, atol=1e-4)
    for foreign in (tasks.make, np.array([tasks.make])):
        joblib.dump(values | {"extra": foreign}, tmp_path / "old", compress)
        with pytest.raises(UsageError, match="trust"):
            pi.load(tmp_path / "old")


@pytest.mark.training
def test_it_goes_on_training_with_the_alpha_critic_if_its_network_fits(tmp_path):
    values, actions = old_agent("ppo1")
    keywords, flags = {"load_path": checkpoint(tmp_path / "old", values)}, {"activation": "tanh", "relative_tau": 8}
    seen = []
    keywords["callback"] = lambda local, _: seen.append(local["pi"].predict(OBS))
    assert learn("ppo", tasks.make("Target"), 64, keywords, **flags).posterior(OBS).std.all()
    np.testing.assert_allclose(seen[0], actions, atol=1e-4)
    with pytest.raises(SavedFileError, match=r"pi/vf/fc1/kernel of shape \(1, 8\)"):
        learn("ppo", tasks.make("Target"), 64, keywords, num_hidden=9, **flags)
