import csv
import json
import os
import shutil
import subprocess
import sys
import tracemalloc
from dataclasses import asdict

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats as scipy_stats
from support import DATA, progress, succeed

from baselines_bnn.cli.main import main
from baselines_bnn.experiments.records import Record, find_records, reduce_run
from baselines_bnn.experiments.report import stats, studies, tables
from baselines_bnn.runs.algorithms import ALGORITHMS

KEPT = DATA / "format1"


def save_records(folder, returns, env="Hopper-v5", **flags):
    for seed, final in enumerate(returns):
        settings = asdict(ALGORITHMS["ppo"].resolve(dict(preset="paper", env=env, seed=seed, **flags)))
        curves = {"return": np.linspace(0, final, 100).tolist()}
        steps = settings["num_timesteps"]
        figures = {"episodes": 500, "return": final}
        Record("ppo", env, settings, 1, None, True, steps, figures, curves, seconds=60.0 * 2**seed).save(folder)


def save_old_run(folder, returns, env_id="Hopper-v1"):
    folder.mkdir(parents=True)
    lines = [{"t_start": 1.0, "env_id": env_id}, *({"r": r, "l": 10, "t": t} for t, r in enumerate(returns))]
    (folder / "monitor.json").write_text("".join(json.dumps(line) + "\n" for line in lines))
    (folder / "progress.json").write_text('{"meankl": 0.01, "TimestepsSoFar": 10}\n')


def report(tmp_path, *folders):
    out = tmp_path / "report"
    assert main("report", [*map(str, folders), "--out", str(out)]) == 0
    return out


def table(out, name):
    return list(csv.DictReader((out / f"{name}.csv").read_text(encoding="utf-8-sig").splitlines()))


def test_statistics():
    a, b = np.array([1.0, 4, 2, 9]), np.array([3.0, 30, 12])
    assert stats.welch_p(a, b) == pytest.approx(scipy_stats.ttest_ind(a, b, equal_var=False).pvalue)
    assert stats.interquartile_mean([a, a + 100]) == pytest.approx(scipy_stats.trim_mean([*a, *(a + 100)], 0.25))
    assert stats.probability_of_improvement([b, a, a, a]) == pytest.approx((10 / 12 + 0.5) / 2)
    np.testing.assert_allclose(stats.holm([0.04, np.nan, 0.01, 0.03, 0.7, 0.6]), [0.12, np.nan, 0.05, 0.12, 1, 1])
    assert len(stats.holm([])) == 0
    sample = np.random.default_rng(0).normal(size=200)
    low, high = stats.bootstrap(stats.difference, [sample, np.zeros(2)])
    assert high - low == pytest.approx(2 * 1.96 * stats.standard_error(sample), rel=0.05)


def test_table_one_stars_comparisons_and_figures(tmp_path):
    runs = tmp_path / "runs"
    for env, l2 in (("Hopper-v5", [0, 1, 2]), ("Walker2d-v5", [0, 12, 20])):
        save_records(runs, [1, 2, 3], env, critic="plain")
        save_records(runs, l2, env, critic="l2")
        save_records(runs, [11, 12, 13], env)
    save_records(runs, [20, 24], mc_samples=5)
    out = report(tmp_path, runs, runs)  # a run that is found twice counts once
    rows = {(row["env"], row["variant"]): row for row in table(out, "table1")}
    hopper = rows["Hopper-v5", "α-BNN"]
    assert [float(hopper[key]) for key in ("seeds", "mean", "standard_error")] == pytest.approx([3, 12, 3**-0.5])
    assert (hopper["star"], rows["Walker2d-v5", "α-BNN"]["star"]) == ("True", "False")
    gaps = {(r["env"], r["variant"], r["against"]): float(r["difference"]) for r in table(out, "comparisons")}
    assert gaps["Hopper-v5", "α-BNN", "plain"] == gaps["Hopper-v5", "α-BNN, mc_samples=5", "α-BNN"] == 10
    least = min(table(out, "comparisons"), key=lambda row: float(row["p"]))
    assert float(least["p_holm"]) == pytest.approx(len(gaps) * float(least["p"])) and float(hopper["minutes"]) == 2
    [across] = (row for row in table(out, "across_tasks") if row["variant"] == "α-BNN")
    assert (float(across["p_over_plain"]), float(across["p_over_l2"])) == (1, 0.75)
    assert [row["variant"] for row in table(out, "best_settings")] == ["α-BNN, mc_samples=5"]
    assert sorted(path.name.split("_")[0] for path in out.glob("*.png")) == ["curves", "settings"]
    page = (out / "report.html").read_text()
    assert page.count('src="data:image/png') == page.count("src=") == 2 and "12 ± 0.577 *" in page


def test_old_logs_are_grouped_by_folder_and_a_short_one_is_left_out(tmp_path):
    for index, returns in enumerate([[0] * 50 + [4] * 100, [8] * 150, [1000] * 100], 1):
        save_old_run(tmp_path / "dropout" / f"exp_{index}", returns)
    out = report(tmp_path, tmp_path / "dropout")
    [row] = table(out, "table1")
    assert [row[key] for key in ("algorithm", "variant", "seeds", "mean")] == ["trpo", "dropout", "2", "6.0"]
    assert "shorter than the others" in (out / "report.md").read_text()


@pytest.fixture
def drawn(monkeypatch):
    axes, save = [], Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda figure, path: (axes.extend(figure.axes), save(figure, path)))
    return axes


def test_no_two_lines_of_a_panel_share_a_colour(tmp_path, drawn):
    for index in range(9):
        save_records(tmp_path / "runs", [index, index + 1], mc_samples=50 + index)
        save_old_run(tmp_path / "runs" / f"trial_{'abcdefghi'[index]}" / "exp_1", [index] * 5)
    report(tmp_path, tmp_path / "runs")
    colors = [[line.get_color() for line in axis.get_lines()] for axis in drawn]
    assert sorted(map(len, colors)) == sorted(len(set(panel)) for panel in colors) == [1, 9, 9]


def test_a_setting_is_pooled_across_tasks_though_it_is_the_default_of_one(tmp_path):
    # PPO's defaults are keep_prob 0.95 and K 25 on Hopper, and 0.75 and 50 on HalfCheetah.
    for env, finals in (("Hopper-v5", [0, 2, 6, 10]), ("HalfCheetah-v5", [100, 0, 40, 80])):
        for (keep_prob, passes), final in zip([(0.75, 25), (0.75, 50), (0.95, 25), (0.95, 50)], finals, strict=True):
            save_records(tmp_path / "runs", [final, final], env, keep_prob_V=keep_prob, mc_samples=passes)
    rows = table(report(tmp_path, tmp_path / "runs"), "across_tasks")
    assert len(rows) == 9  # each flag has two values, or is left to the task
    assert {row["variant"]: float(row["iqm"]) for row in rows} == pytest.approx(
        {
            "α-BNN": 0.3,
            "α-BNN, keep_prob_V=0.75": 0,
            "α-BNN, keep_prob_V=0.95": 0.7,
            "α-BNN, mc_samples=25": 0.8,
            "α-BNN, mc_samples=50": 0.5,
            "α-BNN, keep_prob_V=0.75, mc_samples=25": 0.5,
            "α-BNN, keep_prob_V=0.75, mc_samples=50": 0.1,
            "α-BNN, keep_prob_V=0.95, mc_samples=25": 0.5,
            "α-BNN, keep_prob_V=0.95, mc_samples=50": 0.9,
        }
    )


def test_a_variant_keeps_its_colour_across_the_panels_of_a_figure(tmp_path, drawn):
    for env in ("Hopper-v5", "Walker2d-v5"):
        for flags in ({"critic": "plain"}, {}, {"energy": "minibatch"}):
            save_records(tmp_path / "runs", [1, 2], env, **flags)
    save_records(tmp_path / "runs", [1, 2], critic="plain", normalize_returns=True)
    report(tmp_path, tmp_path / "runs")
    hopper, walker = ({line.get_label(): line.get_color() for line in axis.get_lines()} for axis in drawn[:2])
    assert (len(set(hopper.values())), len(walker)) == (4, 3)
    assert walker.items() <= hopper.items()


def test_the_panels_of_varied_settings_have_one_order_on_every_task(tmp_path, drawn):
    for env in ("Hopper-v5", "HalfCheetah-v5"):
        for flags in ({}, {"alpha": 0.0}, {"keep_prob_V": 0.75}, {"mc_samples": 25}):
            save_records(tmp_path / "runs", [1, 2], env, **{"keep_prob_V": 0.95, "mc_samples": 50, **flags})
    report(tmp_path, tmp_path / "runs")
    varied = [axis.get_title().partition(": ")[2] for axis in drawn if ": " in axis.get_title()]
    assert varied == ["alpha", "keep_prob_V", "mc_samples"] * 2


def test_names_stay_text(tmp_path):
    save_old_run(tmp_path / "runs" / "=1+1|$x^$" / "exp_1", [1, 2], env_id="<script>alert(1)</script>")
    out = report(tmp_path, tmp_path / "runs")
    assert table(out, "table1")[0]["variant"] == "'=1+1|$x^$"
    for name in ("report.html", "report.md"):
        assert "<script>" not in (out / name).read_text() and "&lt;script&gt;" in (out / name).read_text()


def test_what_is_not_whole_is_flagged_and_not_averaged(tmp_path, capsys):
    runs = tmp_path / "runs"
    save_records(runs, [5])
    save_records(runs, [1, 2], num_timesteps=1000)
    running = shutil.copytree(KEPT / "trpo", runs / "running")
    metadata = running / "metadata.json"
    metadata.write_text(json.dumps(json.loads(metadata.read_text()) | {"finished": False}))
    with open(running / "0.monitor.csv", "a") as file:
        file.write("12")
    assert [row["mean"] for row in table(report(tmp_path, runs), "table1")] == ["1.5", "5.0"]
    output = capsys.readouterr().out
    assert all(note in output for note in ("one seed", "unequal lengths", "unfinished, at 128 steps", "may be cut off"))


def test_a_finished_run_that_lost_episodes_is_refused(tmp_path, capsys):
    monitor = shutil.copytree(KEPT / "trpo", tmp_path / "run") / "0.monitor.csv"
    monitor.write_text("".join(monitor.read_text().splitlines(keepends=True)[:-2]))
    assert main("report", [str(tmp_path / "run"), f"--out={tmp_path}/out"]) == 1
    assert "counts 12 episodes, and the monitor files hold 10" in capsys.readouterr().err


@pytest.mark.training
def test_records_give_the_same_report_without_tensorflow(tmp_path):
    code = "import sys; from baselines_bnn.cli.main import main; sys.exit(main() or 'tensorflow' in sys.modules)"
    succeed([sys.executable, "-c", code, "report", KEPT / "ddpg", "--out=first", "--records=records"], cwd=tmp_path)
    [row] = table(report(tmp_path, tmp_path / "records"), "table1")
    assert [row] == table(tmp_path / "first", "table1")
    assert float(row["noise_free_mean"]) == reduce_run(KEPT / "ddpg").final["eval_return"]
    assert float(row["minutes"]) * 60 == pytest.approx(progress(KEPT / "ddpg")["total/duration"].iloc[-1], abs=0.05)
    assert sorted(path.name.split("_")[0] for path in tmp_path.glob("first/*.png")) == ["critic", "curves", "q"]


def test_any_critic_and_changed_tasks_with_the_users_labels_reference_and_metric(tmp_path):
    runs, label = tmp_path / "runs", r"[mine] 50% & \input{x} #1_~^$ <τ>"
    for kwargs in (None, {"ctrl_cost_weight": 0.5}):
        for critic, returns in {"alpha": [1, 2], "ensemble": [3, 4], "my:Critic": [8, 9]}.items():
            save_records(runs, returns, critic=critic, env_kwargs=kwargs)
    for path in runs.iterdir():
        content = json.loads(path.read_text())
        content["final"]["info/is_success"] = content["final"]["return"] / 10
        content["curves"]["info/is_success"] = content["curves"]["return"]
        path.write_text(json.dumps(content))
    out = report(tmp_path, runs, "--metric", "is_success", "--reference", "ensemble", "--label", "my:Critic", label)
    rows = [(r["env"], r["variant"], r["against"], round(float(r["difference"]), 6)) for r in table(out, "comparisons")]
    tasks = ("Hopper-v5", "Hopper-v5 (ctrl_cost_weight=0.5)")
    assert rows == [(task, name, "ensemble", gap) for task in tasks for name, gap in (("α-BNN", -0.2), (label, 0.5))]
    assert [row["p_over_reference"] for row in table(out, "across_tasks")] == ["0.0", "", "1.0"]
    assert {path.stem for path in out.glob("*.png")} == {path.stem for path in out.glob("*.pdf")} != set()
    assert {path.stem for path in out.glob("*.csv")} == {path.stem for path in out.glob("*.tex")}
    assert r"{[}mine{]} 50\% \& \textbackslash{}input\{x\} \#1\_" in (out / "table1.tex").read_text()
    if shutil.which("pdflatex"):
        inputs = "\n\n".join(rf"\input{{{path.name}}}" for path in out.glob("*.tex"))
        preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
        (out / "paper.tex").write_text(preamble + inputs + r"\end{document}")
        subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=out, check=True, stdin=subprocess.DEVNULL)
    for mistake in (["--metric", "succes"], ["--reference", "ensembel"], ["--label", "alpah", "x"]):
        assert main("report", [str(runs), f"--out={out}", *mistake]) == 2


def test_links_odd_names_long_cells_and_sorted_rows_change_no_result(tmp_path):
    expected = table(report(tmp_path, KEPT / "trpo"), "table1")
    run = shutil.copytree(KEPT / "trpo", tmp_path / os.fsdecode(b"caf\xe9") / "run")
    for name, skipped in (("0.monitor.csv", 2), ("progress.csv", 1)):
        lines = (run / name).read_text().splitlines()
        header, rows = lines[skipped - 1] + ",remark", [f"{line},{'x' * 200_000}" for line in lines[: skipped - 1 : -1]]
        (run / name).write_text("\n".join([*lines[: skipped - 1], header, *rows, ""]))
    (tmp_path / "links").mkdir()
    for name, target in {"linked": run.parent, "loop": tmp_path / "links"}.items():
        (tmp_path / "links" / name).symlink_to(target)
    for root in (run.parent, tmp_path / "links"):
        assert table(report(tmp_path, root), "table1") == expected
    assert reduce_run(run).curves == reduce_run(KEPT / "trpo").curves
    assert (tmp_path / "report" / "across_tasks.csv").read_text(encoding="utf-8-sig").startswith("algorithm,budget")


def test_a_record_that_is_not_finished_is_not_counted(tmp_path):
    save_records(tmp_path / "runs", [1, 2, 90])
    [path] = (tmp_path / "runs").glob("*seed2*")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"finished": False}))
    assert [row["mean"] for row in table(report(tmp_path, tmp_path / "runs"), "table1")] == ["1.5"]


@pytest.mark.training
def test_resampling_many_seeds_takes_little_memory():
    samples = list(np.random.default_rng(0).normal(size=(2, 500)))
    tracemalloc.start()
    low, high = stats.bootstrap(stats.probability_of_improvement, samples)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert low < np.mean(samples[0][:, None] > samples[1]) < high and peak < 300e6


def test_a_task_on_which_all_runs_tie_has_no_scores(tmp_path):
    for env in ("CartPole-v1", "InvertedPendulum-v5"):
        save_records(tmp_path / "runs", [500, 500], env)
    assert [row["iqm"] for row in table(report(tmp_path, tmp_path / "runs"), "across_tasks")] == [""]
    save_records(tmp_path / "runs", [0, 8, 8, 10])
    [row] = table(report(tmp_path, tmp_path / "runs"), "across_tasks")
    assert float(row["iqm"]) == pytest.approx(0.8)


def test_tasks_weigh_alike_in_the_interquartile_mean():
    assert stats.interquartile_mean([np.zeros(2), np.ones(10)]) == pytest.approx(0.5)
    assert stats.interquartile_mean([np.arange(4.0), np.arange(4.0, 8).repeat(3)]) == pytest.approx(3.5)


@pytest.mark.parametrize(
    "names, labels",
    [
        (["gamma_0.9", "gamma_0.99", "batch_64", "batch_128", "lr1e-3", "lr1e-4"], 6),
        (["ppo-Hopper-v2", "ppo-Hopper-v3"], 2),
        (["ppo-0", "ppo-1", "a_seed1", "a_seed2", "b/0", "b/1"], 3),
    ],
)
def test_only_a_seeds_number_is_dropped_from_an_old_logs_folder(tmp_path, names, labels):
    for name in names:
        (tmp_path / "old" / name).mkdir(parents=True)
        (tmp_path / "old" / name / "0.monitor.csv").write_text('# {"t_start": 0}\nr,l,t\n1,1,1\n')
    assert len(studies.group(find_records(tmp_path / "old"))[0][0].variants) == labels


def test_the_final_return_describes_the_end_of_a_short_run(tmp_path):
    (tmp_path / "0.monitor.csv").write_text('# {"t_start": 0}\nr,l,t\n' + "".join(f"{n},10,{n}\n" for n in range(50)))
    assert reduce_run(tmp_path).final["return"] == 47


def test_a_star_survives_holms_correction():
    def variant(critic, mean):
        finals = ({"return": mean + offset, "episodes": 1} for offset in (-1.0, 0.0, 1.0))
        return studies.Variant(
            critic, critic, {}, [Record("ppo", "A", {}, 1, None, True, 1, one, {}) for one in finals]
        )

    for gap, star in [(2.5, False), (9, True)]:
        study = studies.Study("ppo", "A", "", [variant("plain", 0), variant("l2", 0), variant("alpha", gap)])
        finals, comparisons, *_ = tables.all_tables([study])
        assert comparisons.rows[-1]["p"] < 0.05 and finals.rows[-1]["star"] == star
