"""The modules of `baselines`: this package's, with what only an unedited script needs."""

import inspect
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import cache, partial, wraps
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from baselines_bnn.bench import Monitor
from baselines_bnn.errors import NotPortedError
from baselines_bnn.fields import Flags
from baselines_bnn.legacy.stand_ins import StandIn, missing_module
from baselines_bnn.not_ported import GRAPH_ADVICE
from baselines_bnn.storage.user_code import Builder


def real_name(name: str, fork: bool) -> str:
    """The fork has only what differs. Raises ImportError for a module that is not ported."""
    rest = name.removeprefix("baselines").replace(".pposgd.", ".ppo1.")
    rest = ".ppo1" if rest == ".pposgd" else rest  # its name until August 2017
    with suppress(ModuleNotFoundError):
        if fork and find_spec(f"baselines_bnn.fork2017{rest}"):
            return f"baselines_bnn.fork2017{rest}"
    if not find_spec(f"baselines_bnn{rest}"):
        raise ImportError(f"{name} is not ported, or was no part of baselines: a file of your own must lie outside it.")
    return f"baselines_bnn{rest}"


def module(name: str, fork: bool, alpha: bool) -> StandIn:
    try:
        found = real_name(name, fork)
    except ImportError as error:
        return missing_module(name, str(error))
    if alpha and {"ppo1", "trpo_mpi", "ddpg", "run", "policies"} & set(found.split(".")):
        switch_to_alpha(fork)
    real = import_module(found)
    own = _additions(found.removeprefix("baselines_bnn").removeprefix(".fork2017"), real)
    if hasattr(real, "__path__"):  # a package's modules must come through here too
        return StandIn(name, own, _WithoutModules(real), partial(_submodule, name))
    return StandIn(name, own, real)


class _WithoutModules:
    def __init__(self, package: Any) -> None:
        vars(self).update({name: value for name, value in vars(package).items() if not inspect.ismodule(value)})
        self._package = package

    def __getattr__(self, name: str) -> Any:
        if inspect.ismodule(value := getattr(self._package, name)):
            raise AttributeError(name)
        return value


def _submodule(package: str, name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    return import_module(f"{package}.{name}")


def _additions(name: str, real: Any) -> Flags:
    if name == ".common.tf_util":
        from baselines_bnn.legacy.old_tensorflow import tf_util_names

        return tf_util_names()
    if name == ".common.cmd_util":
        from baselines_bnn.legacy.gym_registry import make

        real.make_task = make
        return {"mujoco_arg_parser": partial(_seeded_parser, real.common_arg_parser)}
    if name == ".logger":  # of mid-2017, where scripts called its __enter__ and never left
        return {"session": lambda dir=None, format_strs=None: nullcontext(real.configure(dir, format_strs))}
    if name == ".common.misc_util":
        return {"SimpleMonitor": partial(Monitor, filename=None, allow_early_resets=True)}
    if name == ".ddpg.ddpg":
        return {"DDPG": _ddpg_until_2018(real.DDPG)}
    if name == ".ppo1.mlp_policy":
        return {"MlpPolicy": _reusable(real.MlpPolicy)}
    return {}


def _seeded_parser(make: Callable[[], Any]) -> Any:
    """Until mid-2018 the default seed was 0, and scripts add to it."""
    parser = make()
    parser.set_defaults(seed=0)
    return parser


def _ddpg_until_2018(current: Any) -> type:
    class DDPG(current):
        def __init__(self, actor: Any, critic: Any, *args: object, **keywords: object) -> None:
            actor.as_until_2018()
            critic.as_until_2018()
            super().__init__(actor, critic, *args, **keywords)

        def pi(self, obs: Any, apply_noise: bool = True, compute_Q: bool = True) -> tuple[Any, Any]:
            action, q, _, _ = self.step(obs, apply_noise, compute_Q)
            return action.ravel(), q

    return DDPG


def _reusable(current: Any) -> type:
    from baselines_bnn.legacy import sessions
    from baselines_bnn.legacy.variables import variables_of

    class MlpPolicy(current):
        def __new__(cls, name: str = "", *args: object, **keywords: object) -> Any:
            return sessions.reused(name) or super().__new__(cls)

        def __init__(self, name: str, *args: object, **keywords: object) -> None:
            if hasattr(self, "_init"):
                raise NotPortedError(f"A policy's own _init builds a TensorFlow 1 graph: {GRAPH_ADVICE}.")
            if "scope" not in vars(self):
                super().__init__(name, *args, **keywords)
                self._everything = variables_of(self.scope, self)

        def get_variables(self) -> list[Any]:
            return list(self._everything)

    return MlpPolicy


@cache
def switch_to_alpha(fork: bool) -> None:
    """Every critic that the script builds becomes the α-BNN: the fork's with the script's own settings for it."""
    from baselines_bnn.bnn.option import AlphaBNN

    table: dict[str, Flags] = {
        "common.policies:PolicyWithValue": {"alpha_bnn": AlphaBNN()},
        "ddpg.models:Critic": {"alpha_bnn": AlphaBNN(keep_prob=0.99)},
    }
    if fork:
        on_policy = ("ppo1.mlp_policy:MlpPolicy", "ppo1.pposgd_simple:learn", "trpo_mpi.trpo_mpi:learn")
        table = {f"fork2017.{place}": {"dropout_on_V": True} for place in on_policy}
        table |= {f"fork2017.ddpg.{place}": {"dropout_on_v": True} for place in ("models:Critic", "training:train")}
    for place, values in table.items():
        module_name, name = place.split(":")
        owner: Any = import_module(f"baselines_bnn.{module_name}")
        if name[0].isupper():
            owner, name = getattr(owner, name), "__init__"
        setattr(owner, name, _filling(getattr(owner, name), values))


def _filling(function: Builder, values: Flags) -> Builder:
    @wraps(function)
    def filled(*args: object, **keywords: object) -> Any:
        bound = inspect.signature(function).bind_partial(*args, **keywords)
        if "alpha_bnn" not in values or bound.arguments.get("critic") is None:
            bound.arguments |= {name: bound.arguments.get(name) or value for name, value in values.items()}
        return function(*bound.args, **bound.kwargs)

    return filled
