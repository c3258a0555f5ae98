"""Most of these searches run a formula in place of training."""

import json
import math
import shutil
import tomllib
from unittest import mock

import pytest
from support import DATA, SMALL, environment, progress, resolve, script, start, wait_until

from baselines_bnn.cli.main import main
from baselines_bnn.errors import DivergenceError, TrainingError
from baselines_bnn.experiments import processes
from baselines_bnn.experiments.tuning import advice
from baselines_bnn.experiments.tuning.trials import History, Result, Trial
from baselines_bnn.runs.algorithms import ALGORITHMS
from baselines_bnn.runs.config import changes

SPACE = "[settings]\nmax_kl = { low = 1e-4, high = 1.0, log = true }\n"


class Formula:
    """Returns peak at max_kl = 0.01, on another scale in each task, and training diverges above 0.3."""

    def __init__(self):
        self.jobs, self.fails = [], lambda job: None

    def __call__(self, job, folder, give_up):
        self.jobs.append(job)
        settings = job.settings
        if failure := self.fails(job):
            return failure if isinstance(failure, TrainingError) else TrainingError(failure)
        if getattr(settings, "max_kl", 0) > 0.3:
            return DivergenceError("The policy gradient is no longer finite.")
        value = -(math.log10(getattr(settings, "max_kl", 1) / 0.01) ** 2)
        value = 1000 * value - 500 if "Pendulum" in settings.env else value + 9
        folder.mkdir(parents=True, exist_ok=True)
        rows = ["TimestepsSoFar,EpRewMean,TimeElapsed,eval/return", f"{settings.num_timesteps // 2},{value},1,"]
        (folder / "progress.csv").write_text("\n".join([*rows, ""]))
        if give_up():
            return TrainingError("Stopped by SIGTERM")
        (folder / "progress.csv").write_text("\n".join([*rows, f"{settings.num_timesteps},{value},2,{value}", ""]))


@pytest.fixture
def formula():
    with mock.patch.object(processes, "carry_out", Formula()) as formula:
        yield formula


def tune(folder, *flags, space=SPACE, algorithm="trpo", envs=("Pendulum", "tasks:Target")):
    (folder / "space.toml").write_text(space or "")
    given = [f"--space={folder / 'space.toml'}"] if space else []
    return main("tune", [algorithm, "--envs", *envs, *given, f"--log_dir={folder / 'search'}", "--jobs=1", *flags])


def trials(folder):
    return History.read(folder / "search" / "search.json").trials


def test_a_search_finds_the_peak_prunes_and_reruns_its_best_on_fresh_seeds(formula, tmp_path):
    starts = "[[start]]\nmax_kl = 0.5\n"
    assert tune(tmp_path, "--trials=25", "--seeds_per_trial=2", "--critic=plain", space=SPACE + starts) == 0
    found = trials(tmp_path)
    assert len(found) == 25 and (found[0].flags["max_kl"], found[0].state) == (0.5, "diverged")
    assert {len(trial.results) for trial in found if trial.state == "complete"} == {4}
    assert {len(trial.results) for trial in found if trial.state == "pruned"} == {1}
    seeds = [{result.seed for result in trial.results} for trial in found]
    assert min(seeds[0]) == 100 and sum(map(len, seeds)) == len(set().union(*seeds))
    reruns = [trial.reruns for trial in found if trial.reruns]
    assert list(map(len, reruns)) == [6] * 3 and not {one.seed for one in reruns[0]} & set().union(*seeds)

    best = resolve("trpo", {"config": tmp_path / "search" / "best.toml"}, 1)
    nearest = min((trial.flags["max_kl"] for trial in found), key=lambda kl: abs(math.log(kl / 0.01)))
    assert (best.max_kl, best.critic, best.eval_interval) == (nearest, "plain", None) and 0.005 < nearest < 0.02


def test_the_fresh_seeds_choose_among_the_finalists(formula, tmp_path):
    formula.fails = lambda job: DivergenceError() if job.settings.seed > 999 and job.settings.max_kl == 0.01 else None
    assert tune(tmp_path, "--trials=2", space=SPACE + "[[start]]\nmax_kl = 0.01\n[[start]]\nmax_kl = 0.02\n") == 0
    assert tomllib.loads((tmp_path / "search" / "best.toml").read_text())["max_kl"] == 0.02


def test_a_failure_is_no_result_and_the_next_start_makes_up_for_it(formula, tmp_path, capsys):
    space = "[settings]\ngamma = { low = 0.5, high = 0.9 }\n"
    formula.fails = lambda job: "RuntimeError: the simulator broke" if "Target" in job.settings.env else None
    assert tune(tmp_path, "--trials=5", "--finalists=0", space=space) == 1
    assert "the simulator broke" in capsys.readouterr().err and len(formula.jobs) == 6
    assert not (tmp_path / "search" / "best.toml").exists()
    formula.fails, before = lambda job: None, trials(tmp_path)
    assert tune(tmp_path, "--trials=5", "--finalists=0", "--jobs=3", space=space) == 0
    assert [trial.state for trial in trials(tmp_path)] == ["complete"] * 5 and len(formula.jobs) == 6 + 7
    assert [trial.flags for trial in trials(tmp_path)[:3]] == [trial.flags for trial in before]

    assert tune(tmp_path, "--trials=6", "--finalists=0", space="[settings]\ngamma = [0.1, 0.2]\n") == 0
    assert trials(tmp_path)[5].flags["gamma"] in (0.1, 0.2)
    assert tune(tmp_path, "--num_timesteps=1e5", space=space) == 2
    assert "num_timesteps was 2000000 and is now 100000" in capsys.readouterr().err


def test_a_budget_in_time_counts_earlier_starts(formula, tmp_path):
    assert tune(tmp_path, "--trials=2", "--finalists=0", space="[settings]\ngamma = [0.1, 0.2]\n") == 0
    path = tmp_path / "search" / "search.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"seconds": 3600}))
    assert tune(tmp_path, "--hours=1", "--finalists=0") == 0 and len(trials(tmp_path)) == 2


def test_flags_groups_and_a_critics_own_part_of_the_space(formula, tmp_path, capsys):
    space = """\ufeff[settings]\r
        lam = [0.1, 0.2]
        critic-widths = [[8, 8], [4]]
        actor_widths = [5, 6]
        sizes = [{ timesteps_per_batch = 32 }, { timesteps_per_batch = 128, vf_iters = 1 }]
        energy = ["example", "minibatch"]
        [critics.ensemble.settings]
        mc_samples = { low = 2, high = 4 }
        [critics.alpha.settings]
        mc_samples = 9"""
    flags = [
        "--preset=paper",
        "--trials=10",
        "--critic=ensemble",
        "--lam=0.3",
        "--env_kwargs",
        "g=5",
        "--ranks=2",
        "--finalists=0",
    ]
    assert tune(tmp_path, *flags, space=space, envs=["Pendulum"]) == 0
    assert "--energy has no effect without --critic alpha" in capsys.readouterr().err
    ran = [job.settings for job in formula.jobs]
    assert {(s.lam, s.timesteps_per_batch, s.vf_iters, *s.actor_widths) for s in ran} == {(0.3, 128, 1, 5, 6)}
    assert {s.mc_samples for s in ran} == {2, 3, 4} and {len(s.critic_widths) for s in ran} == {1, 2}
    best = resolve("trpo", {"config": tmp_path / "search" / "best.toml"}, 2)
    assert (best.env, best.env_kwargs, formula.jobs[0].ranks) == ("Pendulum-v1", {"g": 5}, 2)


@pytest.mark.parametrize("critic", ["plain", "alpha", "ensemble"])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_the_default_spaces_start_at_the_preset(algorithm, critic, formula, tmp_path, capsys):
    flags = [f"--critic={critic}", "--trials=2", "--finalists=0", "--num_timesteps=1e5"]
    assert tune(tmp_path, *flags, space=None, algorithm=algorithm, envs=["Pendulum"]) == 0
    assert changes(formula.jobs[0].settings).keys() == {
        "preset",
        "seed",
        "num_timesteps",
        "eval_interval",
        "eval_episodes",
        "few_actions",
    }
    assert len(changes(formula.jobs[1].settings)) > 8 and not capsys.readouterr().err


@pytest.mark.parametrize("envs, varied", [(["CartPole"], False), (["CartPole", "Pendulum"], True)])
def test_the_initial_deviation_is_searched_only_where_a_task_has_one(envs, varied, formula, tmp_path):
    assert tune(tmp_path, "--trials=2", "--finalists=0", space=None, envs=envs) == 0
    assert ("initial_logstd" in trials(tmp_path)[1].flags) == varied


@pytest.mark.parametrize(
    "space, flags, cause",
    [
        ("[settings]\nmax_k = [1, 2]", [], "did you mean max_kl?"),
        ("max_kl = [1, 2]", [], "Unknown key 'max_kl'"),
        ("settings = 3", [], "must be tables"),
        ("[settings]\nmax_kl = []", [], "max_kl has no values"),
        ("[settings]\nmax_kl = [0.1, -1]", [], "max_kl must be a number above 0"),
        ("[settings]\nmax_kl = { low = 0.1 }", [], "A range is for a number"),
        ("[settings]\ngamma = { low = 0, high = 1, log = true }", [], "above 0 for log"),
        ("[settings]\ncg_iters = { low = 1.5, high = 3 }", [], "whole number"),
        ("[settings]\nenv_kwargs = { g = 5 }", [], "env_kwargs is the same for all trials"),
        ("[settings]\nnum_timesteps = [10, 20]", [], "num_timesteps is the same for all trials"),
        ("[settings]\ntimesteps_per_batch = 1024\nvf_batch_size = [2000, 3000]", [], "exceeds timesteps_per_batch"),
        (SPACE, ["--max_kl=0.1"], "nothing to search"),
        (SPACE, ["--eval_interval=0"], "cannot turn evaluation off"),
        (SPACE, ["--trials=0"], "trials must be"),
        (SPACE, ["--envs", "Pendulun"], "Pendulum"),
        (SPACE, ["--env_kwargs", "h=1"], "cannot run"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(space, flags, cause, formula, tmp_path, capsys):
    assert tune(tmp_path, *flags, space=space) == 2
    assert cause in capsys.readouterr().err and not (tmp_path / "search").exists()


def test_a_search_of_format_2_continues(formula, tmp_path):
    shutil.copytree(DATA / "format2" / "search", tmp_path / "search")
    before = trials(tmp_path)
    assert (
        tune(tmp_path, "--critic=plain", "--num_timesteps=6000", "--trials=4", "--finalists=0", envs=["CartPole"]) == 0
    )
    assert trials(tmp_path)[:3] == before and (before[0].results[0].final, before[1].reruns[0].final) == (182.7, 500)


@pytest.mark.parametrize("final, pruned", [(3300, False), (2900, True)])
def test_a_small_lag_on_a_task_that_all_solve_is_not_pruned(final, pruned):
    others = [Trial(n, {}, "complete", [Result("A", 0, final=x)]) for n, x in enumerate([3400, 3500, 3550])]
    assert advice.should_prune(History({}, trials=others), [Result("A", 0, final=final)], halfway=False) == pruned


def test_one_terrible_return_does_not_flatten_its_tasks_scale():
    returns = [-1e9, *range(100, 120)]
    history = History({}, trials=[Trial(n, {}, results=[Result("A", 0, final=x)]) for n, x in enumerate(returns)])
    scores = [history.score(trial.results) for trial in history.trials]
    assert (scores[0], scores[11], scores[-1]) == (-1, 0.5, 1)


@pytest.mark.training
def test_a_real_search_survives_a_kill_and_a_divergence(tmp_path, monkeypatch):
    space = (
        "[settings]\noptim_stepsize = [1e-3, 1e30]\n[[start]]\noptim_stepsize = 1e-3\n[[start]]\noptim_stepsize = 1e30"
    )
    (tmp_path / "space.toml").write_text(space)
    flags = [f"--{name}={value}" for name, value in SMALL["ppo"].items()]
    flags += ["--critic=plain", "--num_timesteps=128", "--trials=2", "--finalists=0", "--jobs=2"]
    arguments = [
        "ppo",
        "--env=tasks:Target",
        f"--space={tmp_path / 'space.toml'}",
        f"--log_dir={tmp_path}/search",
        *flags,
    ]
    first = tmp_path / "search" / "runs" / "trial0-task0-seed100"
    with start([*script("tune"), *arguments]):
        wait_until(
            lambda: all((first.parent / name / ".lock").exists() for name in (first.name, "trial1-task0-seed101"))
        )
    monkeypatch.setenv("PYTHONPATH", environment()["PYTHONPATH"])
    assert main("tune", arguments) == 0
    assert [trial.state for trial in trials(tmp_path)] == ["complete", "diverged"]
    assert trials(tmp_path)[0].results[0].final == pytest.approx(progress(first)["eval/return"].iloc[-1])
    assert resolve("ppo", {"config": tmp_path / "search" / "best.toml", "trust": True}, 1).optim_stepsize == 1e-3


def test_a_space_and_an_earlier_search_run_code_only_if_trusted(formula, tmp_path, capsys):
    assert (
        tune(tmp_path, space='[settings]\ncritic = ["plain", "theirs:build"]') == 2
        and "--trust" in capsys.readouterr().err
    )
    assert tune(tmp_path, "--trials=1", "--finalists=0") == 0
    path = tmp_path / "search" / "search.json"
    path.write_text(path.read_text().replace('"flags":{', '"flags":{"env_wrapper":["theirs:W"],'))
    assert tune(tmp_path, "--trials=2", "--finalists=0") == 2 and "theirs:W" in capsys.readouterr().err
