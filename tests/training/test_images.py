import numpy as np
import onnxruntime
import pytest
import tasks
import tensorflow as tf
from support import assert_same_run

from baselines_bnn import AlphaBNN, evaluate, load, train
from baselines_bnn.errors import UsageError
from baselines_bnn.ppo1.cnn_policy import CnnPolicy

FRAMES = np.array([tasks.Spot().reset(seed=seed)[0] for seed in range(40)])


@pytest.mark.training
def test_with_no_flags_ppo_learns_from_pixels_and_the_agent_goes_anywhere(tmp_path):
    seen = []
    train(
        "ppo", "tasks:Spot", num_timesteps=5000, log_dir=tmp_path / "run", callback=lambda local, _: seen.append(local)
    )
    assert seen[-1]["seg"]["ob"].dtype == np.uint8 and seen[-1]["batch"].obs.dtype == tf.uint8
    agent = load(tmp_path / "run")
    assert evaluate(agent, tasks.Spot(), 100).mean > 0.9
    np.testing.assert_allclose(
        agent.posterior(FRAMES).samples, seen[-1]["pi"].value_function.passes(FRAMES.reshape(40, -1)), atol=1e-4
    )
    assert agent.unfamiliar(np.full_like(FRAMES[0], 255))[0] and agent.unfamiliar(FRAMES).mean() < 0.2

    agent.export(tmp_path / "agent.onnx")
    agent.export(tmp_path / "agent")
    session = onnxruntime.InferenceSession(tmp_path / "agent.onnx")
    action, mean = session.run(["action", "mean"], {"observation": FRAMES})
    np.testing.assert_array_equal(action, agent.predict(FRAMES))
    np.testing.assert_allclose(mean, agent.posterior(FRAMES).mean, atol=1e-4)
    saved = tf.saved_model.load(tmp_path / "agent")
    np.testing.assert_array_equal(saved.signatures["act"](tf.constant(FRAMES))["action"], action)


@pytest.mark.training
def test_trpo_resumes_exactly_on_stacked_frames(tmp_path):
    flags = {"env_kwargs": {"shape": (2, 18, 18)}, "timesteps_per_batch": 128, "schedule_end": 1, "resume": True}
    for name, steps in (("whole", 256), ("parts", 128), ("parts", 256)):
        agent = train("trpo", "tasks:Spot", num_timesteps=steps, log_dir=tmp_path / name, **flags)
    assert agent.actor.network.convolutions.layout == (2, 18, 18, 1)
    assert_same_run(tmp_path / "whole", tmp_path / "parts")


def test_the_passes_of_a_cnn_policy_differ_on_its_features():
    task = tasks.Spot()
    pi = CnnPolicy("pi", task.observation_space, task.action_space, "small", alpha_bnn=AlphaBNN(keep_prob=0.8))
    assert [mask.shape[1] for mask in pi.value_function.masks.keep] == [256]
    assert pi.act(False, FRAMES[0])[0] in range(4) and pi.posterior(FRAMES).std.min() > 0


def test_ddpg_refuses_images_with_advice(tmp_path):
    task = tasks.Spot()
    task.action_space = tasks.Target.action_space
    with pytest.raises(UsageError, match="use PPO or TRPO"):
        train("ddpg", task, log_dir=tmp_path / "run")
    assert not (tmp_path / "run").exists()
