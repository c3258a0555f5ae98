import json
import shutil
import sys
import zipfile

import pytest
from support import ROOT, flags, progress, succeed

from baselines_bnn.cli.main import main
from baselines_bnn.envs.tasks import resolve_task
from baselines_bnn.runs.algorithms import ALGORITHMS


@pytest.mark.training
def test_help_imports_nothing_heavy():
    code = """
import contextlib, sys
from baselines_bnn.cli.main import main
for command in ("ppo", "trpo", "ddpg", "play", "sweep", "report"):
    with contextlib.suppress(SystemExit):
        main(command, ["--help"])
assert not {"tensorflow", "mpi4py.MPI", "mujoco", "pandas", "matplotlib", "scipy"} & set(sys.modules)
"""
    assert succeed([sys.executable, "-c", code]).stdout.count("usage:") == 6


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ("trpo", "Name a task"),
        ("trpo --env Hopper --keep-prob-V 1.5", "keep_prob_V must be above 0 and at most 1, not 1.5"),
        ("trpo --env Hopper --num_timesteps lots", "'lots' is not a whole number"),
        ("trpo --env Hopper --gamma nan", "gamma must be from 0 to 1"),
        ("ppo --env Hopper --critic bayes", "critic must be one of alpha, plain, l2"),
        ("ppo --env Hopper --optim_batchsize 5000", "optim_batchsize (5000) exceeds timesteps_per_actorbatch"),
        ("ppo --env Hopper --risk -1e999", "risk must be a finite number, not -inf"),
        ("ppo --env Hopper --env_kwargs mass", "env_kwargs takes each KEY=VALUE once"),
        ("ppo --env Hopper --env_kwargs mas=2", "unexpected keyword argument 'mas'"),
        ("ppo --env Hopper --env_wrapper tasks:Missing", "has no class or function 'Missing'"),
        ("ppo --env Hopper --env_wrapper gymnasium.wrappers:TimeLimit", "'max_episode_steps'"),
        ("ppo --env Hopper --env_wrapper gymnasium.wrappers:TimeLimit(print(1))", "must be literals"),
        ("ppo --env Hopper --env_wrapper builtins:str", "gave a str, not an environment"),
        ("ppo --env Hopper --critic nowhere:Critic", "Cannot import 'nowhere'"),
        ("ppo --env Hopper --critic_widths 8 0", "critic_widths must be a whole number of at least 1"),
        ("ppo --env Hopper --log_info r", "none of a monitor's own"),
        ("trpo --env Hopper --timesteps_per_batch 4 --num_env 5", "num_env (5) exceeds timesteps_per_batch"),
        ("ddpg --env CartPole", "DDPG needs continuous actions"),
        ("ppo --env Hopper --resume", "--resume needs --log_dir"),
        ("ppo --env Hopper-v9", "its latest version is Hopper-v5"),
        ("ppo --env nowhere:Task-v0", "Cannot import 'nowhere'"),
        ("ddpg --env Hopper --noise_type loud", "noise_type cannot be 'loud'"),
        ("ddpg --env Hopper --device tpu", "device must be cpu"),
        ("sac", "The command must be one of"),
    ],
)
def test_a_mistake_gets_one_sentence(arguments, cause, capsys):
    assert main(None, arguments.split()) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line


@pytest.mark.parametrize(
    "name, retired",
    [("Walker2d", False), ("walker2d", False), ("Walker2d-v5", False), ("Walker2d-v1", True), ("Walker2d-v2", True)],
)
def test_spellings_of_a_task(name, retired):
    env_id, notice = resolve_task(name)
    assert (env_id, bool(notice)) == ("Walker2d-v5", retired)


@pytest.mark.parametrize(
    "algorithm, task, keep_prob, passes, alpha",
    [
        ("ppo", "Hopper", 0.95, 25, 0.5), ("ppo", "HalfCheetah", 0.75, 50, 0.5), ("ppo", "Walker2d", 0.95, 25, 0.5),
        ("trpo", "Hopper", 0.995, 50, 1), ("trpo", "HalfCheetah", 0.95, 50, 0.5), ("trpo", "Walker2d", 0.99, 50, 0.5),
        ("ddpg", "HalfCheetah", 0.99, 50, 0.5), ("ppo", "Ant", 0.95, 50, 0.5), ("trpo", "Ant", 0.99, 50, 0.5),
    ],
)  # fmt: skip
def test_the_defaults_are_the_papers(algorithm, task, keep_prob, passes, alpha):
    plain, l2, s = (
        ALGORITHMS[algorithm].resolve({"preset": "paper", "env": f"{task}-v5", "critic": c})
        for c in ("plain", "l2", "alpha")
    )
    assert (s.keep_prob_V, s.mc_samples, s.alpha, s.dropout_tau_V) == (keep_prob, passes, alpha, 0.85)
    penalties = [plain.critic_l2_reg, l2.critic_l2_reg, s.critic_l2_reg]
    assert penalties == ([0, 0.01, 0] if algorithm == "ddpg" else [0, keep_prob, keep_prob])


@pytest.mark.training
def test_the_wheel_trains_outside_the_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT / "baselines_bnn", source / "baselines_bnn")
    for name in ("setup.py", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    succeed([sys.executable, "-m", "pip", "wheel", *offline, "-w", tmp_path, source])
    [wheel] = tmp_path.glob("*.whl")
    shipped = {str(path.relative_to(source)) for path in source.glob("baselines_bnn/**/*.toml")}
    assert len(shipped) >= 7 and shipped <= set(zipfile.ZipFile(wheel).namelist())
    succeed([sys.executable, "-m", "pip", "install", *offline, "--target", site, wheel])

    arguments = [flag for flag in flags("ppo", "", 128, env="hopper-v1") if not flag.startswith("--log_dir")]
    done = succeed([site / "bin" / "baselines-bnn", "ppo", *arguments], cwd=tmp_path, PYTHONPATH=str(site))
    [run] = (tmp_path / "logs").iterdir()
    lines = done.stdout.splitlines()
    assert done.stderr == "Notice: hopper-v1 is retired; running Hopper-v5.\n"
    assert lines[0].startswith("PPO on Hopper-v5, paper preset, α-BNN critic") and "steps/s" in lines[-2]
    assert lines[-1].endswith(f"Results are in logs/{run.name}")
    files = {"metadata.json", "log.txt", "progress.csv", "0.monitor.csv", "model.npz", "best.npz", "checkpoint"}
    assert {path.name for path in run.glob("[!.]*")} == files
    metadata = json.loads((run / "metadata.json").read_text())
    assert metadata["commit"] is None and metadata["finished"] and metadata["settings"]["mc_samples"] == 25
    assert {"EpRewMean", "loss_kl", "ev_tdlam_before", "value_std"} <= set(progress(run))

    # docs/your-task.md, with one seed and one update
    project = shutil.copytree(ROOT / "docs" / "examples", tmp_path / "project")
    succeed([sys.executable, "compare.py", 1, 1024], cwd=project, PYTHONPATH=str(site))
    labels = ["--reference", "ensemble", "--label", "quantiles:Quantiles", "Quantiles"]
    assert main("report", [str(project / "logs"), *labels, f"--out={project}/report"]) == 0
    heading, *rows = (project / "report" / "table1.tex").read_text().splitlines()[5:-2]
    assert r"(drag=0.2), 1,024 steps, few\_actions, num\_env=8, preset=tuned" in heading
    assert [row.split(" & ")[0] for row in rows] == [r"$\alpha$-{}BNN", "ensemble", "Quantiles"]


@pytest.mark.parametrize(
    "page, example",
    [("your-task", "reach.py"), ("your-task", "compare.py"), ("critics", "quantiles.py"), ("running", "slurm.sh")],
)
def test_the_docs_show_their_examples_as_they_are(page, example):
    assert (ROOT / "docs" / "examples" / example).read_text() in (ROOT / "docs" / f"{page}.md").read_text()


@pytest.mark.training
@pytest.mark.parametrize(
    "line, answers",
    [
        ("baselines-bnn tr", "trpo"),
        ("baselines-bnn ddpg --stop", "--stop_at_return"),
        ("baselines-bnn ppo --preset p", "paper"),
    ],
)
def test_the_shell_completes_commands_flags_and_choices(line, answers, tmp_path):
    asking = {"_ARGCOMPLETE": "1", "COMP_LINE": line, "COMP_POINT": str(len(line))}
    succeed([sys.executable, "-m", "baselines_bnn"], _ARGCOMPLETE_STDOUT_FILENAME=str(tmp_path / "out"), **asking)
    assert (tmp_path / "out").read_text().strip() == answers


def test_an_unknown_task_suggests_naming_its_module(capsys):
    assert main("ppo", ["--env", "FetchPush-v4", "--lr", "1e-3"]) == 2
    assert "my_package:FetchPush-v4" in capsys.readouterr().err
