import json
import shutil

import pytest
from support import assert_same_run, launch, progress, succeed, train, training_command

from baselines_bnn import bench, logger
from baselines_bnn.runs import checkpoints

# Each has as much state as it can: moving scales, several mask sets, both kinds of noise, a replay buffer that wraps.
SETTINGS = {
    "ppo": {"mc_samples": 3, "keep_prob_V": 0.5, "normalize_returns": True, "mask_refresh": "minibatch"},
    "trpo": {"preset": "tuned", "sample_dropout": True},
    "ddpg": {
        "preset": "tuned", "num_env": 2, "nb_rollout_steps": 16, "random_steps": 32, "n_step": 4,
        "noise_type": "adaptive-param_0.2,ou_0.2", "actor_averaging": 0.7,
    },
}  # fmt: skip
PLAIN = {"critic": "plain", "env": "tasks:Eventful"}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    assert train("trpo", folder, 128, **PLAIN) == 0
    return folder


@pytest.fixture
def finished(original, tmp_path):
    """A copy of a finished run of 128 steps."""
    return shutil.copytree(original, tmp_path / "run")


@pytest.mark.training
@pytest.mark.parametrize("algorithm, ranks", [("ppo", 1), ("trpo", 2), ("ddpg", 1)])
def test_a_killed_run_continues_exactly(algorithm, ranks, device, tmp_path, capsys):
    settings = {"env": "tasks:Eventful", "resume": True, "checkpoint_interval": 3, "device": device}
    settings |= SETTINGS[algorithm]

    def command(name):
        return training_command(algorithm, tmp_path / name, 448 * ranks, **settings)

    def finish(name):
        if ranks > 1:
            return succeed(command(name), ranks).stdout
        assert train(algorithm, tmp_path / name, 448, **settings) == 0
        return capsys.readouterr().out

    finish("whole")
    assert (
        launch(command("killed"), ranks, EVENT=f"SIGKILL:{ranks - 1}:{350 // settings.get('num_env', 1)}").returncode
        != 0
    )
    assert len(progress(tmp_path / "killed")) == 5  # two rows past its checkpoint
    output = finish("killed")
    assert f"Resuming at {192 * ranks} steps" in output and "not exact" not in output
    assert_same_run(tmp_path / "whole", tmp_path / "killed")
    returns = [bench.monitor.read_monitor(file).rows[0]["r"] for file in bench.get_monitor_files(tmp_path / "whole")]
    assert len(set(returns)) == ranks


@pytest.mark.training
@pytest.mark.parametrize("name, status", [("SIGTERM", 143), ("SIGINT", 130), ("SIGUSR1", 138)])
def test_a_signal_saves_and_exits(name, status, finished, monkeypatch, capsys):
    monkeypatch.setenv("EVENT", f"{name}:0:30")
    assert train("trpo", finished, 640, resume=True, **PLAIN) == status
    assert f"Stopped by {name} at 192 steps" in capsys.readouterr().err
    assert checkpoints.read_manifest(finished / "checkpoint")["log_lines"]["progress.csv"] == 4


@pytest.mark.training
def test_extending_on_mujoco_equals_a_longer_run_even_after_a_torn_checkpoint(tmp_path, monkeypatch, capsys):
    settings = {"critic": "plain", "env": "Hopper", "resume": True, "tensorboard": True}
    assert train("trpo", tmp_path / "long", 320, **settings) == 0
    assert train("trpo", tmp_path / "short", 128, **settings) == 0
    assert progress(tmp_path / "short")["eval/return"].notna().all()  # a longer run has none in its second row
    saved_by_excel = tmp_path / "short" / "progress.csv"
    saved_by_excel.write_bytes(saved_by_excel.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    with monkeypatch.context() as patch:  # it dies between the ranks' files and the manifest
        patch.setattr(checkpoints, "write_json", lambda *args: 1 / 0)
        assert train("trpo", tmp_path / "short", 320, **settings) == 1
    assert "Extending the run from 128 to 320 steps" in capsys.readouterr().out
    assert train("trpo", tmp_path / "short", 320, **settings) == 0
    assert_same_run(tmp_path / "long", tmp_path / "short")
    events = logger.read_tb(tmp_path / "short" / "tb")
    assert events.EpRewMean.tolist() == pytest.approx(progress(tmp_path / "long").EpRewMean.tolist())


@pytest.mark.training
def test_another_rank_count_continues_with_a_notice(finished):
    command = training_command("trpo", finished, 384, resume=True, **PLAIN)
    assert "it is not exact" in succeed(command, ranks=2).stdout
    assert progress(finished).TimestepsSoFar.tolist() == [64, 128, 256, 384]
    assert len(bench.load_results(finished)) == progress(finished).EpisodesSoFar.iloc[-1]


@pytest.mark.training
def test_an_episode_that_does_not_replay_starts_anew(tmp_path, capsys):
    settings = {"critic": "plain", "env": "tasks:Unrepeatable", "resume": True, "schedule": "linear"}
    assert [train("ppo", tmp_path / "run", steps, **settings) for steps in (64, 128)] == [0, 0]
    output = capsys.readouterr().out
    assert "did not replay" in output and "the linear schedule stretches" in output
    assert bench.load_results(tmp_path / "run").l.tolist() == [10] * 12


def damage_checkpoint(folder):
    [file] = folder.glob("checkpoint/*/rank0.npz")
    file.write_bytes(file.read_bytes()[:-200])


def make_newer(folder):
    path = folder / "checkpoint" / "latest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 99}))


@pytest.mark.training
@pytest.mark.parametrize(
    "change, settings, cause",
    [
        (None, {}, "already holds a run"),
        (None, {"resume": True, "gamma": 0.5, "seed": 3}, "seed was 0 and is now 3, gamma was 0.99 and is now 0.5"),
        (damage_checkpoint, {"resume": True}, "rank0.npz is damaged"),
        (make_newer, {"resume": True}, "format version 99"),
        (lambda folder: (folder / "progress.csv").write_text(""), {"resume": True}, "has lost lines"),
        (lambda folder: shutil.rmtree(folder / "checkpoint"), {"resume": True}, "no checkpoint"),
        (None, {"overwrite": True, "vf_batch_size": 128}, "exceeds timesteps_per_batch"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_nothing(change, settings, cause, finished, capsys):
    def contents():
        return {path: path.read_bytes() for path in finished.rglob("*") if path.is_file()}

    if change:
        change(finished)
    before = contents()
    assert train("trpo", finished, 256, **PLAIN, **settings) != 0
    assert cause in capsys.readouterr().err
    assert contents() == before


@pytest.mark.training
def test_overwrite_repeats_the_run_and_spares_other_files(original, finished):
    (finished / "notes.txt").write_text("mine")
    assert train("trpo", finished, 128, overwrite=True, **PLAIN) == 0
    assert_same_run(original, finished)
    assert (finished / "notes.txt").read_text() == "mine"


@pytest.mark.training
def test_evaluation_leaves_training_as_it_was(original, tmp_path):
    assert train("trpo", tmp_path / "run", 128, eval_interval=0, **PLAIN) == 0
    with_evaluation, without = progress(original), progress(tmp_path / "run").drop(columns="TimeElapsed")
    assert "eval/return" in with_evaluation and "eval/return" not in without
    assert with_evaluation[without.columns].equals(without)
    assert len(bench.load_results(original)) == 12
