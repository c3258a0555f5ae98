"""Whatever goes wrong, all ranks end, the cause is named, and the last checkpoint stays."""

import subprocess

import pytest
from support import launch, train, training_command

from baselines_bnn import load
from baselines_bnn.runs import checkpoints
from baselines_bnn.storage.archives import load_tree
from baselines_bnn.storage.files import lock_folder
from baselines_bnn.system.launcher import mpirun

SETTINGS = {"critic": "plain", "env": "tasks:Eventful", "checkpoint_interval": 1}


def saved_steps(folder):
    manifest = checkpoints.read_manifest(folder / "checkpoint")
    files = [folder / "checkpoint" / str(manifest["serial"]) / f"rank{rank}.npz" for rank in range(manifest["ranks"])]
    [steps] = {load_tree(file, "checkpoint")["shared"]["counters"]["timesteps"] for file in files}
    return steps


@pytest.mark.training
@pytest.mark.parametrize(
    "event, cause, saved",
    [
        ("raise:1:10", "RuntimeError: the simulator broke", 0),
        ("exit:0:10", "Rank 0: it called sys.exit", 0),
        ("nan:1:100", "Rank 1: Error: The environment returned an observation of nan", 128),
        ("SIGTERM:1:100", "Stopped by SIGTERM", 256),
    ],
)
def test_trouble_on_one_rank_ends_both(event, cause, saved, tmp_path):
    done = launch(training_command("trpo", tmp_path, 10**6, **SETTINGS), ranks=2, EVENT=event)
    assert done.returncode != 0 and done.stderr.count(cause) == 1, done.stderr
    assert saved_steps(tmp_path) == saved


@pytest.mark.training
@pytest.mark.parametrize("algorithm", ["ppo", "ddpg"])
def test_an_infinite_reward_is_named(algorithm, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("EVENT", "inf:0:13")
    assert train(algorithm, tmp_path / "run", 640, **SETTINGS) == 3
    assert capsys.readouterr().err == "Error: The environment returned a reward of inf at step 3 of an episode.\n"


@pytest.mark.training
def test_a_full_disk(tmp_path):
    disk, copy = tmp_path / "disk", tmp_path / "copy"
    disk.mkdir()
    mounted = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c"]
    mount = f"mount -t tmpfs -o size=260k none {disk}"
    if subprocess.run(["env", *mounted, mount], capture_output=True).returncode:
        pytest.skip("needs a kernel that allows mount namespaces")
    command = [*mpirun(2), *training_command("trpo", disk, 10**6, **SETTINGS)]
    done = launch([*mounted, f'{mount}; "$@"; status=$?; cp -r {disk} {copy}; exit $status', "sh", *command])
    assert done.returncode != 0 and "No space left on device" in done.stderr and "Traceback" not in done.stderr
    assert saved_steps(copy) > 0
    assert load(copy).predict([0.0]).shape == (1,)


@pytest.mark.training
def test_a_folder_that_is_in_use_or_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    with lock_folder(tmp_path):
        for folder, cause in [(tmp_path, "Another run is using"), (tmp_path / "file" / "run", "Cannot write to")]:
            done = launch(training_command("trpo", folder, 64, resume=True), ranks=2)
            assert done.returncode == 2 and done.stderr.count(cause) == 1


@pytest.mark.training
@pytest.mark.parametrize(
    "algorithm, name", [("ddpg", "memory_limit"), ("ppo", "mc_samples"), ("trpo", "num_hidden")]
)  # fmt: skip
def test_settings_too_large_for_memory_are_refused(algorithm, name, tmp_path, capsys):
    assert train(algorithm, tmp_path / "run", 64, **{name: 10**13}) == 2
    assert name in capsys.readouterr().err
    assert not (tmp_path / "run").exists()
