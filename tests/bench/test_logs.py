"""Logs as old parsers expect them, and readers for old and new runs."""

import json
import re

import numpy as np
import pytest
import tasks

from baselines_bnn import bench, logger, results_plotter
from baselines_bnn.common import fmt_row, plot_util
from baselines_bnn.errors import SavedFileError
from baselines_bnn.fork2017 import bench as fork_bench
from baselines_bnn.fork2017 import logger as fork_logger

MONITOR = '# {"t_start": 100.0, "env_id": "Hopper-v2"} \nr,l,t\r\n1.5,10,1.0\r\n-2.25,20,3.0\r\n1000.5,30,5.0\r\n'
FORK_MONITOR = '{"t_start":101.0,"gym_version":"0.9.3","env_id":"Hopper-v1"}\n{"r":7.0,"l":5,"t":1.0}\n'


def play_episodes(env, count):
    for _ in range(count):
        env.reset()
        for _ in range(10):
            result = env.step(np.float32([0]))
    return result


def test_baselines_table_csv_and_json(tmp_path):
    logger.configure(tmp_path, ["log", "csv", "json"])
    logger.logkvs({"loss": np.float32(0.5), "Steps": 2040, "ep": float("nan")})
    logger.dumpkvs()
    logger.log("two", 2)
    logger.debug("hidden")
    for value in (1, 2):
        logger.logkv_mean("a_late_key_of_more_than_30_characters", value)
    logger.dump_tabular()
    assert (tmp_path / "log.txt").read_text().splitlines()[:9] == [
        f"Logging to {tmp_path}",
        "--------------------",
        "| ep    | nan      |",
        "| loss  | 0.5      |",
        "| Steps | 2.04e+03 |",
        "--------------------",
        "two 2",
        "-" * 45,
        "| a_late_key_of_more_than_30_... | 1.5      |",
    ]
    csv = b"Steps,ep,loss,a_late_key_of_more_than_30_characters\n2040,nan,0.5,\n,,,1.5\n"
    assert (tmp_path / "progress.csv").read_bytes() == csv
    assert (tmp_path / "progress.json").read_text().startswith('{"loss": 0.5, "Steps": 2040, "ep": NaN}\n')
    assert fmt_row(8, ["kl", 0.5, 1e-5]) == "      kl |  0.50000 | 1.00e-05"


def test_the_forks_table(tmp_path):
    fork_logger.configure(str(tmp_path))
    fork_logger.log("a", "b")
    fork_logger.logkvs({"ep": 0.12345, "Steps": 2040})
    fork_logger.dumpkvs()
    table = ["ab", "-" * 20, "| Steps | 2040     |", "| ep    | 0.123    |", "-" * 20]
    assert (tmp_path / "log.txt").read_text().splitlines()[1:] == table
    assert logger.read_json(tmp_path / "progress.json").Steps.tolist() == [2040]


@pytest.mark.parametrize("rank, files", [(0, ["progress.json"]), (3, ["progress-rank003.csv"])])
def test_openai_variables(rank, files, tmp_path, monkeypatch):
    variables = {"OPENAI_LOGDIR": tmp_path / "out", "OPENAI_LOG_FORMAT": "json,", "OPENAI_LOG_FORMAT_MPI": "csv"}
    for name, value in (variables | {"PMI_RANK": rank}).items():
        monkeypatch.setenv(name, str(value))
    logger.configure()
    assert [path.name for path in (tmp_path / "out").iterdir()] == files


def test_monitor_files(tmp_path):
    with bench.Monitor(tasks.make("Constant"), str(tmp_path / "0")) as env:
        assert play_episodes(env, 2)[-1]["episode"]["r"] == 10
        with pytest.raises(RuntimeError, match="needs a reset"):
            env.step(np.float32([0]))
    pattern = rb'# \{"t_start": [\d.]+, "env_id": "Constant-v0"\} \nr,l,t\r\n(10\.0,10,[\d.e-]+\r\n){2}'
    assert re.fullmatch(pattern, (tmp_path / "0.monitor.csv").read_bytes())
    with fork_bench.Monitor(tasks.OldGym(), str(tmp_path / "monitor.json")) as env:
        assert len(play_episodes(env, 1)) == 4
    header, episode = map(json.loads, (tmp_path / "monitor.json").read_text().splitlines())
    assert (list(header), header["env_id"], list(episode)) == (
        ["t_start", "gym_version", "env_id"],
        "Unknown",
        [*"rlt"],
    )


def test_ranks_never_share_a_monitor_file(tmp_path, monkeypatch):
    for rank in (0, 1):
        monkeypatch.setenv("PMI_RANK", str(rank))
        for name in ("", f"rank{rank}"):
            bench.Monitor(tasks.make("Constant"), str(tmp_path / name)).close()
    assert len(bench.get_monitor_files(tmp_path)) == 4


def test_seed_on_a_monitor_around_gymnasium():
    first, second = (bench.Monitor(tasks.make("Target"), None) for _ in range(2))
    first.seed(5)
    assert first.reset()[0] == second.reset(seed=5)[0]


def test_both_formats_merge_by_wall_time_without_evaluation_episodes(tmp_path):
    (tmp_path / "0.monitor.csv").write_text(MONITOR)
    for name in ("1", "gym_eval"):
        (tmp_path / f"{name}.monitor.json").write_text(FORK_MONITOR)
    episodes = bench.load_results(tmp_path)
    assert list(episodes) == ["index", "r", "l", "t"] and len(episodes.headers) == 2
    assert (episodes.r.tolist(), episodes.t.tolist()) == ([1.5, 7, -2.25, 1000.5], [1, 2, 3, 5])
    assert fork_bench.load_results(str(tmp_path))["episode_end_times"] == [101, 102, 103, 105]
    with pytest.raises(bench.monitor.LoadMonitorResultsError):
        bench.load_results(tmp_path / "log")


@pytest.mark.parametrize(
    "content",
    [
        MONITOR.replace("\r", "").encode(),
        MONITOR.replace("\r", "").replace("\n", "\r").encode(),
        (MONITOR + "\r\n,,\r\n").encode("utf-8-sig"),
        ('"# {""t_start"": 100.0"," ""env_id"": ""Hopper-v2""} ",\r\n' + MONITOR.partition("\n")[2]).encode(),
    ],
    ids=["LF", "CR", "BOM and empty rows", "spreadsheet"],
)
def test_a_monitor_saved_again_reads_the_same(content, tmp_path):
    (tmp_path / "monitor.csv").write_bytes(content)
    assert bench.load_results(tmp_path).r.tolist() == [1.5, -2.25, 1000.5]


@pytest.mark.parametrize(
    "content, cause",
    [
        (MONITOR.encode("utf-16"), "UTF-8"),
        (MONITOR.replace(",", ";").replace(".", ",").encode(), "commas"),
        (MONITOR.replace("1000.5", '"1,000.5"').encode(), "r in row 3 is '1,000.5'"),
        (MONITOR.replace("1000.5", "1,000.5").encode(), "line 5: 4 values"),
        (MONITOR.replace("-2.25", "nan").encode(), "r in row 2 is nan"),
        (MONITOR.partition("\n")[2].encode(), "header"),
    ],
)
def test_an_ambiguous_monitor_is_refused(content, cause, tmp_path):
    (tmp_path / "monitor.csv").write_bytes(content)
    with pytest.raises(SavedFileError, match=cause):
        bench.load_results(tmp_path)


def test_a_cut_off_line_is_left_out_with_a_warning(tmp_path):
    (tmp_path / "monitor.csv").write_text(MONITOR + "4.0,10,7")
    with pytest.warns(UserWarning, match="cut off"):
        assert len(bench.load_results(tmp_path)) == 3


def test_smoothing():
    np.testing.assert_allclose(plot_util.smooth([0, 3, 6, 0, 0], 1), [1.5, 3, 3, 2, 0])
    np.testing.assert_allclose(plot_util.smooth([0, 3, 6, 0, 0], 2, "causal"), [0, 1.5, 4.5, 3, 0])
    xs, ys, _ = plot_util.one_sided_ema([0, 1], [0, 1], n=2)
    np.testing.assert_allclose([xs, ys], [[0, 1], [0, 1 / (1 + np.exp(-1))]])
    assert plot_util.symmetric_ema(np.arange(101), np.arange(101), n=11)[1][5] == pytest.approx(50)


def test_plotting_old_runs_beside_new_ones(tmp_path):
    runs = tmp_path / "runs"
    for seed, text in enumerate([MONITOR, MONITOR.replace("1000.5", "3.75")]):
        (runs / f"hopper-{seed}").mkdir(parents=True)
        (runs / f"hopper-{seed}" / "0.0.monitor.csv").write_text(text)
    (runs / "hopper-0" / "progress.json").write_text('{"EpRewMean": NaN}\n{"EpRewMean": 2.0}\n')
    results = plot_util.load_results(runs)
    assert results[0].progress.EpRewMean.iloc[1] == 2 and results[1].progress is None
    _, axes = plot_util.plot_results(results, average_group=True, xy_fn=lambda r: (r.monitor.l, r.monitor.r))
    assert axes[0, 0].get_lines()[0].get_ydata().tolist() == [1.5, -2.25, 502.125]
    assert results_plotter.plot_results([runs], num_timesteps=30)[1][0, 0].get_lines()[0].get_xdata()[-1] == 30
