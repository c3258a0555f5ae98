"""A run changes and removes only the files that it wrote, whatever else lies in its folder."""

import json
import os
import shutil
import stat
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import flags, train

from baselines_bnn import load
from baselines_bnn.cli.main import main
from baselines_bnn.experiments.records import reduce_run
from baselines_bnn.runs import checkpoints, keeper

pytestmark = pytest.mark.training

FOLDERS = ["", "checkpoint/", "checkpoint/1/", "checkpoint/2/", "checkpoint/3/", "checkpoint/100/", "tb/", "tb/mine/"]
NAMES = [
    "notes.txt", "eval.monitor.csv", "7.monitor.csv", "monitor.json", "progress.json", "rank0.npz", "rank9.npz",
    "events.out.tfevents.1.mine", ".data.1.partial", "torch.pt",
]  # fmt: skip
PLAIN = {"critic": "plain", "tensorboard": True}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished") / "run"
    assert train("ppo", folder, 64, **PLAIN) == 0
    return folder


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


@settings(max_examples=3)
@given(names=st.sets(st.builds(str.__add__, st.sampled_from(FOLDERS), st.sampled_from(NAMES)), min_size=25))
def test_foreign_files_are_unchanged_after_each_command(finished, names):
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(finished, Path(scratch, "run"))
        foreign = [folder / name for name in names if not (folder / name).exists()]
        for path in foreign:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"the user's {path.name}")
        for command, arguments in [
            ("ppo", flags("ppo", folder, 128, resume=True, **PLAIN)),
            ("play", [str(folder), "--episodes=1", "--trust"]),
            ("ppo", flags("ppo", folder, 64, overwrite=True, **PLAIN)),
        ]:
            assert main(command, arguments) == 0
            assert [path.read_text() for path in foreign] == [f"the user's {path.name}" for path in foreign]
        assert reduce_run(folder).final["episodes"] == 6


@pytest.mark.parametrize("name", ["model.npz", "progress.csv", "0.monitor.csv", "metadata.json"])
def test_overwrite_replaces_no_file_in_a_folder_that_held_no_run(tmp_path, name, capsys):
    (tmp_path / name).write_text("{}")
    assert train("ppo", tmp_path, 64, overwrite=True) != 0
    assert name in capsys.readouterr().err and (tmp_path / name).read_text() == "{}"


@pytest.mark.parametrize("file, entry", [("checkpoint/latest.json", "log_lines"), ("metadata.json", "files")])
@pytest.mark.parametrize("name", ["../outside.txt", "notes.txt", "checkpoint/../../outside.txt"])
def test_no_stored_name_reaches_another_file(run, file, entry, name):
    (run / name).write_text("kept\n")
    content = json.loads((run / file).read_text())
    content[entry] = content[entry] | {name: 0} if entry == "log_lines" else [*content[entry], name]
    (run / file).write_text(json.dumps(content))
    assert train("ppo", run, 128, resume=True, **PLAIN) != 0 and (run / name).read_text() == "kept\n"


def test_a_link_out_of_the_folder_is_not_followed(run, tmp_path):
    outside = (run / "log.txt").rename(tmp_path / "outside.txt")
    (run / "log.txt").symlink_to(outside)
    before = outside.read_bytes()
    assert train("ppo", run, 128, resume=True, **PLAIN) != 0 and outside.read_bytes() == before


def test_a_run_resumes_from_its_record_alone_but_its_code_needs_trust(run, capsys):
    arguments = [f"--log_dir={run}", "--resume", "--num_timesteps=128"]
    assert main("ppo", arguments) != 0 and "--trust" in capsys.readouterr().err
    assert main("ppo", [*arguments, "--trust"]) == 0 and "Finished 128 steps" in capsys.readouterr().out
    assert train("ppo", run, 128, resume=True) != 0 and "critic was plain" in capsys.readouterr().err


def test_checkpoints_also_go_by_the_clock(tmp_path, monkeypatch):
    monkeypatch.setattr(keeper, "CHECKPOINT_SECONDS", 0)
    assert train("ppo", tmp_path, 192, critic="plain") == 0
    assert checkpoints.read_manifest(tmp_path / "checkpoint")["serial"] == 4


def test_calibrating_keeps_the_mode_the_link_and_another_tasks_calibration(run, tmp_path, capsys):
    model, link = run / "model.npz", tmp_path / "link.npz"
    model.chmod(0o600)
    link.symlink_to(model)
    arguments = [str(link), "--calibrate", "--episodes=4", "--trust"]
    assert main("play", arguments) == 0
    assert link.is_symlink() and stat.S_IMODE(os.stat(model).st_mode) == 0o600
    before, changed = model.read_bytes(), [*arguments, "--env_kwargs", "max_episode_steps=5"]
    assert main("play", changed) != 0 and model.read_bytes() == before
    assert main("play", [*changed, "--allow_other_task"]) == 0 and "max_episode_steps=5" in load(model).calibrated_on
