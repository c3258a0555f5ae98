"""One run of the race, which writes its evaluations as JSON.

The peers run this file by path in their own virtual environment, so it imports each library only where it needs it.
"""

import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

_EPISODES, _LAST_EPISODES = 5, 50
_LEAST_GAP, _GAP_SHARE = 5.0, 0.05  # between evaluations: seconds, and a share of the time so far

Policy = Callable[[Any], Any]


class Judge:
    """Evaluates every contestant alike, and keeps its own work off their clocks."""

    def __init__(self, spec: dict[str, Any]) -> None:
        self._spec, self._paused, self._due = spec, 0.0, 0.0
        self.points: list[dict[str, float]] = []
        self.arrived: float | None = None

    def is_over(self, steps: int, policy: Callable[[], Policy]) -> bool:
        spec, seconds = self._spec, time.process_time() - self._paused
        out_of_time = seconds >= spec["limit_seconds"]
        if spec["threshold"] is None:
            if over := steps >= spec["steps"] or out_of_time:
                self._evaluate(seconds, steps, policy(), _LAST_EPISODES if spec["success"] else _EPISODES)
            return over
        if steps and (seconds >= self._due or out_of_time):
            self._evaluate(seconds, steps, policy(), _EPISODES)
            self._due = seconds + max(_LEAST_GAP, _GAP_SHARE * seconds)
            if len(self.points) > 1 and min(point["return"] for point in self.points[-2:]) >= spec["threshold"]:
                self.arrived = self.points[-1]["seconds"]
        return out_of_time or self.arrived is not None

    def _evaluate(self, seconds: float, steps: int, policy: Policy, episodes: int) -> None:
        import gymnasium

        total = successes = 0.0
        with gymnasium.make(self._spec["env"]) as env:
            for episode in range(episodes):
                (ob, info), ended = env.reset(seed=10**6 + 100 * len(self.points) + episode), False
                while not ended:
                    ob, reward, terminated, truncated, info = env.step(policy(ob))
                    total, ended = total + float(reward), terminated or truncated
                successes += info.get(self._spec["success"], 0)
        point = {"seconds": round(seconds, 1), "steps": steps, "return": round(total / episodes, 1)}
        self.points.append(point | ({"success": successes / episodes} if self._spec["success"] else {}))
        self._paused = time.process_time() - seconds


def ours(spec: dict[str, Any], judge: Judge) -> None:
    """As a run script with no flags, its own evaluations and checkpoints included."""
    from baselines_bnn.system import runtime

    with runtime.command(), tempfile.TemporaryDirectory() as folder:
        from baselines_bnn import errors, train

        def callback(local_names: dict[str, Any], _: object) -> None:
            if judge.is_over(local_names["timesteps_so_far"], lambda: local_names["agent"].snapshot().predict):
                raise errors.StopTraining

        length = {"num_timesteps": spec["steps"]} if spec["steps"] else {}
        train(spec["algorithm"], spec["env"], seed=spec["seed"], log_dir=folder, callback=callback, **length)


def peer(spec: dict[str, Any], judge: Judge) -> None:
    import gymnasium
    import numpy as np
    import torch
    from stable_baselines3 import HerReplayBuffer
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.noise import NormalActionNoise
    from stable_baselines3.common.vec_env import VecNormalize

    torch.set_num_threads(1)
    keywords, library = spec["keywords"], import_module(spec["library"])
    env = make_vec_env(lambda: gymnasium.make(spec["env"], disable_env_checker=True), keywords.pop("copies", 1))
    seen: Policy = lambda ob: ob  # noqa: E731
    if keywords.pop("normalize", False):
        env = VecNormalize(env, gamma=keywords.get("gamma", 0.99))
        seen = env.normalize_obs
    if noise := keywords.pop("noise", None):
        zeros = np.zeros(env.action_space.shape)
        keywords["action_noise"] = NormalActionNoise(zeros, zeros + noise)
    if keywords.pop("her", False):
        keywords["replay_buffer_class"] = HerReplayBuffer
    if "activation_fn" in keywords.get("policy_kwargs", {}):
        relu = import_module("flax.linen").relu if spec["library"] == "sbx" else torch.nn.ReLU
        keywords["policy_kwargs"]["activation_fn"] = relu
    [algorithm] = (getattr(library, name) for name in library.__all__ if name.lower() == spec["algorithm"])
    model = algorithm(keywords.pop("policy", "MlpPolicy"), env, seed=spec["seed"], device="cpu", **keywords)

    class Judged(BaseCallback):
        over = False

        def _on_rollout_start(self) -> None:
            self.over = judge.is_over(
                model.num_timesteps, lambda: lambda ob: model.predict(seen(ob), deterministic=True)[0]
            )

        def _on_step(self) -> bool:
            return not self.over

    model.learn(10**9, callback=Judged())


if __name__ == "__main__":
    given = json.loads(sys.argv[1])
    os.sched_setaffinity(0, [given.pop("core")])
    referee = Judge(given)
    result = json.loads(sys.argv[1])
    (ours if given["library"] == "ours" else peer)(given, referee)
    del result["core"]
    Path(sys.argv[2]).write_text(json.dumps(result | {"arrived": referee.arrived, "points": referee.points}) + "\n")
