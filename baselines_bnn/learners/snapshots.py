"""Several named agents in one file, for code that saved and restored a whole session. The file is also a model."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from baselines_bnn.agents.model import DDPG_KIND
from baselines_bnn.agents.model_files import save_model
from baselines_bnn.errors import NotPortedError, SavedFileError, UsageError
from baselines_bnn.learners import tensorflow1
from baselines_bnn.learners.learner import Learner
from baselines_bnn.storage.archives import load_tree, model_path
from baselines_bnn.storage.files import PathLike, replace_atomically

ENDINGS = (".npz", ".index", ".meta")  # of a checkpoint's files; scripts look for the last two
_Value = TypeVar("_Value")


def save(path: PathLike, agents: Mapping[str, Learner]) -> None:
    (name, first), *others = _some(agents).items()
    save_model(path, first.saved_form(), name=name, others={name: agent.saved_form() for name, agent in others})


def restore(path: PathLike, agents: Mapping[str, Learner]) -> None:
    if old := tensorflow1.read(path):
        for name, agent in _some(agents).items():
            agent.load_tensorflow1(old, path, name)
        return
    path = model_path(path)
    first = load_tree(path, "model")
    notes = first.get("notes", {})
    saved = {notes.get("name"): first, **notes.get("others", {})}
    # `learn` made an oldpi, so scripts make one to match; and a model that `save` wrote has no name.
    names = {name: next((n for n in (name, name.replace("oldpi", "pi"), None) if n in saved), "") for name in agents}
    if "ddpg" in saved:  # up to format 2, a DDPG agent had this name whatever its actor's was
        names = {name: found or "ddpg" * (agents[name].kind == DDPG_KIND) for name, found in names.items()}
    for name, found in _some(names).items():
        if found == "":
            raise SavedFileError(f"{path} holds {', '.join(map(str, saved))}, and no agent named {name}.")
    for name, found in names.items():
        agents[name].load_saved(saved[found], path)


def save_checkpoint(prefix: PathLike, agents: Mapping[str, Learner]) -> None:
    """PREFIX.npz, and what tf.train.latest_checkpoint and get_checkpoint_state look for."""
    import tensorflow as tf

    prefix = os.path.expanduser(prefix)
    save(f"{prefix}.npz", agents)
    pointer = f"The agent is in {Path(prefix).name}.npz\n"
    state = str(tf.compat.v1.train.generate_checkpoint_state_proto("", Path(prefix).name))
    for path, text in (
        (f"{prefix}.index", pointer),
        (f"{prefix}.meta", pointer),
        (Path(prefix).parent / "checkpoint", state),
    ):
        with replace_atomically(path, "w") as file:
            file.write(text)


def restore_checkpoint(prefix: PathLike | None, agents: Mapping[str, Learner]) -> None:
    if prefix is None:
        raise UsageError("There is no checkpoint to restore: its path is None, as from a folder that holds none.")
    prefix = os.path.expanduser(prefix)
    if os.path.exists(f"{prefix}.npz"):
        prefix += ".npz"
    restore(prefix, agents)


def owners(variables: Any, agents: Mapping[str, Learner]) -> Mapping[str, Learner]:
    """The agents that a script's list of variables stands for. With None, all."""
    if variables is None:
        return agents
    listed = variables.values() if isinstance(variables, dict) else variables
    given = {id(variable) for variable in listed if getattr(variable, "trainable", False)}
    own = {name: set(map(id, agent.get_trainable_variables())) for name, agent in agents.items()}
    chosen = [name for name in agents if own[name] & given]
    if not chosen or given != set().union(*(own[name] for name in chosen)):
        raise NotPortedError("Agents are saved and restored whole: list all of an agent's variables, or give no list.")
    return {name: agents[name] for name in chosen}


def _some(agents: Mapping[str, _Value]) -> Mapping[str, _Value]:
    if not agents:
        raise UsageError("There is no agent to save or restore yet: make the policy, or call learn, first.")
    return agents
