import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import resolve

from baselines_bnn import evaluate, train
from baselines_bnn.experiments.grid import expand
from baselines_bnn.runs.algorithms import ALGORITHMS
from baselines_bnn.runs.config import changes
from baselines_bnn.storage.archives import stamp
from baselines_bnn.training.settings import ALPHA_FLAGS


def tuned(algorithm, ranks=1, **flags):
    return resolve(algorithm, {"env": "Hopper", "preset": "tuned", **flags}, ranks)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_one_recipe_is_the_default_on_every_task_and_with_every_critic(algorithm):
    usual = resolve(algorithm, {"env": "Hopper"}).as_json()
    assert (usual["preset"], usual["critic"], usual["dropout_tau_V"]) == ("tuned", "alpha", None)
    assert ALGORITHMS[algorithm].tuned.items() <= usual.items()
    assert tuned(algorithm, env="HalfCheetah").as_json() == usual | {"env": "HalfCheetah"}
    for critic in ("plain", "l2", "ensemble"):
        changed = {name for name, value in tuned(algorithm, critic=critic).as_json().items() if value != usual[name]}
        assert changed <= {"critic", "critic_l2_reg", "target_q", "target_pessimism", *ALPHA_FLAGS}
    assert (
        tuned(algorithm, dropout_tau_V=2).option().tau == 2
        and resolve(algorithm, {"preset": "paper"}).option().tau == 0.85
    )


def test_flags_beat_the_file_which_beats_the_preset(tmp_path):
    (tmp_path / "a.toml").write_text('preset = "tuned"\nlam = 0.1\ngamma = 0.2\nnormalize_returns = false')
    settings = resolve("trpo", {"config": tmp_path / "a.toml", "gamma": 0.3}, 1)
    assert (settings.gamma, settings.lam, settings.normalize_returns) == (0.3, 0.1, False)
    assert settings.vf_stepsize == tuned("trpo").vf_stepsize != ALGORITHMS["trpo"].vf_stepsize


@given(st.sampled_from([1, 2, 4, 8]), st.sampled_from([1, 2, 4]))
def test_ranks_and_copies_together_do_what_one_would(ranks, copies):
    for algorithm in ("ppo", "trpo"):
        alone, shared = tuned(algorithm), tuned(algorithm, ranks, num_env=copies)
        assert [getattr(shared, name) * ranks for name in shared.sizes] == [
            getattr(alone, name) for name in alone.sizes
        ]
    alone, shared = tuned("ddpg"), tuned("ddpg", ranks, num_env=copies)
    assert shared.train_ratio == alone.train_ratio / min(ranks, 2)
    assert shared.train_ratio * shared.batch_size * ranks == alone.train_ratio * alone.batch_size
    assert shared.train_ratio * shared.tau == alone.train_ratio * alone.tau
    assert shared.steps_per_iteration * ranks == pytest.approx(alone.steps_per_iteration, rel=0.05)


def test_ranks_join_no_gradient_steps_in_a_short_run():
    alone, shared = (tuned("ddpg", ranks, num_timesteps=90_000) for ranks in (1, 2))
    assert (shared.train_ratio, shared.tau, shared.critic_lr) == (alone.train_ratio, alone.tau, alone.critic_lr)


@pytest.mark.parametrize(
    ("name", "value"), [("train_ratio", 0.3), ("batch_size", 32), ("tau", 0.03), ("critic_lr", 0.02)]
)
def test_joining_gradient_steps_leaves_a_flag_as_the_user_gave_it(name, value):
    assert changes(tuned("ddpg", 2, **{name: value}), 2) == {"preset": "tuned", name: value}


@given(st.sampled_from(list(ALGORITHMS)), st.integers(1, 300), st.integers(1, 300), st.integers(1, 10**7))
def test_any_sizes_can_run_and_a_report_names_only_the_flags(algorithm, ranks, copies, steps):
    settings = tuned(algorithm, ranks, num_env=copies, num_timesteps=steps, gamma=0.5)
    settings.check_together(settings)
    assert changes(settings, ranks).keys() - {"num_env", "num_timesteps"} == {"preset", "gamma"}


@pytest.mark.parametrize("algorithm", ["ppo", "trpo"])
def test_a_short_run_gets_smaller_batches(algorithm):
    assert [tuned(algorithm, num_timesteps=steps).steps_per_iteration for steps in (10, 1e5)] == [512, 1024]


def test_a_sweep_gives_each_run_the_preset_for_its_critic_and_ranks():
    grid = {"algorithms": "trpo", "envs": "Hopper", "critics": "plain", "seeds": 0, "ranks": 4}
    [job] = expand([grid | {"settings": {"preset": "tuned"}}])
    assert job.settings == tuned("trpo", 4, critic="plain", env="Hopper-v5")
    assert job.name == "trpo-Hopper-v5-plain-preset=tuned-ranks=4-seed0"


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_resumed_run_keeps_its_sizes_on_other_ranks_and_when_extended(algorithm, tmp_path):
    first = tuned(algorithm, 8, num_timesteps=1000).as_json()
    metadata = {"algorithm": algorithm, "settings": first, "starts": [{"ranks": 8, "num_timesteps": 1000}]}
    (tmp_path / "metadata.json").write_text(json.dumps(stamp("run") | metadata))
    again = tuned(algorithm, 2, num_timesteps=10**6, resume=True, log_dir=tmp_path)
    assert again.as_json() == first | {"num_timesteps": 10**6}


@pytest.mark.training
def test_trpo_solves_acrobot(tmp_path, capsys):
    """The paper's settings stay at −500 here. Seeds, and so processors, give about −75 to −100."""
    agent = train("trpo", "Acrobot", preset="tuned", num_timesteps=100_000, eval_interval=0, log_dir=tmp_path)
    assert evaluate(agent, episodes=30).mean > -150 and "Notice" not in capsys.readouterr().err
