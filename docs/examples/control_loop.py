"""Control a walker with onnxruntime alone, and hand over once its state has been unfamiliar for ten steps."""

import gymnasium
import numpy as np
import onnxruntime

session = onnxruntime.InferenceSession("walker.onnx")
for push in (0.0, 20.0):
    env = gymnasium.make("Walker2d-v5")
    ob, lost_for, steps, done = env.reset(seed=0)[0], 0, 0, False
    while lost_for < 10 and not done:
        action, unfamiliar = session.run(["action", "unfamiliar"], {"observation": ob[None].astype(np.float32)})
        lost_for, steps = (lost_for + 1) * int(unfamiliar[0]), steps + 1
        env.get_wrapper_attr("data").qvel[0] += push * (steps == 200)
        ob, reward, fallen, timed_out, info = env.step(action[0])
        done = fallen or timed_out
    print(steps, "steps, then", "episode over" if done else "handed over")
