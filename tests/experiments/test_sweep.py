import json
import re
import shutil
from unittest import mock

import pytest
from support import ROOT, SMALL, launch, script, succeed

from baselines_bnn.cli.main import main
from baselines_bnn.experiments import grid, records

GRID = """
algorithms = ["ppo", "trpo"]
envs = ["hopper"]
critics = ["plain", "alpha"]
seeds = [2, 1]

[settings]
alpha = [0.5, 0]
max-kl = 0.02
"""
SHORT = [str(word) for name, value in SMALL["trpo"].items() for word in ("--set", name, value)]


def listed(capsys, *arguments):
    assert main("sweep", [*map(str, arguments), "--dry_run"]) == 0
    return capsys.readouterr().out.splitlines()


@pytest.mark.parametrize("name, count", [("table1", 255), ("extensions", 25), ("ablations", 108)])
def test_built_in_sweeps_count_the_records_in_the_repository(name, count, capsys):
    finished = len(list(ROOT.glob(f"results/{name}/*.record.json")))
    assert listed(capsys, name)[-1] == f"{finished} of {count} runs finished"


def test_the_tuned_sweep_runs_the_defaults():
    jobs = grid.expand(grid.read_grids(grid.BUILT_IN["tuned"]))
    assert len(jobs) == 150 and all(re.search(r"-preset=tuned(-ranks=[28])?-seed1[1-5]$", job.name) for job in jobs)


@pytest.mark.parametrize("encoded", [GRID.encode(), GRID.replace("\n", "\r\n").encode("utf-8-sig")])
def test_a_grid_goes_seed_by_seed_and_applies_settings_where_they_mean_something(encoded, tmp_path):
    (tmp_path / "grid.toml").write_bytes(encoded)
    variants = ["ppo-Hopper-v5-plain", "ppo-Hopper-v5-alpha", "ppo-Hopper-v5-alpha-alpha=0"]
    variants += [f"trpo-Hopper-v5-{critic}-max_kl=0.02" for critic in ("plain", "alpha-alpha=0.5", "alpha-alpha=0")]
    grids = [grid.override(one, {"settings": {"preset": "paper"}}) for one in grid.read_grids(tmp_path / "grid.toml")]
    names = [job.name for job in grid.expand(grids)]
    assert names == [f"{variant}-seed{seed}" for seed in (1, 2) for variant in variants]


@pytest.mark.parametrize("first", [0, 1])
def test_shards_cover_every_run_once(first, capsys):
    shards = [listed(capsys, "extensions", "--shard", f"{first + index}/3")[:-1] for index in range(3)]
    assert sorted(line for shard in shards for line in shard) == sorted(listed(capsys, "extensions")[:-1])


@pytest.mark.parametrize(
    "old, new, cause",
    [
        ("seeds", "seed", "'seed'; did you mean seeds?"),
        ("max-kl", "max_lk", "'max_lk'; did you mean max_kl?"),
        ('"trpo"', '"trpo_mpi"', "did you mean trpo?"),
        ("0.02", '"0.02"', "max_kl must be a number"),
        ("0.02", "-1", "max_kl must be a number above 0"),
        ("0.02", "0,02", "line 9"),
        ("max-kl = 0.02", "max-kl = 0.02\nmax_kl = 0.03", "given twice, as max-kl and as max_kl"),
        ("max-kl = 0.02", "optim_batchsize = 5000", "would fail: optim_batchsize (5000) exceeds"),
        ('"trpo"]\nenvs = ["hopper"]', '"trpo", "ddpg"]\nenvs = ["CartPole"]', "DDPG needs continuous actions"),
        ("[2, 1]", "[]", "no seeds"),
    ],
)
def test_a_mistake_in_the_file_is_named(old, new, cause, tmp_path, capsys):
    (tmp_path / "grid.toml").write_text(GRID.replace(old, new))
    assert main("sweep", [str(tmp_path / "grid.toml"), "--dry_run"]) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.training
def test_a_sweep_survives_a_failure_then_skips_and_resumes(tmp_path):
    command = [*script("run_sweep"), "--algorithms", "trpo", "--envs", "tasks:Eventful", "tasks:Target"]
    command += ["--critics", "plain", "--seeds", "1", "--log_dir", tmp_path, *SHORT, "--set", "num_timesteps", "192"]
    first = launch(command, EVENT="SIGTERM:0:70")
    assert first.returncode == 1 and first.stdout.endswith("1 of 2 runs finished\n")
    assert "Failed: trpo-tasks_Eventful" in first.stderr and "Stopped by SIGTERM" in first.stderr

    [finished] = tmp_path.glob("*Target*seed1")
    shutil.rmtree(finished)  # its record alone counts
    assert succeed(command).stdout.endswith("2 of 2 runs finished\n")
    [resumed] = tmp_path.glob("*seed1")
    assert [start["timesteps"] for start in json.loads((resumed / "metadata.json").read_text())["starts"]] == [0, 128]


@pytest.mark.training
def test_under_mpirun_each_run_has_its_own_world(tmp_path):
    command = [*script("run_sweep"), "--algorithms", "trpo", "--envs", "tasks:Target", "--critics", "plain"]
    command += ["--seeds", "1-2", "--log_dir", tmp_path, *SHORT, "--set", "num_timesteps", "64"]
    assert succeed(command, ranks=3).stdout.count("2 of 2 runs finished") == 1
    found = [(record.settings["seed"], record.ranks) for record in records.find_records(tmp_path / "records")]
    assert found == [(1, 1), (2, 1)]


def test_repeated_flags_add_up_and_idle_settings_make_no_further_runs(capsys):
    arguments = "--algorithms ddpg --envs Hopper --envs Ant --critics alpha --seeds 1 --seeds 3"
    arguments += " --set risk -1e-2 --set risk 1 --set target_q unmasked lower --set target_pessimism 0.1 0.2"
    assert listed(capsys, *arguments.split())[-1] == f"0 of {2 * 2 * 2 * 3} runs finished"
    assert main("sweep", ["table1", "--critics", "plain", "--dry_run"]) == 0
    output = capsys.readouterr()
    assert output.out.endswith("65 of 65 runs finished\n") and "energy has no effect" in output.err


def test_a_flag_beats_the_file_however_either_spells_it(tmp_path, capsys):
    (tmp_path / "grid.toml").write_text(GRID + "timesteps_per_actorbatch = 100\n")
    sets = ["--set", "max_kl", 0.03, "--set", "timesteps-per-batch", 200, "--env_kwargs", "ctrl_cost_weight=0"]
    names = listed(capsys, tmp_path / "grid.toml", *sets)[:-1]
    assert all("batch=200" in name and "ctrl_cost_weight=0" in name and "0.02" not in name for name in names)


@pytest.mark.parametrize(
    "change, published", [([], True), (["--envs", "Hopper"], True), (["--envs", "Pendulum"], False)]
)
def test_only_a_built_in_sweeps_own_runs_join_the_published_records(change, published, tmp_path):
    with mock.patch("baselines_bnn.experiments.sweep.run_sweep", return_value=0) as run:
        assert main("sweep", ["table1", "--algorithms", "ppo", *change, f"--log_dir={tmp_path}"]) == 0
    assert run.call_args.args[2] == (ROOT / "results" / "table1" if published else tmp_path / "records")


@pytest.mark.parametrize(
    "line", ['envs = ["theirs:Task"]', 'critics = "theirs:build"', 'settings = {env-wrapper = ["theirs:W"]}']
)
def test_a_sweeps_file_runs_code_only_if_trusted(line, tmp_path, capsys):
    (tmp_path / "a.toml").write_text(f'algorithms = ["ppo"]\nenvs = "Pendulum"\n[[grid]]\n{line}')
    assert main("sweep", [str(tmp_path / "a.toml"), "--dry_run"]) == 2 and "--trust" in capsys.readouterr().err
