import json
import shutil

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


@pytest.mark.parametrize("encoded", [GRID.encode(), GRID.replace("\n", "\r\n").encode("utf-8-sig")])
def test_a_grid_goes_seed_by_seed_and_applies_settings_where_they_mean_something(encoded, tmp_path):
    (tmp_path / "grid.toml").write_bytes(encoded)
    variants = ["ppo-Hopper-v5-plain", "ppo-Hopper-v5-alpha", "ppo-Hopper-v5-alpha-alpha=0"]
    variants += [f"trpo-Hopper-v5-{critic}-max_kl=0.02" for critic in ("plain", "alpha-alpha=0.5", "alpha-alpha=0")]
    names = [job.name for job in grid.expand(grid.read_grids(tmp_path / "grid.toml"))]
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
        (', "alpha"]', "]", "alpha has no effect"),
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
