"""One training run, for the commands and for Python alike."""

import math
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from baselines_bnn.bnn.kinds import kind_of_critic
from baselines_bnn.bnn.option import CriticChoice
from baselines_bnn.console.messages import notice
from baselines_bnn.ddpg.hindsight import has_goals
from baselines_bnn.envs.copies import spaces_of
from baselines_bnn.envs.names import OBJECT, task_label, task_name
from baselines_bnn.envs.spaces import ObservationCodec, as_gymnasium_space, is_image, leaves
from baselines_bnn.envs.types import EnvSource, Space
from baselines_bnn.errors import UsageError
from baselines_bnn.fields import Flags, Switch, idle_notices
from baselines_bnn.runs.config import read_request
from baselines_bnn.runs.environments import Sources, make_environments
from baselines_bnn.runs.implied import implied_flags
from baselines_bnn.runs.keeper import RunKeeper
from baselines_bnn.runs.options import RunOptions
from baselines_bnn.storage.archives import is_archive, load_tree, model_path
from baselines_bnn.storage.user_code import Builder, is_importable, reference_to
from baselines_bnn.system import mpi, runtime
from baselines_bnn.system.capacity import require_memory
from baselines_bnn.system.global_random import GlobalStreams
from baselines_bnn.system.mpi import Comm
from baselines_bnn.training.settings import RunSettings

if TYPE_CHECKING:
    from baselines_bnn.agents.agent import Agent
    from baselines_bnn.training.loop import Callbacks

PROCESS_BYTES = 0.8e9  # a rank with TensorFlow loaded and its loops compiled


def train(
    algorithm: str,
    env: EnvSource | None = None,
    *,
    callback: "Callbacks" = None,
    eval_env: EnvSource | None = None,
    env_name: str | None = None,
    comm: Comm | None = None,
    **flags: Any,
) -> "Agent":
    """Train "ppo", "trpo" or "ddpg" as its run script does, whose flags are the keywords, and return the agent.

    `env` is a task's name, a function that makes an environment, or a finished one. `critic` may be a builder, and
    `env_wrapper` may hold classes and functions. `callback` gets `learn`'s locals and globals before each iteration and
    after the last, and may be a list. `load_path` may be an agent.
    `env_name` is what reports call a task that is not given by name. Every rank makes the same call.
    """
    comm = mpi.or_world(comm)
    sources, builder = _name_objects(flags, env, env_name, eval_env)
    start = flags["load_path"].snapshot() if hasattr(flags.get("load_path"), "snapshot") else None
    if start:
        flags["load_path"] = f"an agent{OBJECT} #{start.fingerprint[:8]})"
    request = read_request(algorithm, flags, comm)
    options, known = request.options, request.flags
    if not (known.get("env") or sources.env is not None):
        raise UsageError("Name a task with --env, such as --env Walker2d.")

    with ExitStack() as cleanup:  # nothing in the folder changes until every check has passed
        cleanup.enter_context(GlobalStreams().preserved())
        if ":" in known.get("critic", "") and not builder:
            _start_tensorflow(options, needs_keras=True)
            CriticChoice(known["critic"]).find_builder()
        found, task, made, eval_env = make_environments(known, sources, comm, cleanup)
        if known.get("load_path") and not (start or request.record or is_archive(known["load_path"])):
            _start_tensorflow(options, needs_keras=False)  # which alone can read its old checkpoints
        saved = start and start.saved_form()
        implied = {} if request.record else implied_flags(request.cls, request.given, spaces_of(made), saved)
        settings = request.settings(found, implied, comm.size)
        require_memory(check_run(settings, spaces_of(made)))
        continuous = Switch("continuous actions", lambda s: False)
        idle = dict.fromkeys(settings.idle_on(spaces_of(made)[1]), continuous) | settings.switched_off()
        if not has_goals(made):
            idle["her"] = Switch("a task with achieved_goal, desired_goal and compute_reward", lambda s: False)
        notice(*idle_notices(idle, request.named))
        if any(keys and is_image(leaf) for keys, leaf in leaves(as_gymnasium_space(spaces_of(made)[0]))):
            notice("An image inside a Dict or Tuple is read pixel by pixel; alone, it gets a convolutional network.")

        keeper = RunKeeper(request, settings, task, comm, cleanup)
        load_path = None if keeper.manifest else start or settings.load_path
        if isinstance(load_path, str):
            check_load_path(load_path, task.id or settings.env, options)
        elif load_path and not options.allow_other_task:
            check_task("The given agent", load_path.env_id, task.id or settings.env)
        keeper.say(_describe(settings, comm.size))
        _start_tensorflow(options, needs_keras=any(":" in name for name in (settings.env, *task.wrappers)))
        comm.Barrier()

        callbacks = [keeper, *map(keeper.guarding, [callback] if callable(callback) else callback or ())]
        keywords = {"env": made, "eval_env": eval_env, "load_path": load_path, "callback": callbacks, "comm": comm}
        with runtime.collector_paused():
            learn = import_module(settings.module).learn
        with runtime.using(options.device):
            learner = learn(**settings.learn_keywords(builder) | keywords)
        keeper.finish()
    return learner.snapshot()


def _name_objects(
    flags: Flags, env: EnvSource | None, env_name: str | None, eval_env: EnvSource | None
) -> tuple[Sources, Builder | None]:
    """Put names in the place of the Python objects among `flags`. Gives those that cannot be found by their names."""
    builder, wrappers = flags.get("critic"), flags.get("env_wrapper") or []
    wrappers = list(wrappers) if isinstance(wrappers, list | tuple) else [wrappers]
    if callable(builder):
        flags["critic"] = reference_to(builder)
    if any(map(callable, wrappers)):
        flags["env_wrapper"] = [reference_to(one) if callable(one) else one for one in wrappers]
    if isinstance(env, str):
        flags["env"], env = env, None
    if env_name and env is None:
        notice("env_name has no effect on a task that is given by name.")
    nameless = wrappers if any(callable(one) and not is_importable(one) for one in wrappers) else ()
    return Sources(env, env_name, nameless, eval_env), builder if callable(builder) and not is_importable(
        builder
    ) else None


def _start_tensorflow(options: RunOptions, needs_keras: bool) -> None:
    if runtime.in_command():
        runtime.start_tensorflow(options.device, needs_keras)


def check_run(settings: RunSettings, spaces: tuple[Space, Space]) -> dict[str, float]:
    """Refuse what cannot run on this task. Gives the bytes that each rank needs, by cause."""
    settings.check_task(*spaces)
    return {"TensorFlow itself": PROCESS_BYTES, **settings.memory_needs(*(ObservationCodec(s).size for s in spaces))}


def check_task(path: Path | str, saved_id: str | None, env_id: str) -> None:
    """Spaces alone do not tell tasks apart: HalfCheetah's are Walker2d's."""
    if saved_id and task_name(saved_id) != task_name(env_id):
        raise UsageError(f"{path} was trained on {saved_id}, not {env_id}; pass --allow_other_task if you mean that.")


def check_load_path(load_path: str, env_id: str, options: RunOptions) -> None:
    path = model_path(load_path)
    saved_id = load_tree(path, "model").get("env_id") if is_archive(load_path) else None
    if not options.allow_other_task:
        check_task(path, saved_id, env_id)
    if options.log_dir and path.resolve().parent == Path(options.log_dir).expanduser().resolve():
        raise UsageError("--load_path is inside --log_dir, where the new run would replace it: choose another folder.")


def _describe(settings: RunSettings, ranks: int) -> str:
    s, batch = settings, settings.steps_per_iteration * ranks
    figures = {
        "α": s.alpha,
        "τ": s.dropout_tau_V or (s.relative_tau and f"{s.relative_tau:g}/error"),
        "keep_prob": s.keep_prob_V,
        "K": s.mc_samples,
        "energy": s.energy,
    }
    details = ", ".join(f"{n} {v}" for n, v in (figures | {"L2": s.critic_l2_reg or None}).items() if v is not None)
    return (
        f"{s.algorithm.upper()} on {task_label(s.env, s.env_kwargs, s.env_wrapper)}, {s.preset} preset, "
        f"{kind_of_critic(s.critic).label} "
        f"critic{f' ({details})' if details else ''}, seed {s.seed}: {s.num_timesteps:,} steps on {ranks} "
        f"rank{'s' * (ranks > 1)}{f' of {s.num_env} copies' * (s.num_env > 1)}, "
        f"in {math.ceil(s.num_timesteps / batch):,} {s.iteration_name}s of {batch:,}"
    )
