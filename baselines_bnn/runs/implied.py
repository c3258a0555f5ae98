"""The flags that follow from a run's task, and from the agent that it starts from. What the user gives beats them."""

from contextlib import closing

from gymnasium.spaces import Box

from baselines_bnn.bnn.kinds import CRITICS
from baselines_bnn.common.models import CNN_SIZES
from baselines_bnn.envs.description import Task
from baselines_bnn.envs.spaces import as_gymnasium_space, is_image
from baselines_bnn.envs.types import Space
from baselines_bnn.fields import Flags, checked, declared
from baselines_bnn.storage.archives import State, blame_file, is_archive, load_tree, model_path
from baselines_bnn.training.settings import ALPHA_FLAGS, RunSettings

_SPACES: dict[str, tuple[Space, Space]] = {}  # of observations and actions, by task


def spaces_named(flags: Flags) -> tuple[Space, Space]:
    """Those of the task that these flags name, which is made only once for all the runs of a sweep."""
    task = Task(flags["env"], flags.get("env_kwargs") or {}, tuple(flags.get("env_wrapper") or ()))
    if task.label not in _SPACES:
        with closing(task.make()) as env:
            _SPACES[task.label] = env.observation_space, env.action_space
    return _SPACES[task.label]


def implied_flags(
    cls: type[RunSettings], given: Flags, spaces: tuple[Space, Space], saved: State | None = None
) -> Flags:
    """`saved` is the agent to start from, if that is not in the file that `given` names."""
    ob_space, ac_space = map(as_gymnasium_space, spaces)
    flags: Flags = {"few_actions": not isinstance(ac_space, Box) or ac_space.low.size <= 2}
    flags |= {"network": "cnn"} if is_image(ob_space) else {}
    if path := given.get("load_path"):
        with blame_file(path):
            flags |= _of_agent(saved or _read(path, given), given)
    return {name: value for name, value in flags.items() if name in declared(cls)}


def implied_by_name(cls: type[RunSettings], given: Flags) -> Flags:
    """For a run whose task is not yet made. If it cannot be made, the check before the run says why."""
    named = checked(cls, given)
    try:
        return implied_flags(cls, named, spaces_named(named))
    except Exception:  # a user's task may raise anything
        return {}


def _read(path: str, given: Flags) -> State:
    if is_archive(path):
        return load_tree(model_path(path), "model")
    from baselines_bnn.learners import tensorflow1

    variables = tensorflow1.read(path)
    return {"architecture": tensorflow1.architecture(variables, path, given.get("activation"))} if variables else {}


def _of_agent(saved: State, given: Flags) -> Flags:
    if not saved:
        return {}
    architecture, extras = saved["architecture"], saved.get("extras", {})
    flags = {name: architecture.get(name, False) for name in ("unit_free", "exact_normalizer")}
    # Before models named their preset, only the tuned one had those normalisers.
    flags["preset"] = extras.get("preset") or ("tuned" if any(flags.values()) else "paper")
    shared = ("normalize_observations", "action_layer", "reward_scale")
    flags |= {name: architecture[name] for name in shared if name in architecture}
    flags |= {"gamma": extras["gamma"]} if extras.get("gamma") is not None else {}
    actor, critic = architecture["network"], architecture.get("critic_network") or architecture["value_network"]
    if "builder" not in actor | critic:
        flags |= {"network": "cnn" if "convolutions" in actor else "mlp", "activation": actor["activation"]}
        filters = tuple(map(tuple, actor.get("convolutions", ())))
        flags["cnn_size"] = next((name for name, size in CNN_SIZES.items() if size.convolutions == filters), "small")
        flags["layer_norm"] = critic["layer_norm"] and not architecture.get("layer_norm_after_dropout")
        if not given.keys() & {"num_hidden", "num_layers"}:
            flags |= {"actor_widths": actor["hidden_sizes"], "critic_widths": critic["hidden_sizes"]}
    return flags | _of_critic(saved, given.get("critic"))


def _of_critic(saved: State, wanted: str | None) -> Flags:
    """An agent of TensorFlow 1 says nothing here, and neither does one whose critic is its author's own code."""
    if "alpha_bnn" not in saved:
        return {}
    choice = saved.get("critic")
    name, option = (
        (choice["builder"], choice) if choice else ("alpha" if saved["alpha_bnn"] else "plain", saved["alpha_bnn"])
    )
    if name not in CRITICS or wanted not in (None, name):
        return {}
    own = {flag: option[field] for flag, field in ALPHA_FLAGS.items() if (option or {}).get(field) is not None}
    if "dropout_tau_V" in own:
        own.pop("relative_tau", None)
    return {"critic": name, **own}
