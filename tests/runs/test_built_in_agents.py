import numpy as np
import pytest

from baselines_bnn import load
from baselines_bnn.agents.episodes import play_episode
from baselines_bnn.agents.evaluation import runner_for
from baselines_bnn.cli.main import main
from baselines_bnn.runs.algorithms import ALGORITHMS
from baselines_bnn.storage.archives import BUILT_IN_AGENTS, model_path

NAMES = [f"builtin:walker2d-{algorithm}" for algorithm in ALGORITHMS] + ["builtin:humanoid-ppo"]


@pytest.mark.parametrize("name", NAMES)
def test_each_walks_and_its_intervals_hold(name):
    agent = load(name)
    with runner_for(agent, None) as (runner, _):
        episodes = [play_episode(agent, runner, seed, None, None) for seed in range(1000, 1020)]
    assert np.mean([episode.total for episode in episodes]) > 2000
    traces = [agent.calibrated().trace(agent, episode, level=0.9, false_alarms=0.05) for episode in episodes]
    assert np.mean([np.mean((low <= real) & (real <= high)) for low, high, real, *_ in traces]) > 0.6
    assert agent.posterior(episodes[0].obs).std.min() > 0
    assert np.mean([agent.unfamiliar(episode.obs[::10]).mean() for episode in episodes]) < 0.05


def test_together_they_are_small():
    assert sum(file.stat().st_size for file in BUILT_IN_AGENTS.iterdir()) < 5e6


def test_an_unknown_name_lists_the_known_ones(capsys):
    assert main("play", ["builtin:hopper-ppo"]) != 0
    message = capsys.readouterr().err
    assert all(name in message for name in NAMES)


def test_calibrating_leaves_the_installed_file_alone(capsys):
    file = model_path(NAMES[0])
    before = file.read_bytes()
    assert main("play", [NAMES[0], "--calibrate"]) != 0
    assert f"a copy of {file}" in capsys.readouterr().err and file.read_bytes() == before


def test_a_users_own_folder_of_that_name_still_opens(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / NAMES[0]).mkdir()
    assert model_path(NAMES[0]).resolve() == tmp_path / NAMES[0] / "model.npz"
