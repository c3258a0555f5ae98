"""Ending a run before its last step, and going on from an agent."""

import json
import sys

import numpy as np
import pytest
from support import DATA, SMALL, progress, succeed

from baselines_bnn import evaluate, load, train
from baselines_bnn.cli.main import main
from baselines_bnn.errors import StopTraining
from baselines_bnn.experiments.records import reduce_run

pytestmark = pytest.mark.training
FLAGS = {"num_timesteps": 640, "critic": "plain", **SMALL["trpo"]}


def after(iterations, error):
    def callback(local, _):
        if local["iters_so_far"] == iterations:
            raise error

    return callback


@pytest.mark.parametrize(
    "ending, steps",
    [
        ({"stop_at_return": -1e3}, 64),
        ({"stop_at_return": 1e3}, 640),
        ({"max_minutes": 1e-9}, 64),
        ({"callback": [lambda *_: None, after(3, StopTraining)]}, 192),
    ],
)
def test_a_run_that_stops_early_is_a_finished_one(ending, steps, tmp_path):
    agent = train("trpo", "tasks:Target", log_dir=tmp_path / "run", **FLAGS, **ending)
    rows, record = progress(tmp_path / "run"), reduce_run(tmp_path / "run")
    assert rows.TimestepsSoFar.tolist() == list(range(64, steps + 1, 64))
    assert record.finished and record.timesteps == steps and record.final["eval_episodes"] == 10
    assert load(tmp_path / "run").fingerprint == agent.fingerprint
    assert main("trpo", ["--log_dir", str(tmp_path / "run"), "--resume", "--trust"]) == 0
    assert len(progress(tmp_path / "run")) == len(rows)


def test_a_stopped_run_can_be_extended_as_if_it_had_not_stopped(tmp_path):
    train("trpo", "tasks:Target", log_dir=tmp_path / "parts", callback=after(3, StopTraining), **FLAGS)
    for name in ("parts", "whole"):
        train("trpo", "tasks:Target", log_dir=tmp_path / name, resume=True, **FLAGS | {"num_timesteps": 704})
    assert load(tmp_path / "parts").fingerprint == load(tmp_path / "whole").fingerprint
    assert progress(tmp_path / "parts").EpRewMean.tolist() == progress(tmp_path / "whole").EpRewMean.tolist()


def test_a_failing_callback_leaves_the_present_model(tmp_path):
    with pytest.raises(KeyError):
        train("trpo", "tasks:Target", log_dir=tmp_path / "run", callback=after(2, KeyError), **FLAGS)
    assert load(tmp_path / "run").saved["notes"]["timesteps"] == 128 and not reduce_run(tmp_path / "run").finished


def test_one_rank_stops_them_all(tmp_path):
    program = f"""
import tasks
from baselines_bnn import errors, train
def stop(local, _):
    if tasks.RANK == 1 and local["iters_so_far"] == 2:
        raise errors.StopTraining
train("trpo", "tasks:Target", log_dir="run", callback=stop, **{FLAGS})
"""
    succeed([sys.executable, "-c", program], 2, cwd=tmp_path)
    record = reduce_run(tmp_path / "run")
    assert record.finished and record.timesteps == 256 and record.final["eval_episodes"] == 10


@pytest.mark.parametrize(
    "algorithm, source", [("ppo", "format1/ppo"), ("trpo", "format2/trpo"), ("ddpg", "format2/ddpg")]
)
def test_an_agent_brings_its_networks_and_preset(algorithm, source, tmp_path, capsys):
    old, seen = load(DATA / source), []

    def look(local, _):
        seen.append(local["agent"].predict(np.float32([0.3])))
        raise StopTraining

    for name, start in (("path", DATA / source), ("agent", old)):
        train(algorithm, "tasks:Target", load_path=start, log_dir=tmp_path / name, callback=look)
    np.testing.assert_allclose(seen, [old.predict(np.float32([0.3]))] * 2)
    output = capsys.readouterr()
    assert "paper preset" in output.out and not output.err


def test_a_loaded_ddpg_acts_with_its_policy_from_the_first_step(tmp_path, capsys):
    first = train(
        "ddpg", "tasks:Target", num_timesteps=200, num_hidden=8, nb_epoch_cycles=2, lr=0, log_dir=tmp_path / "a"
    )
    train("ddpg", "tasks:Target", num_timesteps=200, nb_epoch_cycles=2, lr=0, load_path=first, log_dir=tmp_path / "b")
    spreads = [progress(tmp_path / name)["rollout/actions_std"][0] for name in "ab"]
    assert spreads[0] > 0.4 > spreads[1]
    settings = json.loads((tmp_path / "b" / "metadata.json").read_text())["settings"]
    assert (settings["preset"], settings["actor_lr"], settings["critic_lr"]) == ("tuned", 0, 0)
    assert not capsys.readouterr().err


def test_play_counts_the_successes(tmp_path, capsys):
    agent = train("trpo", "tasks:Goal-v0", log_dir=tmp_path, **FLAGS | {"num_timesteps": 64})
    assert main("play", [str(tmp_path), "--trust", "--episodes", "4"]) == 0
    successes = evaluate(agent, episodes=4, seed=0).info["is_success"].sum()
    assert f"Success in {successes:g} of 4 episodes" in capsys.readouterr().out
