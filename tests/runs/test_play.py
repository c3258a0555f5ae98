import ctypes.util
import re
import sys

import imageio.v2 as imageio
import numpy as np
import pytest
import tasks
from support import DATA, progress, script, succeed, train

from baselines_bnn import load
from baselines_bnn.cli.main import main
from baselines_bnn.storage.archives import load_tree

RUN = str(DATA / "format1" / "ppo")


@pytest.fixture(scope="module")
def hopper(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hopper")
    assert train("ppo", folder, 320, env="Hopper", critic="plain", eval_interval=1, eval_episodes=1) == 0
    return folder


def test_the_mean_and_its_error(capsys, tmp_path):
    agent, env, returns = load(RUN), tasks.make("Target"), []
    for seed in (5, 6, 7):
        ob, total = env.reset(seed=seed)[0], 0
        for _ in range(10):
            ob, reward, *_ = env.step(agent.predict(ob))
            total += reward
        returns.append(total)
    arguments = [RUN, "--trust", "--episodes=3", "--seed=5"]
    assert main("play", [*arguments, f"--plot={tmp_path}/value.png"]) == 0
    line = f"Mean return {np.mean(returns):.1f} ± {np.std(returns, ddof=1) / 3**0.5:.1f}"
    assert line in capsys.readouterr().out
    assert imageio.imread(tmp_path / "value.png").std() > 0
    assert main("play", [*arguments, "--no-deterministic"]) == 0
    assert line not in capsys.readouterr().out


@pytest.mark.training
def test_the_best_model_is_that_of_the_best_evaluation(hopper):
    rows = progress(hopper)
    best = rows.loc[rows["eval/return"].idxmax()]
    notes = load_tree(hopper / "best.npz", "model")["notes"]
    assert notes == {"eval_return": best["eval/return"], "timesteps": best.TimestepsSoFar}
    assert main("play", [str(hopper), "--best", "--episodes=1"]) == 0


@pytest.mark.training
@pytest.mark.skipif(not ctypes.util.find_library("OSMesa"), reason="needs the system package libosmesa6")
@pytest.mark.parametrize("name, frames", [("hop.gif", 2), ("hop.mp4", 10)])
def test_recording_without_a_display(name, frames, hopper, tmp_path):
    succeed([*script("play"), hopper, "--video", tmp_path / name, "--max_steps=10"], DISPLAY="", WAYLAND_DISPLAY="")
    film = list(imageio.get_reader(tmp_path / name).iter_data())
    assert len(film) == frames and film[0].std() > 10


@pytest.mark.training
@pytest.mark.skipif(not ctypes.util.find_library("OSMesa"), reason="needs the system package libosmesa6")
def test_the_camera_follows_a_body_that_has_run_far():
    program = """
from baselines_bnn.envs.tasks import make_task
for name in ("Hopper", "HalfCheetah", "Walker2d"):
    with make_task(name, render_mode="rgb_array", width=120, height=120) as env:
        env.reset(seed=0)
        task = env.unwrapped
        for metres in (0, 15):
            task.data.qpos[0] = metres
            task.set_state(task.data.qpos, task.data.qvel)
            frame = env.render().astype(int)
            print((frame[..., 0] > frame[..., 2] + 20).sum())  # only the body is reddish
"""
    printed = succeed([sys.executable, "-c", program], MUJOCO_GL="osmesa").stdout
    near, far = np.array(printed.split(), int).reshape(3, 2).T
    assert near.min() > 100
    np.testing.assert_allclose(far, near, rtol=0.2)


def test_a_saved_environment_runs_only_when_trusted(tmp_path, capsys):
    load(RUN).save(tmp_path / "model.npz", env_fn=lambda: tasks.OldGym())
    assert [main("play", [str(tmp_path), *more]) for more in ([], ["--trust"])] == [2, 0]
    output = capsys.readouterr()
    assert "pass --trust" in output.err and len(re.findall("Episode .* in 10 steps", output.out)) == 10


@pytest.mark.training
@pytest.mark.parametrize(
    "arguments, cause",
    [
        (["--env=Walker2d"], "was trained on Hopper-v5"),
        (["--env=Walker2d", "--allow_other_task"], "is for another task"),
        (["--render"], "no display"),
        (["--video=a.avi"], ".gif or .mp4"),
    ],
)
def test_a_mistake_is_named(arguments, cause, hopper, capsys, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL"):
        monkeypatch.setenv(name, "")
    assert main("play", [str(hopper), *arguments]) != 0
    assert cause in capsys.readouterr().err
