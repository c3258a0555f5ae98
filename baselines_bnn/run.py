"""python -m baselines_bnn.run: baselines' command line, with the α-BNN flags added."""

import argparse
import inspect
import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import gymnasium

from baselines_bnn import logger
from baselines_bnn.bnn.option import AlphaBNN
from baselines_bnn.cli import flags
from baselines_bnn.cli.failures import run_script
from baselines_bnn.common import models
from baselines_bnn.common.cmd_util import common_arg_parser, make_vec_env, parse_unknown_args
from baselines_bnn.common.vec_env import VecNormalize
from baselines_bnn.console.messages import notice
from baselines_bnn.envs import video
from baselines_bnn.envs.spaces import as_gymnasium_space, is_image
from baselines_bnn.envs.tasks import make_task, resolve_task
from baselines_bnn.envs.types import Env
from baselines_bnn.errors import NotPortedError
from baselines_bnn.fields import Flags, check_arguments, checked, declared, idle_notices, respell
from baselines_bnn.runs.algorithms import ALGORITHMS
from baselines_bnn.storage import literals
from baselines_bnn.storage.user_code import Builder
from baselines_bnn.system import mpi
from baselines_bnn.training.settings import ALPHA_FLAGS, EARLY_ENDINGS, RunSettings

_ALGORITHMS = {cls.module.split(".")[1]: cls for cls in ALGORITHMS.values()}  # by baselines' names
_CRITIC_FLAGS = ["critic", *ALPHA_FLAGS]
_TARGET_FLAGS = ("target_q", "target_pessimism")


def main(args: Sequence[str]) -> Any:
    """Train as the flags say, and return the model."""
    parser, critic_parser = common_arg_parser(), flags.Parser(None, None, add_help=False)
    title = "α-BNN flags (any of them chooses that critic; with none it is plain)"
    flags.add_flags(critic_parser, title, RunSettings, _CRITIC_FLAGS)
    if {"-h", "--help"} & set(args):
        print(parser.format_help(), critic_parser.format_help().partition("\n\n")[2], sep="\n")
        print("Any other --key=value is passed to the algorithm's learn.")
        raise SystemExit
    # In two steps, because baselines' flags may be abbreviated, and --layer_norm must not pass for one of ours.
    parsed, rest = parser.parse_known_args([arg for arg in args if arg != sys.argv[0]])  # callers pass sys.argv whole
    rest = [critic_parser.respell(arg) for arg in rest]
    switches = [arg for arg in rest if arg.lower().endswith(("=true", "=false"))]  # baselines' form of a switch
    critic, rest = critic_parser.parse_known_args([arg for arg in rest if arg not in switches])
    get_learn_function(parsed.alg)
    extra_args = _learn_keywords(parsed, vars(critic) | parse_cmdline_kwargs(rest + switches))
    if parsed.save_video_length != parser.get_default("save_video_length") and not parsed.save_video_interval:
        notice("--save_video_length has no effect without --save_video_interval.")
    if parsed.play or parsed.save_video_interval:
        video.prepare_rendering(window=parsed.play)

    comm = mpi.world()
    if comm.rank == 0:
        logger.configure(parsed.log_path)
    folder = comm.bcast(logger.get_dir() if comm.rank == 0 else None)
    if comm.rank:
        logger.configure(folder, format_strs=None if parsed.log_path else [])
    model, env = train(parsed, extra_args)
    env.close()
    if comm.rank == 0 and parsed.save_path:
        model.save(parsed.save_path)
    if comm.rank == 0 and parsed.play:
        _play_forever(model, parsed.env)
    return model


def train(args: argparse.Namespace, extra_args: Flags) -> tuple[Any, Any]:
    """The trained model, and its environment."""
    env_type, _ = get_env_type(args)
    learn = get_learn_function(args.alg)
    env = build_env(args)
    usual = "cnn" if is_image(as_gymnasium_space(env.observation_space)) else "mlp"
    keywords = {"network": usual, **get_learn_function_defaults(args.alg, env_type), **extra_args}
    if args.network:
        keywords["network"] = args.network
    return learn(env=env, seed=args.seed, total_timesteps=int(args.num_timesteps), **keywords), env


def build_env(args: argparse.Namespace) -> Any:
    check_arguments(RunSettings, {"num_env": args.num_env, "seed": args.seed})
    env_type, env_id = get_env_type(args)
    filming = args.save_video_interval > 0 and mpi.world().rank == 0
    env: Any = make_vec_env(
        env_id, env_type, args.num_env or 1, args.seed, reward_scale=args.reward_scale, gamestate=args.gamestate,
        env_kwargs={"render_mode": "rgb_array"} if filming else None,
    )  # fmt: skip
    if filming:
        folder = Path(logger.get_dir() or ".", "videos")
        env.envs[0] = video.PeriodicRecorder(env.envs[0], folder, args.save_video_interval, args.save_video_length)
    # Rewards only: the agent standardises observations itself, so that the saved model acts on raw ones.
    return VecNormalize(env, ob=False, use_tf=True) if env_type == "mujoco" and args.alg != "ppo1" else env


def get_env_type(args: argparse.Namespace) -> tuple[str, str]:
    """The task's family, such as mujoco or classic_control, and its id as given."""
    if args.env_type:
        return args.env_type, args.env
    entry_point = gymnasium.spec(resolve_task(args.env)[0].rpartition(":")[2]).entry_point
    parts = (entry_point if isinstance(entry_point, str) else entry_point.__module__).partition(":")[0].split(".")
    return parts[2] if parts[:2] == ["gymnasium", "envs"] else parts[-1], args.env


def get_learn_function(alg: str) -> Builder:
    if alg not in _ALGORITHMS:
        raise NotPortedError(f"The algorithm {alg!r} is not ported: use --alg trpo_mpi, ddpg or ppo1.")
    return _learn_ppo if alg == "ppo1" else partial(_learn, alg)


def get_learn_function_defaults(alg: str, env_type: str) -> Flags:
    get_learn_function(alg)
    has_defaults = env_type == "mujoco" or alg == "ppo1"  # ppo1's learn has none of its own
    return import_module(f"baselines_bnn.{alg}.defaults").mujoco() if has_defaults else {}


def parse_cmdline_kwargs(args: Sequence[str]) -> Flags:
    """--key=value as keywords. A value is a Python literal, or else stays text; nothing is evaluated."""
    return {key.replace("-", "_"): literals.parse(value) for key, value in parse_unknown_args(args).items()}


def _learn_keywords(args: argparse.Namespace, given: Flags) -> Flags:
    """The run scripts' flags mean here what they mean there. What is not given keeps baselines' default."""
    cls = _ALGORITHMS[args.alg]
    spellings = {alias for name, one in declared(cls).items() for alias in (name, *one.metadata["aliases"])}
    # These take more forms here, or none.
    spellings -= {"network", "activation", "num_hidden", "env_kwargs", "env_wrapper", *EARLY_ENDINGS}
    ours = respell([(name, value) for name, value in given.items() if name in spellings and value is not None], cls)
    others = {name: value for name, value in given.items() if name not in spellings or value is None}
    chosen = ours.keys() & {*_CRITIC_FLAGS, *_TARGET_FLAGS}
    penalized = "l2" if "critic_l2_reg" in ours else "plain"
    settings = cls.resolve(
        {
            "env": args.env,
            "preset": "paper",
            "critic": "alpha" if chosen else penalized,
            "relative_tau": AlphaBNN.relative_tau,
        }
        | ours
    )
    # learn has the notices for the rest, since it knows its own defaults.
    notice(*idle_notices(settings.switched_off(), ours.keys() & {*chosen, "critic_l2_reg", "popart"}))
    resolved = settings.learn_keywords()
    keywords = {name: value for name, value in checked(cls, ours).items() if name not in chosen}
    if chosen:
        option = settings.option()
        keywords |= {"alpha_bnn" if settings.critic == "alpha" or option is None else "critic": option}
        keywords |= {name: resolved[name] for name in ("critic_l2_reg", *_TARGET_FLAGS) if name in resolved}
    if args.alg == "ddpg" and settings.normalize_returns and chosen:  # baselines' own default is off
        keywords.setdefault("popart", resolved["popart"])
    return keywords | others


def _learn(alg: str, **keywords: Any) -> Any:
    return import_module(f"baselines_bnn.{alg}.{alg}").learn(**keywords)


def _learn_ppo(*, env: Env, total_timesteps: int, network: models.NetworkName, **keywords: Any) -> Any:
    """ppo1 behind the interface of the other two: what its `learn` does not take is for the policy."""
    from baselines_bnn.ppo1 import mlp_policy, pposgd_simple

    def take(function: Builder) -> Flags:
        return {name: keywords.pop(name) for name in inspect.signature(function).parameters if name in keywords}

    for_learn, for_policy = take(pposgd_simple.learn), take(mlp_policy.MlpPolicy)
    sizes = {"hid_size": "num_hidden", "num_hid_layers": "num_layers", "activation": "activation"}
    keywords |= {ours: for_policy.pop(name) for name, ours in sizes.items() if name in for_policy}
    policy_fn: Any = partial(mlp_policy.MlpPolicy, network=models.choose_network(network, **keywords), **for_policy)
    if total_timesteps or not for_learn.get("load_path"):
        return pposgd_simple.learn(env, policy_fn, **{"max_timesteps": total_timesteps, **for_learn})
    policy = policy_fn("pi", env.observation_space, env.action_space)
    policy.load(for_learn["load_path"])
    return policy


def _play_forever(model: Any, env_id: str) -> None:
    with make_task(env_id, render_mode="human") as env:
        while True:
            (ob, _), total, ended = env.reset(), 0.0, False
            while not ended:
                ob, reward, terminated, truncated, _ = env.step(model.predict(ob, deterministic=False))
                total, ended = total + float(reward), terminated or truncated
            print(f"episode_rew={total}", flush=True)


if __name__ == "__main__":
    run_script(lambda: main(sys.argv[1:]))
