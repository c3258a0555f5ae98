"""train and evaluate, on tasks and critics of a user's own."""

import json
import shutil
import signal
import sys
from unittest import mock

import gymnasium
import numpy as np
import pytest
import tasks
import tensorflow as tf
from support import SMALL, assert_same_run, progress, succeed

import baselines_bnn
from baselines_bnn import bench, evaluate, load, logger, train
from baselines_bnn.cli.main import main
from baselines_bnn.envs.names import without_digest
from baselines_bnn.errors import UsageError
from baselines_bnn.experiments.records import reduce_run

pytestmark = pytest.mark.training

CHANGED = {
    "env_kwargs": {"length": 4, "shape": (1,)},
    "env_wrapper": ["tasks:Doubled", "gymnasium.wrappers:NormalizeObservation"],
    "log_info": "is_success",
    "critic": "plain",
}


@pytest.fixture(scope="module")
def changed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("changed")
    return folder, train("trpo", "tasks:Counter", log_dir=folder, num_timesteps=128, **SMALL["trpo"], **CHANGED)


def test_everything_uses_the_changed_task(changed, tmp_path, capsys):
    folder, agent = changed
    episodes, last, record = bench.load_results(folder), progress(folder).iloc[-1], reduce_run(folder)
    assert episodes.r.tolist()[:2] == [8, 12] and episodes.is_success.tolist()[:2] == [0, 1]
    assert last["info/is_success"] == episodes.is_success.mean()
    assert record.final["info/is_success"] == episodes.is_success[episodes.l.cumsum() > 0.9 * episodes.l.sum()].mean()
    assert last["eval/return"] == record.final["eval_return"] == evaluate(agent, episodes=2).mean == 8
    assert record.env.startswith("tasks:Counter-v0 (length=4, shape=(1,), tasks:Doubled, gymnasium.wrappers:Normalize")

    assert main("play", [str(folder), "--env=tasks:Counter"]) == 2
    assert "(tasks:Doubled): pass --trust" in capsys.readouterr().err
    with pytest.raises(UsageError, match="--trust"):
        evaluate(load(folder))
    for more, total in [([], 8), (["--env_kwargs", "length=9"], 18), (["--env_wrapper", CHANGED["env_wrapper"][1]], 4)]:
        assert main("play", [str(folder), "--trust", "--episodes=1", *more]) == 0
        assert f"return {total}.0" in capsys.readouterr().out

    seen, env = [], gymnasium.wrappers.NormalizeObservation(tasks.Counter())
    watched = gymnasium.wrappers.TransformObservation(env, lambda ob: seen.append(ob) or ob, agent.observation_space)
    evaluate(load(folder), watched, 1)
    statistics = agent.statistics["observations0"]
    np.testing.assert_allclose(seen[0], -statistics["mean"] / np.sqrt(statistics["var"]), rtol=1e-5)


def test_a_runs_metadata_repeats_it(changed, tmp_path):
    assert main("trpo", [f"--config={changed[0]}/metadata.json", "--trust", f"--log_dir={tmp_path}/again"]) == 0
    assert_same_run(changed[0], tmp_path / "again")


def test_resuming_a_finished_run_changes_nothing_and_gives_its_agent(changed, tmp_path):
    folder = shutil.copytree(changed[0], tmp_path / "run")
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    agent = train("trpo", config=folder / "metadata.json", trust=True, log_dir=folder, resume=True)
    assert agent.predict([1.0]) == changed[1].predict([1.0])
    assert before == {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "algorithm, settings",
    [
        ("ppo", {"critic": "ensemble", "risk": -0.5, "schedule": "constant", "critic_widths": [6, 5, 4]}),
        ("ddpg", {"critic": "ensemble", "target_q": "min", "noise_type": "ou_0.3", "actor_widths": [5]}),
    ],
)
def test_a_factorys_copies_continue_exactly_and_the_host_is_left_alone(algorithm, settings, tmp_path):
    def stop(local, _):
        if local["iters_so_far"] == 2:
            raise KeyboardInterrupt

    def host():
        return signal.getsignal(signal.SIGINT), logger.Logger.CURRENT, np.random.get_state()[1].tobytes()

    before, steps = host(), 576 if algorithm == "ddpg" else 192
    settings = {**SMALL[algorithm], **settings, "num_env": 3, "normalize_returns": True, "checkpoint_interval": 1}
    settings |= {"env": tasks.target, "num_timesteps": steps, "resume": True}
    whole = train(algorithm, log_dir=tmp_path / "whole", **settings)
    with pytest.raises(KeyboardInterrupt):
        train(algorithm, log_dir=tmp_path / "stopped", callback=stop, **settings)
    train(algorithm, log_dir=tmp_path / "stopped", **settings)
    assert_same_run(tmp_path / "whole", tmp_path / "stopped")
    assert host() == before and len(progress(tmp_path / "whole")) == 3
    assert bench.load_results(tmp_path / "whole").r.is_unique

    loaded = load(tmp_path / "whole", trust=True)
    assert loaded.posterior([0.2]).samples.shape == (5, 1)
    np.testing.assert_array_equal(loaded.posterior([0.2]).samples, whole.posterior([0.2]).samples)
    np.testing.assert_array_equal(evaluate(loaded).returns, evaluate(whole, tasks.make("Target")).returns)


def test_a_finished_environment_and_a_builder_without_a_name(tmp_path, capsys):
    class Linear:
        def __init__(self, spec):
            self.kernel = tf.Variable(np.float32(spec.rng.normal(size=(spec.mc_samples, spec.input_size))))

        def passes(self, obs, action):
            return tf.matmul(self.kernel, obs, transpose_b=True)

    env = gymnasium.make_vec("Pendulum-v1", 2, g=3.0, max_episode_steps=9)
    agent = train("trpo", env, critic=Linear, log_dir=tmp_path / "run", num_timesteps=128, **SMALL["trpo"])
    assert progress(tmp_path / "run")["eval/return"].notna().tolist() == [False, True]
    assert without_digest(reduce_run(tmp_path / "run").env) == "Pendulum-v1 (object: g=3.0, max_episode_steps=9)"
    assert main("play", [str(tmp_path / "run"), "--trust"]) == 2
    assert "cannot be made again" in capsys.readouterr().err
    with pytest.raises(UsageError, match="trust=True"):
        load(tmp_path / "run")
    for copy in (load(tmp_path / "run", trust=True), load(tmp_path / "run", critic=Linear)):
        np.testing.assert_array_equal(copy.posterior([1, 0, 0]).samples, agent.posterior([1, 0, 0]).samples)


def test_weights_and_biases_continues_one_run_and_never_stops_training(tmp_path, monkeypatch, capsys):
    variables = {"MODE": "offline", "ERROR_REPORTING": "false", "CACHE_DIR": tmp_path, "CONFIG_DIR": tmp_path}
    for name, value in variables.items():
        monkeypatch.setenv(f"WANDB_{name}", str(value))
    settings = {"log_dir": tmp_path / "run", "wandb": "tests", "resume": True, "critic": "plain", **SMALL["trpo"]}
    for steps in (64, 128):
        train("trpo", "tasks:Target", num_timesteps=steps, **settings)
    run_id = json.loads((tmp_path / "run" / "metadata.json").read_text())["wandb_id"]
    sys.modules["wandb"].teardown()
    files = list(tmp_path.glob("run/wandb/offline-run-*/*.wandb"))
    assert [file.name for file in files] == [f"run-{run_id}.wandb"] * 2
    assert all(b"EpRewMean" in file.read_bytes() for file in files)

    monkeypatch.setattr("wandb.Run.log", lambda *args, **kwargs: 1 / 0)
    train("trpo", "tasks:Target", num_timesteps=256, **settings)
    sys.modules["wandb"].teardown()
    assert capsys.readouterr().err.count("--wandb failed") == 1 and len(progress(tmp_path / "run")) == 4


def test_a_library_call_sets_no_limit_on_its_host(tmp_path):
    code = f"""
import sys, tensorflow as tf, baselines_bnn
def refuse(*args): sys.exit("it changed its host")
tf.config.set_visible_devices = tf.config.threading.set_intra_op_parallelism_threads = refuse
hook = sys.excepthook
baselines_bnn.train("trpo", "CartPole", critic="plain", num_timesteps=1, log_dir="run", **{SMALL["trpo"]})
print(baselines_bnn.load("run").predict([0, 0, 0, 0]), sys.excepthook is hook)
"""
    assert succeed([sys.executable, "-c", code], cwd=tmp_path, PYTHONIOENCODING="latin-1").stdout.endswith("True\n")


@pytest.mark.training
def test_wandb_gets_the_rows_that_it_lacks_and_learns_of_a_crash(tmp_path, monkeypatch):
    def crash(local, _):
        if local["iters_so_far"] == 3:
            raise ZeroDivisionError

    wandb, keywords = mock.MagicMock(), SMALL["ppo"] | {"critic": "plain", "log_dir": tmp_path, "wandb": "project"}
    monkeypatch.setitem(sys.modules, "wandb", wandb)
    wandb.init.side_effect = [ConnectionError, run := mock.MagicMock(step=0)]
    baselines_bnn.train("ppo", "tasks:Target", num_timesteps=128, **keywords)
    with pytest.raises(ZeroDivisionError):
        baselines_bnn.train("ppo", "tasks:Target", num_timesteps=512, resume=True, callback=crash, **keywords)
    assert [call.kwargs["step"] for call in run.log.call_args_list] == [64, 128, 192]
    assert (
        run.finish.call_args_list == [mock.call(exit_code=1)] and wandb.Settings.call_args.kwargs["finish_timeout"] > 0
    )
