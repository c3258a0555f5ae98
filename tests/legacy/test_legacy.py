import re
import sys
from importlib.util import find_spec

import pytest
from support import TESTS, launch, succeed

from baselines_bnn import bench, load, logger
from baselines_bnn.cli.main import main
from baselines_bnn.learners import registry
from baselines_bnn.storage.archives import load_tree

LEGACY, SCRIPTS = [sys.executable, "-m", "baselines_bnn", "legacy"], TESTS / "legacy" / "scripts"


@pytest.mark.training
def test_a_train_script_on_two_ranks_and_its_enjoy_script_are_a_pair(tmp_path):
    outputs = [succeed([*LEGACY, SCRIPTS / "of_2017.py", job], cwd=tmp_path).stdout for job in ("train", "enjoy")]
    [trained], [restored] = (re.findall(r"^value (\S+)$", output, re.MULTILINE) for output in outputs)
    assert trained == restored and len(bench.load_results(tmp_path / "logs")) == 2 * (128 // 10)
    assert sorted(path.name for path in tmp_path.glob("saved/*.npz")) == ["model-1.npz", "model-2.npz"]


@pytest.mark.training
def test_one_flag_switches_a_script_to_the_alpha_critic(tmp_path):
    done = succeed([*LEGACY, "--critic", "alpha", SCRIPTS / "of_2018.py"], cwd=tmp_path)
    assert "Pendulum-v0 is retired; running Pendulum-v1" in done.stderr
    trpo, ddpg = (load_tree(tmp_path / f"{name}.npz", "model") for name in ("trpo", "ddpg"))
    assert (trpo["alpha_bnn"]["keep_prob"], ddpg["alpha_bnn"]["keep_prob"]) == (0.95, 0.99)
    assert trpo["notes"]["others"] == ddpg["notes"]["others"] == {}
    networks = [ddpg["architecture"][name] for name in ("network", "critic_network")]
    assert [(n["activation"], n["layer_norm"]) for n in networks] == [("relu", True), ("relu", False)]
    assert ddpg["architecture"]["action_layer"] == 1


@pytest.mark.training
def test_the_lines_around_learn_work_and_a_graph_stops_at_its_line(tmp_path):
    done = launch([*LEGACY, SCRIPTS / "of_2019.py"], cwd=tmp_path)
    assert done.returncode and re.search(r"placeholder is TensorFlow 1.*\n.*line \d+: tf.placeholder", done.stderr), (
        done.stderr
    )


@pytest.mark.training
def test_the_forks_dialect_as_a_module(tmp_path):
    command = [*LEGACY, "--fork2017", "--critic=alpha", "-m", "legacy.scripts.of_the_fork"]
    succeed(command, cwd=tmp_path)
    assert (tmp_path / "logs" / "progress.json").exists()
    agent = load(tmp_path / "model.npz")
    assert agent.posterior([0.0] * 11).samples.shape == (3, 1) and agent.task.make().spec.id == "Hopper-v5"


def test_without_the_launcher_nothing_is_shadowed(capsys):
    assert main("legacy", ["absent.py"]) == 2 and "no script absent.py" in capsys.readouterr().err
    assert all("baselines_bnn" not in str(find_spec(name)) for name in ("gym", "baselines"))


@pytest.mark.training
def test_what_a_script_overrides_is_used_or_refused(tmp_path):
    succeed([*LEGACY, SCRIPTS / "of_its_own_mind.py"], cwd=tmp_path)


def test_a_name_that_is_not_ported_follows_pythons_conventions():
    assert not hasattr(logger, "session")
    with pytest.raises(ImportError, match="scoped_configure"):
        from baselines_bnn.logger import session  # noqa: F401


def test_save_state_saves_the_scripts_policy_and_not_one_that_was_opened(tmp_path):
    from baselines_bnn.common import tf_util
    from baselines_bnn.ppo1.mlp_policy import MlpPolicy

    with registry.unlisted():
        mine = MlpPolicy("pi", (other := load("builtin:walker2d-ppo")).observation_space, other.action_space)
        load("builtin:walker2d-trpo")
        tf_util.save_state(tmp_path / "mine")
    assert (load(tmp_path / "mine.npz").predict([1.0] * 17) == mine.predict([1.0] * 17)).all()
