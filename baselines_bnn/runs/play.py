"""Using a saved agent: evaluation, a window, a recording, a plot of its value, and export."""

from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

from baselines_bnn.base.errors import UsageError
from baselines_bnn.base.ranges import check_ranges
from baselines_bnn.base.runtime import start_tensorflow
from baselines_bnn.base.storage import load_tree, model_path
from baselines_bnn.runs.run import check_task
from baselines_bnn.training.settings import setting


@dataclass(frozen=True, kw_only=True)
class PlayOptions:
    episodes: int | None = setting(None, "how many to play (default: 10, or 1 with --video or --plot)")
    seed: int = setting(0, "episode i is reset with seed + i")
    deterministic: bool = setting(True, "take the likeliest action; off, PPO and TRPO sample as in training")
    best: bool = setting(False, "use the folder's best.npz, not its last model")
    env: str | None = setting(None, "the task (default: the one that the agent was trained on)")
    allow_other_task: bool = setting(False, "accept an --env that the agent was not trained on")
    max_steps: int | None = setting(None, "cut episodes here (default: the task's limit, or else 10,000)")
    render: bool = setting(False, "show the episodes in a window")
    video: str | None = setting(None, "record them to this .gif or .mp4; needs no display")
    plot: str | None = setting(None, "draw value ± spread along the first episode to this .png, .pdf or .svg")
    export: str | None = setting(None, "write a SavedModel to this folder, and play nothing")
    trust: bool = setting(False, "run the code saved in the file: its author's network or environment")

    def __post_init__(self) -> None:
        check_ranges(vars(self))
        if self.render and self.video:
            raise UsageError("--render and --video exclude each other.")
        if self.plot and Path(self.plot).suffix.lower() not in (".png", ".pdf", ".svg"):
            raise UsageError(f"A plot must end in .png, .pdf or .svg, unlike {self.plot}.")


def play(run: str, options: PlayOptions) -> None:
    from baselines_bnn.envs import video

    path = Path(run).expanduser() / "best.npz" if options.best else model_path(run)
    saved = load_tree(path, "model")
    if options.export:
        _load(path, options).export(options.export)
        print(f"Exported {path} to {options.export}")
        return
    if options.render or options.video:
        video.prepare_rendering(window=options.render)
    with ExitStack() as cleanup:
        env = _make_env(path, saved, options)
        cleanup.callback(env.close)
        on_step = None
        if options.video:
            film = video.Film(Path(options.video), env)
            cleanup.callback(film.close)
            on_step = film.capture
            env.reset()
            video.render(env)  # first, because OSMesa's LLVM crashes if it is loaded after TensorFlow's
        agent = _load(path, options)
        agent.check_spaces(path, env.observation_space, env.action_space)
        first = _evaluate(agent, env, options, on_step)
    if options.video:
        print(f"Recorded {options.video}")
    if options.plot:
        from baselines_bnn.runs.drawing import plot_episode

        limit = agent.spread_limit() if saved["alpha_bnn"] else None
        plot_episode(Path(options.plot), agent.flat_posterior(first.obs), limit)
        print(f"Drew {options.plot}")


def _load(path: Path, options: PlayOptions) -> Any:
    start_tensorflow()
    from baselines_bnn.runs.loading import load

    return load(path, trust=options.trust)


def _make_env(path: Path, saved: dict[str, Any], options: PlayOptions) -> Any:
    from baselines_bnn.envs.protocols import EitherWrapper
    from baselines_bnn.envs.tasks import make_task

    saved_id = saved["env_id"]
    if options.env is None and saved["env_fn"] is not None:
        if not options.trust:
            raise UsageError(f"{path} makes its environment with saved code: pass --trust to run it, or name --env.")
        return EitherWrapper(cloudpickle.loads(saved["env_fn"].tobytes())())
    if options.env is None and saved_id is None:
        raise UsageError(f"{path} does not name a registered task: pass --env.")
    if options.env is None and ":" in saved_id and not options.trust:
        raise UsageError(f"{path} asks to import a module for its task: confirm with --env {saved_id}, or --trust.")
    if options.env and not options.allow_other_task:
        check_task(path, saved_id, options.env)
    make = partial(make_task, options.env or saved_id)
    return make(render_mode="human" if options.render else "rgb_array") if options.render or options.video else make()


def _evaluate(agent: Any, env: Any, options: PlayOptions, on_step: Any) -> Any:
    """Print each episode and their mean. Gives the first."""
    from baselines_bnn.envs.runners import EnvRunner
    from baselines_bnn.training.evaluation import play_episode

    runner, rng = EnvRunner(env), None if options.deterministic else np.random.default_rng(options.seed)
    first, returns = None, []
    for index in range(options.episodes or (1 if options.video or options.plot else 10)):
        episode = play_episode(agent, runner, options.seed + index, rng, options.max_steps, on_step)
        first = first or episode
        returns.append(episode.total)
        print(f"Episode {index + 1}: return {episode.total:,.1f} in {len(episode.rewards):,} steps", flush=True)
    if len(returns) > 1:
        error = np.std(returns, ddof=1) / np.sqrt(len(returns))
        print(f"Mean return {np.mean(returns):,.1f} ± {error:,.1f} (standard error over {len(returns)} episodes)")
    return first
