"""The same settings mean the same, whichever way they come in."""

import json
import tomllib
from contextlib import suppress
from functools import partial
from importlib import import_module
from unittest import mock

import pytest
from other_values import other_values
from support import resolve

from baselines_bnn import AlphaBNN, run, train
from baselines_bnn.cli.main import main
from baselines_bnn.errors import BaselinesError, UsageError
from baselines_bnn.experiments import sweep
from baselines_bnn.runs.algorithms import ALGORITHMS
from baselines_bnn.runs.implied import implied_by_name
from baselines_bnn.storage.archives import stamp
from baselines_bnn.training.settings import ALPHA_FLAGS

TASK = "tasks:Target-v0"
NOT_FOR_LEARN = {"env", "env_kwargs", "env_wrapper", "num_env", "stop_at_return", "max_minutes"}


class Reached(BaselinesError):
    pass


def reaching(target, call):
    """The arguments with which `call` gets to `target`."""
    with mock.patch(target, side_effect=Reached) as spy, suppress(Reached):
        call()
    return spy.call_args


def words(value):
    if isinstance(value, dict):
        return [f"{key}={item}" for key, item in value.items()]
    return list(map(str, value)) if isinstance(value, list) else [str(value)]


def as_flags(given):
    flags = ([f"--{'' if v else 'no-'}{n}"] if isinstance(v, bool) else [f"--{n}", *words(v)] for n, v in given.items())
    return [word.replace("_", "-") if word.startswith("--") else word for flag in flags for word in flag]


def as_toml(given):
    def text(value):
        return f"{{{', '.join(words(value))}}}" if isinstance(value, dict) else json.dumps(value)

    return "".join(f"{name} = {text(value)}\n" for name, value in given.items())


def flattened(keywords):
    """PPO's policy_fn is a partial, and its keywords count as the call's."""
    return {k: v for k, v in keywords.items() if k != "policy_fn"} | getattr(keywords.get("policy_fn"), "keywords", {})


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_setting_through_every_way_in(algorithm, tmp_path, capsys):
    cls, file, metadata = ALGORITHMS[algorithm], tmp_path / "settings.toml", tmp_path / "metadata.json"
    package = cls.module.split(".")[1]
    for name, values in other_values(algorithm).items():
        given = {"env": TASK, "preset": "paper", **values}
        expected = cls.resolve(implied_by_name(cls, given) | given)
        assert getattr(expected, name) == values[name]

        file.write_text(as_toml(given))
        metadata.write_text(json.dumps(stamp("run") | {"algorithm": algorithm, "settings": expected.as_json()}))
        for way in (
            partial(main, algorithm, as_flags(given)),
            partial(main, algorithm, ["--config", str(file), "--trust"]),
            partial(main, algorithm, ["--config", str(metadata), "--trust"]),
            partial(train, algorithm, **given),
        ):
            assert reaching("baselines_bnn.runs.training.check_run", way).args[0] == expected, (name, way)

        axes = {
            "algorithms": [algorithm],
            "envs": [expected.env],
            "critics": [expected.critic],
            "seeds": [expected.seed],
        }
        rest = {key: value for key, value in given.items() if key not in ("env", "critic", "seed")}
        file.write_text(f"{as_toml(axes)}[settings]\n{as_toml(rest)}")
        sets = [word for key, value in rest.items() for word in ("--set", key, ",".join(words(value)))]
        for arguments in ([str(file), "--trust"], [*as_flags(axes), *sets]):
            [job] = reaching(f"{sweep.__name__}.run_sweep", partial(main, "sweep", arguments)).args[0]
            assert job.settings == expected, (name, arguments)
        if name in NOT_FOR_LEARN:
            continue

        values.pop("env", None)  # `learn` gets its task and its networks from its caller
        expected = cls.resolve({"env": TASK, "preset": "paper", **values})
        of_the_script = flattened(expected.learn_keywords())
        of_paper = flattened(import_module(f"baselines_bnn.{package}.defaults").paper(TASK, **values))
        assert of_paper.items() <= of_the_script.items(), name
        assert name not in of_the_script or name in of_paper

        if name in of_the_script or name in ALPHA_FLAGS:  # baselines' own command has other defaults for the rest
            tau = {"dropout_tau_V": expected.dropout_tau_V} if expected.dropout_tau_V else {}
            arguments = [f"--alg={package}", f"--env={TASK}", f"--log_path={tmp_path}"]
            arguments += [f"--{key}={value}" for key, value in ({"critic": "alpha"} | tau | values).items()]
            called = reaching("baselines_bnn.run.train", partial(run.main, arguments)).args
            of_run = {**vars(called[0]), **called[1]}
            for key in {name, "alpha_bnn", "critic_l2_reg"} & of_the_script.keys():
                assert of_run.get(key) == (values if key == "network" else of_the_script)[key], (name, key)
    assert "Notice" not in capsys.readouterr().err


def test_paper_leaves_to_its_caller_what_it_was_not_given():
    paper = import_module("baselines_bnn.ppo1.defaults").paper
    assert not paper("Hopper").keys() & {"seed", "load_path", "max_timesteps", "eval_interval", "eval_episodes"}
    assert paper("Hopper", num_timesteps=1e3)["max_timesteps"] == 1000
    assert paper("Hopper", normalize_returns=True)["policy_fn"].keywords["alpha_bnn"] == AlphaBNN(tau=10, mc_samples=25)
    with pytest.raises(UsageError, match="must be true or false"):
        paper("Hopper", normalize_returns="False")


def test_a_repeated_run_keeps_its_settings_where_its_task_now_implies_others(tmp_path):
    old, metadata = ALGORITHMS["ppo"].resolve({"env": "tasks:Spot-v0"}), tmp_path / "metadata.json"
    metadata.write_text(json.dumps(stamp("run") | {"algorithm": "ppo", "settings": old.as_json()}))
    repeated, fresh = (
        reaching("baselines_bnn.runs.training.check_run", partial(train, "ppo", **flags)).args[0]
        for flags in ({"config": metadata, "trust": True}, {"env": "tasks:Spot-v0"})
    )
    assert repeated == old and (old.network, old.few_actions) == ("mlp", False)
    assert (fresh.network, fresh.few_actions) == ("cnn", True)


@pytest.mark.parametrize(
    "algorithm, given, notice",
    [
        ("ddpg", {"target_pessimism": 1.0}, "--target_pessimism has no effect without --target_q lower."),
        ("ddpg", {"popart": False}, "--popart has no effect without --normalize_returns."),
        ("ddpg", {"noise_type": "ou_0.1", "param_noise_counter": "env_steps"}, "without --noise_type adaptive-param"),
        ("ppo", {"critic": "plain", "alpha": 1, "energy": "minibatch"}, "--alpha, --energy have no effect without"),
        (
            "ppo",
            {"schedule": "constant", "anneal_clip": False},
            "--anneal_clip has no effect without --schedule linear.",
        ),
        ("trpo", {"eval_interval": 0, "eval_episodes": 9}, "--eval_episodes has no effect without evaluation"),
        ("trpo", {"critic": "plain", "risk": 1}, "--risk has no effect without a critic with several passes"),
        ("trpo", {"env": "CartPole", "initial_logstd": -1}, "--initial_logstd has no effect without continuous"),
        ("trpo", {"allow_other_task": True}, "without --load_path"),
    ],
)
def test_an_idle_flag_gets_a_notice(algorithm, given, notice, capsys):
    reaching(
        "baselines_bnn.runs.training.RunKeeper", partial(train, algorithm, **{"env": TASK, "preset": "paper"} | given)
    )
    [found] = capsys.readouterr().err.splitlines()
    assert notice in found


def test_flags_beat_the_file_and_a_saved_run_needs_trust_for_its_code(tmp_path, capsys):
    file, metadata = tmp_path / "settings.toml", tmp_path / "metadata.json"
    file.write_bytes("keep-prob-V = 0.5\r\nseed = 4\r\n[env_kwargs]\r\na = 1\r\nb = 2\r\n".encode("utf-8-sig"))
    settings = resolve("ppo", {"config": file, "keep_prob_V": 0.7, "env_kwargs": ["b=(3, 'x')"]}, 1)
    assert (settings.keep_prob_V, settings.seed, settings.env_kwargs) == (0.7, 4, {"a": 1, "b": (3, "x")})

    saved = (
        ALGORITHMS["ppo"]
        .resolve({"env": TASK, "preset": "paper", "critic": "plain", "env_kwargs": settings.env_kwargs})
        .as_json()
    )
    metadata.write_text(json.dumps(stamp("run") | {"algorithm": "ppo", "settings": saved, "ranks": 2}))
    for algorithm, cause in [("ppo", "--trust"), ("trpo", "is for ppo")]:
        with pytest.raises(UsageError, match=cause):
            resolve(algorithm, {"config": metadata}, 1)
    other = resolve("ppo", {"config": metadata, "env": TASK, "critic": "alpha"}, 1)
    assert (other.env_kwargs, other.critic_l2_reg) == (settings.env_kwargs, 0.95)
    assert "2 rank" in capsys.readouterr().err


@pytest.mark.parametrize("flags", [{"preset": "tuned"}, {"normalize_returns": True}, {"critic": "l2"}])
def test_a_flag_means_the_same_beside_a_runs_metadata(tmp_path, flags):
    first = {"env": "Hopper-v5", "preset": "paper", "seed": 3}
    content = {"algorithm": "trpo", "settings": resolve("trpo", first).as_json(), "given": first}
    (tmp_path / "metadata.json").write_text(json.dumps(stamp("run") | content))
    assert resolve("trpo", {"config": tmp_path, **flags}) == resolve("trpo", first | flags)


@pytest.mark.parametrize("line", ['env = "theirs:Task-v0"', 'critic = "theirs:build"', 'env_wrapper = ["theirs:W"]'])
def test_a_toml_file_runs_code_only_if_trusted_or_named(tmp_path, line):
    file = tmp_path / "a.toml"
    file.write_text(f'algorithm = "PPO"\n{line}')
    with pytest.raises(UsageError, match=r"theirs.*--trust"):
        resolve("ppo", {"config": file})
    assert resolve("ppo", {"config": file, "trust": True}) == resolve("ppo", {"config": file, **tomllib.loads(line)})
