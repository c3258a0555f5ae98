"""Writing a model's file, and taking one into an agent that already exists."""

import copy
from pathlib import Path

from baselines_bnn.agents.model import Model
from baselines_bnn.envs.spaces import build_space
from baselines_bnn.errors import SavedFileError
from baselines_bnn.nn.numpy_network import Arrays, layer_numbers
from baselines_bnn.storage.archives import State, save_tree
from baselines_bnn.storage.files import PathLike

_OLDER_FILES = {"exact_normalizer": False, "unit_free": False}  # the architecture that a file has if it does not say


def save_model(path: PathLike, saved: State, **notes: object) -> None:
    """If `path` is a link, the file that it points to is replaced."""
    path = Path(path).expanduser().resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    save_tree(path, "model", saved | {"notes": notes})


def fitted_to(mine: Model, saved: State, path: Path) -> tuple[State, bool]:
    """Refuse a saved model whose weights do not fit `mine`. Gives the content to take, and whether its masks fit."""
    own = mine.saved
    if saved["kind"] != mine.kind:
        raise SavedFileError(f"{path} holds a {saved['kind']} agent, and this is a {mine.kind} agent.")
    mine.check_spaces(path, build_space(saved["observation_space"]), build_space(saved["action_space"]))
    for key, value in (_OLDER_FILES | own["architecture"]).items():
        if _without_code(theirs := (_OLDER_FILES | saved["architecture"])[key]) != _without_code(value):
            raise SavedFileError(f"{path} has {key} = {theirs}, and this agent {value}.")
    if _critic_shape(saved) != _critic_shape(own):
        raise SavedFileError(f"{path} has {_critic_shape(saved)}, and this agent {_critic_shape(own)}.")
    content: State = saved | {key: own.get(key) for key in ("architecture", "alpha_bnn", "critic")}
    if (has_centre := "centre_w" in own["state"]["critic"]["weights"]) != (
        "centre_w" in saved["state"]["critic"]["weights"]
    ):
        content = copy.deepcopy(content)
        for weights in (
            content["state"]["critic"]["weights"],
            (content.get("extras", {}).get("targets") or {}).get("critic"),
        ):
            _exchange_centre(weights or {}, has_centre)
    if _mask_shape(saved["alpha_bnn"]) == _mask_shape(own["alpha_bnn"]):
        return content, True
    extras = {key: value for key, value in content.get("extras", {}).items() if key != "masks"}
    return content | {
        "rank_state": saved["rank_state"] | {"masks": own["rank_state"]["masks"]},
        "extras": extras,
    }, False


def _exchange_centre(weights: Arrays, wanted: bool) -> None:
    """A critic with a fixed τ has one output. One whose τ follows its error also has a centre."""
    for name in "wb" if weights else "":
        output = f"{name}{layer_numbers(weights)[-1]}"
        weights |= {f"centre_{name}": weights[output]} if wanted else {output: weights.pop(f"centre_{name}")}


def _critic_shape(saved: State) -> str:
    """What must be the same for one critic's weights to serve another."""
    choice = saved.get("critic")
    option = choice or saved["alpha_bnn"] or {}
    prior = option.get("prior_scale") and option.get("mask_refresh", "never") == "never"
    return (
        (f"the critic {choice['builder']}" if choice else "one critic network")
        + (f" with K = {option['mc_samples']}" if choice or prior else "")
        + (f" and prior_scale = {option['prior_scale']}" if prior else "")
    )


def _mask_shape(option: State | None) -> object:
    return option and (option["keep_prob"], option["mc_samples"], option.get("dropout_layers", "all"))


def _without_code(value: object) -> object:
    return "builder" if isinstance(value, dict) and "builder" in value else value
