"""Using a saved agent: evaluation, calibration, a window, a recording, a plot of its value, and export."""

import itertools
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from baselines_bnn.common.models import ACTIVATION_NAMES
from baselines_bnn.console import messages
from baselines_bnn.console.progress import return_format
from baselines_bnn.envs.names import SUCCESS
from baselines_bnn.errors import UsageError
from baselines_bnn.fields import COUNT, SEED, Checked, Flags, Switch, idle_notices, setting, switched_off
from baselines_bnn.storage.archives import (
    BUILT_IN_AGENTS,
    State,
    blame_file,
    is_archive,
    load_tree,
    model_path,
    save_tree,
)
from baselines_bnn.storage.user_code import require_trust
from baselines_bnn.system.runtime import start_tensorflow

if TYPE_CHECKING:
    from baselines_bnn.agents.agent import Agent
    from baselines_bnn.agents.episodes import Episode
    from baselines_bnn.envs.description import Task
    from baselines_bnn.envs.types import Env

_CALIBRATING = Switch("--calibrate", lambda s: s.calibrate)
_OTHER = Switch("--env or --calibrate", lambda s: s.env or s.calibrate)
_PLAYING = Switch("episodes, of which --export plays none", lambda s: not s.export)


@dataclass(frozen=True, kw_only=True)
class PlayOptions(Checked):
    episodes: int | None = setting(
        None, "how many to play (default: 10; 1 with --video or --plot; 200 for --calibrate)", COUNT, _PLAYING
    )
    seed: int = setting(0, "episode i is reset with seed + i", SEED, _PLAYING)
    deterministic: bool = setting(
        True, "take the likeliest action; off, PPO and TRPO sample as in training", None, _PLAYING
    )
    best: bool = setting(False, "use the folder's best.npz, not its last model")
    env: str | None = setting(None, "the task (default: the one that the agent was trained on)", None, _PLAYING)
    env_kwargs: Flags | None = setting(None, "change these arguments of the task", None, _PLAYING)
    env_wrapper: list[str] | None = setting(
        None, "these wrappers, or with no name none, in the place of the saved ones", None, _PLAYING, empty=()
    )
    allow_other_task: bool = setting(
        False, "accept an --env that the agent was not trained on, or replace another task's calibration", None, _OTHER
    )
    max_steps: int | None = setting(None, "cut episodes here (default: at the task's time limit)", COUNT, _PLAYING)
    render: bool = setting(False, "show the episodes in a window", None, _PLAYING)
    video: str | None = setting(None, "record them to this .gif or .mp4; needs no display", None, _PLAYING)
    plot: str | None = setting(
        None,
        "draw the first episode to this .png, .pdf or .svg: value, and if calibrated, interval and alarm",
        None,
        _PLAYING,
    )
    calibrate: bool = setting(
        False, "fit return_interval and watch to the episodes, and save them in the model's file", None, _PLAYING
    )
    data: list[str] | None = setting(
        None, "calibrate on the episodes in these .npz or .json files, and play none", None, _CALIBRATING
    )
    export: str | None = setting(None, "write this .onnx file, or a SavedModel to this folder, and play nothing")
    activation: str | None = setting(
        None, "of a TensorFlow 1 checkpoint's networks (default: baselines')", ACTIVATION_NAMES
    )
    trust: bool = setting(False, "run the code that the file holds or names: its author's task, network or critic")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.render and self.video:
            raise UsageError("--render and --video exclude each other.")
        if self.plot and Path(self.plot).suffix.lower() not in (".png", ".pdf", ".svg"):
            raise UsageError(f"A plot must end in .png, .pdf or .svg, unlike {self.plot}.")


def play(run: str, options: PlayOptions) -> None:
    from baselines_bnn.agents.logged import LOGGED
    from baselines_bnn.envs import video
    from baselines_bnn.envs.protocols import EitherWrapper

    path = Path(run).expanduser() / "best.npz" if options.best else model_path(run)
    if not (options.best or is_archive(run)):
        path = _convert(run, options)
    saved = load_tree(path, "model")
    changed = [name for name, value in vars(options).items() if value != getattr(PlayOptions, name)]
    messages.notice(*idle_notices(switched_off(PlayOptions, options), changed))
    if saved.get("kind") == "DDPG" and not options.deterministic:
        messages.notice("--no-deterministic has no effect without a stochastic policy, which DDPG's is not.")
    if options.export:
        start_tensorflow()
        _load(path, saved, options).export(options.export)
        print(f"Exported {path} to {options.export}")
        return
    if options.calibrate and options.data:
        return _calibrate(_load(path, saved, options), path, saved, LOGGED, None, options)
    if options.render or options.video:
        video.prepare_rendering(window=options.render)
    with ExitStack() as cleanup:
        task = _choose_task(path, saved, options)
        env = task.make("human" if options.render else "rgb_array" if options.video else None)
        env = env if hasattr(env, "num_envs") else EitherWrapper(env)
        cleanup.callback(env.close)
        on_step = None
        if options.video:
            film = video.Film(Path(options.video), env)
            cleanup.callback(film.close)
            on_step = film.capture
            env.reset()
            video.render(env)  # first, because OSMesa's LLVM crashes if it is loaded after TensorFlow's
        agent = _load(path, saved, options)
        if task.kwargs or task.wrappers:
            messages.write(f"Playing {task.label}", sys.stdout)
        if options.plot and not options.calibrate and agent.calibrated_on not in (None, task.label):
            messages.notice(f"The interval and the alarm were calibrated on {agent.calibrated_on}.")
        if options.calibrate:
            _calibrate(agent, path, saved, task.label, env, options)
            if not (options.plot or options.video):
                return
            options = replace(options, episodes=1)
        first = _evaluate(agent, path, env, options, on_step)
    if options.video:
        print(f"Recorded {options.video}")
    if options.plot:
        _plot(agent, first, Path(options.plot))


def _convert(checkpoint: str, options: PlayOptions) -> Path:
    """Write a checkpoint of TensorFlow 1 as a model, once, into the current folder."""
    from baselines_bnn.envs.description import Task
    from baselines_bnn.envs.tasks import resolve_task
    from baselines_bnn.envs.video import load_osmesa
    from baselines_bnn.runs.loading import from_tensorflow1

    if not options.env:
        raise UsageError(f"{checkpoint} is of TensorFlow 1, and does not name its task: give --env.")
    task = Task(resolve_task(options.env)[0], options.env_kwargs or {}, tuple(options.env_wrapper or ()))
    if options.video:  # see `play`
        load_osmesa()
    start_tensorflow()
    with task.make() as env:
        agent = from_tensorflow1(checkpoint, env, options.activation, options.trust)
    agent.task, path = task, Path(f"{Path(checkpoint).resolve().name}.converted.npz")
    if not path.exists():
        agent.save(path)
        print(f"Converted {checkpoint} to {path}")
    elif (earlier := _load(path, load_tree(path, "model"), options)).fingerprint != agent.fingerprint or earlier.saved[
        "architecture"
    ] != agent.saved["architecture"]:
        raise UsageError(f"{path} holds another agent, and would be replaced by {checkpoint}: move it first.")
    return path


def _calibrate(agent: "Agent", path: Path, saved: State, label: str, env: "Env | None", options: PlayOptions) -> None:
    from baselines_bnn.agents.logged import read_episodes

    path = path.resolve()  # a link stays a link
    if path.parent == BUILT_IN_AGENTS.resolve():
        raise UsageError(f"A built-in agent is calibrated already. To calibrate it anew, work on a copy of {path}.")
    if not os.access(path.parent, os.W_OK):
        raise UsageError(f"The calibration could not be saved, since {path.parent} is not writable.")
    if agent.calibrated_on not in (None, label) and not options.allow_other_task:
        raise UsageError(
            f"{path} is calibrated for {agent.calibrated_on}. To replace that calibration by one for {label}, "
            "pass --allow_other_task, preferably with a copy of the file."
        )
    data = [episode for file in options.data or () for episode in read_episodes(Path(file))] if env is None else None
    count, written, agent.calibration = len(data) if data else options.episodes or 200, path.stat().st_mtime_ns, None
    agent.calibrate(
        env, count, seed=options.seed, deterministic=options.deterministic, max_steps=options.max_steps, data=data
    )
    agent.calibration = agent.calibrated()._replace(task=label)
    if path.stat().st_mtime_ns != written:
        raise UsageError(f"{path} was replaced meanwhile, as by a run that is still training, so it is left as it is.")
    extras = saved.get("extras", {}) | {"gamma": agent.trained_gamma, "calibration": agent.calibration._asdict()}
    save_tree(path, "model", saved | {"extras": extras})
    print(f"Calibrated on {count:,} episodes of {label}, and saved in {path}")


def _plot(agent: "Agent", episode: "Episode", path: Path) -> None:
    from baselines_bnn.runs.drawing import plot_calibrated, plot_episode

    posterior = agent.flat_posterior(episode.obs)
    try:
        trace = agent.calibrated().trace(agent, episode, level=0.9, false_alarms=0.05)
    except UsageError as error:
        messages.notice(f"The plot has no interval and no alarm. {error}")
        plot_episode(
            path,
            posterior,
            agent.familiarity(episode.obs) / agent.familiarity.limit(0.99) if len(agent.known_states) else None,
        )
    else:
        plot_calibrated(path, posterior, trace)
    print(f"Drew {path}")


def _load(path: Path, saved: State, options: PlayOptions) -> "Agent":
    from baselines_bnn.agents.model import needs_user_code
    from baselines_bnn.runs.loading import load

    with blame_file(path):
        if options.calibrate or needs_user_code(saved):
            start_tensorflow(needs_keras=needs_user_code(saved))
    return load(path, trust=options.trust)


def _choose_task(path: Path, saved: State, options: PlayOptions) -> "Task":
    """The one that the agent was trained on, with the changes that the user has asked for."""
    from baselines_bnn.envs.description import Task
    from baselines_bnn.runs.training import check_task

    with blame_file(path):
        task = Task.rebuild(saved)
    if options.env and not options.allow_other_task:
        check_task(path, task.id, options.env)
    task = task.named(options.env) if options.env else task
    own_wrappers = options.env_wrapper is not None
    if code := (replace(task, wrappers=()) if own_wrappers else task).foreign_code(named=bool(options.env)):
        require_trust(options.trust, path, ", ".join(code), "name that code with --env and --env_wrapper")
    wrappers = tuple(options.env_wrapper or ()) if own_wrappers else task.wrappers
    return replace(task, kwargs=task.kwargs | (options.env_kwargs or {}), wrappers=wrappers)


def _evaluate(
    agent: "Agent", path: Path, env: "Env", options: PlayOptions, on_step: Callable[[], None] | None
) -> "Episode":
    """Print each episode and their mean. Gives the first."""
    from baselines_bnn.agents.episodes import play_episode
    from baselines_bnn.agents.evaluation import Evaluation
    from baselines_bnn.envs.runner import Runner

    runner, rng = Runner(env), None if options.deterministic else np.random.default_rng(options.seed)
    agent.check_spaces(path, runner.observation_space, runner.action_space)

    def played(index: int) -> "Episode":
        episode = play_episode(agent, runner, options.seed + index, rng, options.max_steps, on_step)
        total, length = episode.total, len(episode.rewards)
        print(f"Episode {index + 1}: return {total:{return_format(total)}} in {length:,} steps", flush=True)
        return episode

    first, count = played(0), options.episodes or (1 if options.video or options.plot else 10)
    result = Evaluation.of(itertools.chain([first], map(played, range(1, count))), options.max_steps)
    if count > 1:
        mean, error = (format(value, return_format(result.mean)) for value in (result.mean, result.error))
        print(f"Mean return {mean} ± {error} (standard error over {count} episodes)")
    if (success := result.info.get(SUCCESS)) is not None:
        print(f"Success in {np.nansum(success):g} of {count} episodes")
    return first
