"""One contestant of the benchmark: it trains without end, and prints the time and step count at each update.

The peers run this file by path in their own virtual environment, so it imports each library only where it needs it.
"""

import json
import os
import sys
import tempfile
import time
from functools import partial
from importlib import import_module
from typing import Any

_ENDLESS = 10**9
_RANK = int(os.environ.get("PMI_RANK") or os.environ.get("OMPI_COMM_WORLD_RANK") or 0)


def report(**message: Any) -> None:
    os.write(1, f"{json.dumps(message)}\n".encode())  # one write, so that the ranks' lines stay whole


def tick(steps: int) -> None:
    if _RANK == 0:
        report(time=time.monotonic(), steps=steps)


def ask(call: Any, ob: Any) -> None:
    for calls in range(0, _ENDLESS, 200):
        tick(calls)
        for _ in range(200):
            call(ob)


def bare(case: dict[str, Any]) -> None:
    """Several ranks never meet, and the first stands for all: that is the most that the cores can give."""
    import gymnasium

    from baselines_bnn.envs.tasks import make_task

    stock = case["settings"].get("stock")
    env = gymnasium.make(case["env"], disable_env_checker=True) if stock else make_task(case["env"])
    env.reset(seed=0)
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(1000)]
    tick(0)
    for steps in range(len(actions), _ENDLESS, len(actions)):
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        tick(steps * case["ranks"])


def ours(case: dict[str, Any]) -> None:
    """As the run scripts do it, with monitor and logs, but without evaluation or checkpoints, as the peers."""
    from baselines_bnn.system.runtime import start_tensorflow, using

    start_tensorflow(device := case.get("device", "cpu"), needs_keras=False)
    import numpy as np

    from baselines_bnn import bench, logger
    from baselines_bnn.envs.copies import TaskCopies
    from baselines_bnn.envs.tasks import make_task
    from baselines_bnn.runs.algorithms import ALGORITHMS
    from baselines_bnn.system import mpi

    comm = mpi.world()

    def ticker(local_names: dict[str, Any], _: object) -> None:
        memory = local_names["agent"].memory if case.get("fill_replay") else None
        while memory is not None and memory.nb_entries < memory.limit:
            memory.extend(10_000, np.random.uniform(0, 0.1, (10_000, memory.get_state()["rows"].shape[1])))
        tick(local_names["timesteps_so_far"])

    folder = tempfile.mkdtemp(dir=case["scratch"])
    logger.configure(folder, ["log", "csv"])
    given = {"env": case["env"], "preset": "paper", "num_timesteps": 1 if case.get("query") else _ENDLESS}
    settings = ALGORITHMS[case["algorithm"]].resolve(given | case["settings"], comm.size)
    copies = [bench.Monitor(make_task(case["env"]), f"{folder}/{_RANK}.{n}") for n in range(settings.num_env)]
    env: Any = TaskCopies(copies) if len(copies) > 1 else copies[0]
    learn = partial(import_module(settings.module).learn, env=env, comm=comm, **settings.learn_keywords())
    learn = using(device)(learn)
    if case.get("query"):
        agent = learn().snapshot()
        calls = {"interval": lambda ob: agent.posterior(ob).interval(0.9), "act": partial(agent.act, True)}
        ask(calls.get(case["query"]) or getattr(agent, case["query"]), make_task(case["env"]).reset()[0])
    learn(callback=ticker)


def peer(case: dict[str, Any]) -> None:
    """The same networks, batch sizes and numbers of gradient steps as ours."""
    import importlib

    import gymnasium
    import numpy as np
    import torch
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.noise import NormalActionNoise

    class Ticker(BaseCallback):
        def _on_step(self) -> bool:
            return True

        def _on_rollout_start(self) -> None:
            tick(self.model.num_timesteps)

    torch.set_num_threads(1)
    settings, copies = case["settings"], case["settings"].get("num_env", 1)
    env = make_vec_env(lambda: gymnasium.make(case["env"], disable_env_checker=True), copies)
    relu = importlib.import_module("flax.linen").relu if case["library"] == "sbx" else torch.nn.ReLU
    zeros = np.zeros(env.action_space.shape or ())
    by_algorithm: dict[str, dict[str, Any]] = {
        "ppo": {"n_steps": 2048 // copies, "n_epochs": 10},
        "trpo": {"n_steps": 1024 // copies, "n_critic_updates": 5, "cg_max_steps": 10, "sub_sampling_factor": 5},
        "ddpg": {
            "train_freq": 100 // copies,
            "gradient_steps": settings.get("nb_train_steps", 50),
            "learning_starts": 0,
            "action_noise": NormalActionNoise(zeros, zeros + 0.2),
        },
    }
    algorithm = getattr(importlib.import_module(case["library"]), case["algorithm"].upper())
    networks = {"net_arch": [settings.get("num_hidden", 64)] * 2, "activation_fn": relu}
    keywords = by_algorithm[case["algorithm"].replace("td3", "ddpg")] | {"batch_size": settings.get("batch_size", 64)}
    model = algorithm("MlpPolicy", env, policy_kwargs=networks, seed=0, device="cpu", **keywords)
    if case.get("query"):
        ask(partial(model.predict, deterministic=True), env.reset()[0])
    model.learn(_ENDLESS, callback=Ticker())


if __name__ == "__main__":
    given = json.loads(sys.argv[1])
    os.sched_setaffinity(0, [given["cores"][_RANK % len(given["cores"])]])
    report(pid=os.getpid())
    {"bare": bare, "ours": ours}.get(given["library"], peer)(given)
