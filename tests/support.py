"""What several test files need: short runs, processes with a time limit, and comparing runs."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pandas as pd

from baselines_bnn import bench, logger
from baselines_bnn.cli.main import main
from baselines_bnn.runs.algorithms import ALGORITHMS
from baselines_bnn.runs.config import read_request
from baselines_bnn.system.launcher import environment_outside_the_job, mpirun

TESTS = Path(__file__).parent
ROOT, DATA = TESTS.parent, TESTS / "data"
TIMEOUT = 240
TIMINGS = ["TimeElapsed", "total/duration", "total/steps_per_second"]
# 64 steps per rank and iteration, which Target's episodes of 10 do not divide.
SMALL = {
    "ppo": {
        "preset": "paper", "num_hidden": 8, "timesteps_per_actorbatch": 64, "optim_batchsize": 32, "optim_epochs": 2,
    },
    "trpo": {"preset": "paper", "num_hidden": 8, "timesteps_per_batch": 64, "vf_batch_size": 32, "vf_iters": 2},
    "ddpg": {
        "num_hidden": 8, "nb_epoch_cycles": 2, "nb_rollout_steps": 32, "nb_train_steps": 4, "batch_size": 16,
        "memory_limit": 150, "preset": "paper",
    },
}  # fmt: skip


def learn(algorithm, env, steps, keywords=None, **settings):
    """A short run through the algorithm's `learn`, with the run scripts' other settings."""
    given = {"env": "Target", "num_timesteps": steps} | SMALL[algorithm] | settings
    return learn_with(ALGORITHMS[algorithm].resolve(given), env, **keywords or {})


def learn_with(settings, env, **keywords):
    return import_module(settings.module).learn(env=env, **settings.learn_keywords() | keywords)


def resolve(algorithm, keywords, ranks=1):
    """The settings of a run with these flags on that many ranks."""
    comm = SimpleNamespace(rank=0, size=ranks, bcast=lambda value: value)
    request = read_request(algorithm, keywords, comm)
    return request.settings({"env": request.flags.get("env", "")}, {}, ranks)


def with_values(pi, segment, rng=None):
    """A hand-made segment, valued as a sampled one is. It has `next_ob` and `next_new`, and no cut."""
    from baselines_bnn.training.rollouts import Sampler

    beyond = np.atleast_2d(segment["next_ob"]), np.zeros(0, int), bool(segment["next_new"])
    return Sampler(pi, None, SimpleNamespace(masks=rng)).with_values(segment | {"beyond": beyond})


def learn_from_segment(algorithm, pi, segment, minibatches, prepare, **keywords):
    """One iteration of PPO's or TRPO's `learn` on given steps and minibatches. Gives its local variables.

    `prepare(adam)` is called before the segment is valued.
    """
    import tasks

    from baselines_bnn.ppo1 import pposgd_simple
    from baselines_bnn.trpo_mpi import trpo_mpi

    def segments(*args, **kwargs):
        segment.update(with_values(pi, segment), ep_lens=[], ep_rets=[], episodes=[])
        yield segment

    def callback(local, _):
        if not calls:
            prepare(local["adam" if algorithm == "ppo" else "vfadam"])
        calls.append(local)

    calls, module = [], pposgd_simple if algorithm == "ppo" else trpo_mpi
    (steps, size), horizon = minibatches.shape, len(segment["ob"])
    keywords |= {"env": tasks.AnySpaces(pi.observation_space, pi.action_space), "max_iters": 1, "callback": callback}
    with mock.patch.multiple(module, traj_segment_generator=segments, epoch_minibatches=lambda *args: minibatches):
        if algorithm == "ppo":
            sizes = {"optim_epochs": steps * size // horizon, "optim_batchsize": size}
            module.learn(policy_fn=lambda *args: pi, timesteps_per_actorbatch=horizon, **sizes, **keywords)
        else:
            module.learn(network=pi, total_timesteps=0, timesteps_per_batch=horizon, vf_batch_size=size, **keywords)
    return calls[-1]


def energy_in_float64(passes, targets, alpha, tau, kind):
    """The energy, its gradient in the passes, and for each example whether float32 can resolve the passes' weights."""
    errors = passes.astype(float) - targets
    losses = tau / 2 * (errors**2 if kind == "example" else np.sum(errors**2, axis=1, keepdims=True))
    least = losses.min(axis=0)
    gaps = alpha * (losses - least)
    values = least - np.log1p(np.expm1(-gaps).mean(axis=0)) / alpha if alpha else losses.mean(axis=0)
    rounding = alpha * least * 2.0**-21
    resolved = (rounding < 1e-3) | (np.sort(gaps, axis=0)[1] > 20 + 4 * rounding)
    weights = np.exp(-gaps) / np.exp(-gaps).sum(axis=0)
    return values.squeeze(), weights * tau * errors, np.broadcast_to(resolved, targets.shape)


def flags(algorithm, folder, steps, env="tasks:Target", **settings):
    given = {"env": env, "log_dir": folder, "num_timesteps": steps, **SMALL[algorithm], **settings}
    return [f"--{name}" if value is True else f"--{name}={value}" for name, value in given.items() if value is not None]


def train(algorithm, folder, steps, **settings):
    """The training command, in this process. Gives its exit status."""
    return main(algorithm, flags(algorithm, folder, steps, **settings))


def script(name):
    return [sys.executable, str(ROOT / "run_scripts" / f"{name}.py")]


def training_command(algorithm, folder, steps, **settings):
    return [*script(f"run_{algorithm}"), *flags(algorithm, folder, steps, **settings)]


def environment(**variables):
    return environment_outside_the_job() | {"PYTHONPATH": os.pathsep.join(map(str, [ROOT, TESTS]))} | variables


@contextmanager
def start(command, **variables):
    """A command in the background, which is killed at the latest when the block ends."""
    command, pipes = list(map(str, command)), {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, env=environment(**variables), stdin=subprocess.DEVNULL, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def launch(command, ranks=1, cwd=None, **variables):
    """Run a command to its end. `timeout` ends mpirun with SIGTERM, which takes the ranks along."""
    command = ["timeout", "-k", "10", str(TIMEOUT), *mpirun(ranks), *map(str, command)]
    done = subprocess.run(
        command, cwd=cwd, env=environment(**variables), stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert done.returncode != 124, f"it hung:\n{done.stdout}\n{done.stderr}"
    return done


def succeed(command, ranks=1, **keywords):
    done = launch(command, ranks, **keywords)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def progress(folder):
    return logger.read_csv(Path(folder, "progress.csv"))


def assert_same_run(first, second):
    """Every number of the logs, timings aside, and every array of the models."""
    pd.testing.assert_frame_equal(
        *(progress(folder).drop(columns=TIMINGS, errors="ignore") for folder in (first, second)), check_exact=True
    )
    episodes = [
        {Path(file).name: pd.read_csv(file, skiprows=1)[["r", "l"]].values.tolist() for file in files}
        for files in map(bench.get_monitor_files, (first, second))
    ]
    assert episodes[0] == episodes[1]
    texts = [(folder / "log.txt").read_text().splitlines()[1:] for folder in (first, second)]
    assert len(texts[0]) == len(texts[1])
    for name in ("model.npz", "best.npz"):
        np.testing.assert_equal(*(dict(np.load(folder / name)) for folder in (first, second)))
