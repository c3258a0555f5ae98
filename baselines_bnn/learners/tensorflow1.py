"""The checkpoints and pickles that baselines and the 2017 fork wrote under TensorFlow 1."""

import io
import os
import pickle
import re
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import cast

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from baselines_bnn.agents.model import DDPG_KIND
from baselines_bnn.errors import SavedFileError
from baselines_bnn.nn.numpy_network import Arrays, layer_numbers
from baselines_bnn.storage.archives import State, blame_file
from baselines_bnn.storage.files import PathLike
from baselines_bnn.storage.user_code import require_trust

_PARTS = {"kernel": "w", "w": "w", "bias": "b", "b": "b", "gamma": "gain", "beta": "shift"}
_TOTALS = {"sum": "runningsum", "sumsq": "runningsumsq", "count": "count"}
_OF_ARRAYS = re.compile(
    r"numpy(\._?core\.multiarray)?:(ndarray|dtype|_reconstruct|scalar)|collections:OrderedDict|_codecs:encode"
)
Named = dict[str, tuple[str, np.ndarray]]  # under our names, each variable's old name and its value


def read(path: PathLike, trust: bool = False) -> Arrays | None:
    """The variables by name, or None if `path` is not of TensorFlow 1. It may be a prefix, or the folder of one."""
    path = Path(path).expanduser()
    if (path / "checkpoint").is_file() and not (path / "model.npz").exists():
        path /= Path(tf.train.get_checkpoint_state(str(path)).model_checkpoint_path).name  # the folder may have moved
    prefix = re.sub(r"\.(index|meta|data-\d+-of-\d+)$", "", str(path))
    if os.path.exists(f"{prefix}.index") and not os.path.exists(f"{prefix}.npz"):
        try:
            reader = tf.train.load_checkpoint(prefix)
            return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}
        except (tf.errors.OpError, RuntimeError, ValueError) as error:
            raise SavedFileError(f"The checkpoint {prefix} is damaged or incomplete: {error}") from error
    if not path.is_file():
        return None
    with open(path, "rb") as file, blame_file(path):
        start = file.read(1)
        if start not in (b"\x80", b"\x78"):  # a pickle, or one that joblib has compressed
            return None
        content = zlib.decompress(start + file.read()) if start == b"\x78" else start + file.read()
        return {name.removesuffix(":0"): np.asarray(value) for name, value in _unpickle(content, path, trust).items()}


def _unpickle(content: bytes, path: Path, trust: bool) -> Mapping[str, ArrayLike]:
    from joblib.numpy_pickle import NumpyArrayWrapper, NumpyUnpickler

    class OfNumbers(NumpyArrayWrapper):
        def read(self, *args: object) -> np.ndarray:
            require_trust(trust or not self.dtype.hasobject, path, "an array of objects", "save only numbers")
            return super().read(*args)

    class Unpickler(NumpyUnpickler):
        def find_class(self, module: str, name: str) -> object:
            if name == "NumpyArrayWrapper":
                return OfNumbers
            require_trust(
                trust or bool(_OF_ARRAYS.fullmatch(f"{module}:{name}")), path, f"{module}.{name}", "save only arrays"
            )
            return super().find_class(module, name)

    try:
        found = Unpickler(str(path), io.BytesIO(content), True).load()
    except pickle.UnpicklingError as error:
        raise SavedFileError(f"{path} is damaged ({error}).") from error
    if not (isinstance(found, dict) and all(isinstance(name, str) for name in found)):
        raise SavedFileError(f"{path} is a pickle, but not a dict of variables by name.")
    return found


def is_ddpg(variables: Arrays) -> bool:
    return any(re.search(r"(^|/)actor/", name) for name in variables)


def networks(variables: Arrays, name: str, path: PathLike) -> tuple[Named, Named, str]:
    """The actor, the critic, and the prefix of their names. A file's only agent may have any name."""
    roles = "actor/|critic/" if is_ddpg(variables) else r"(?:pol|pi|vf)(?:/|(?=f))"
    pattern = re.compile(rf"(.*/|)({roles})((?:\w+/)?)({'|'.join(_PARTS)})")
    matches = [match for old in variables if (match := pattern.fullmatch(old))]
    prefixes = {match[1] for match in matches if not re.search(r"(^|/)old", match[1])} | {
        m[1] for m in matches if m[1] == f"{name}/"
    }
    if len(prefixes := prefixes & {f"{name}/"} or prefixes) != 1:
        raise SavedFileError(
            f"{path} holds no agent named {name}: its variables are {', '.join(sorted(variables)[:6])}, …."
        )
    [prefix], found = prefixes, []
    for is_critic in (False, True):
        own = [match for match in matches if match[1] == prefix and match[2].startswith(("vf", "critic")) == is_critic]
        layers = sorted({match[3] for match in own if not match[3].startswith("LayerNorm")}, key=_depth)
        numbers = {layer: index for index, layer in enumerate(layers)}
        found.append({f"{_PARTS[m[4]]}{numbers.get(m[3], _depth(m[3])[1])}": (m[0], variables[m[0]]) for m in own})
    logstd = (old for old in variables if re.fullmatch(rf"{re.escape(prefix)}(pol/|pi/)?logstd", old))
    if old := next(logstd, None):
        found[0]["logstd"] = old, variables[old].ravel()
    return found[0], found[1], prefix


def _depth(layer: str) -> tuple[int, int]:
    """Numbered hidden layers come first, then dense, dense_1 and so on, and then the output."""
    stage = 0 if "fc" in layer else 1 if layer.startswith("dense") else 2
    return stage, int(re.sub(r"\D", "", layer) or 0)


def totals(variables: Arrays, scope: str) -> Arrays | None:
    return (
        {ours: variables[f"{scope}/{old}"].astype(float) for ours, old in _TOTALS.items()}
        if f"{scope}/count" in variables
        else None
    )


def architecture(variables: Arrays, path: PathLike, activation: str | None) -> State:
    """As a model's file has it. Activations are not saved, so by default they are those of baselines' scripts."""
    actor, critic, prefix = networks(variables, "pi", path)
    usual = "relu" if is_ddpg(variables) and "mlp_fc" not in actor["w0"][0] else "tanh"

    def network(named: Named) -> State:
        widths = [named[f"w{index}"][1].shape[-1] for index in layer_numbers(cast(Arrays, named))[:-1]]
        return {"hidden_sizes": widths, "activation": activation or usual, "layer_norm": "gain0" in named}

    shared = {
        "network": network(actor),
        "normalize_observations": bool(totals(variables, _normalizer(variables, prefix))),
    }
    if not is_ddpg(variables):
        return shared | {"value_network": network(critic), "gaussian_fixed_var": "logstd" in actor}
    return shared | {
        "critic_network": network(critic),
        "action_layer": int(len(critic["w0"][1]) == len(actor["w0"][1])),
    }


def as_state(variables: Arrays, name: str, saved: State, path: PathLike) -> State:
    """The state of the model `saved`, with the old agent's values."""
    if saved["architecture"]["unit_free"] or saved["architecture"]["exact_normalizer"]:
        raise SavedFileError(f"{path} is of TensorFlow 1, so it needs baselines' normaliser: use --preset paper.")
    if is_ddpg(variables) != (saved["kind"] == DDPG_KIND):
        raise SavedFileError(f"{path} does not hold a {saved['kind']} agent.")
    (actor, critic, prefix), state = networks(variables, name, path), saved["state"]
    if "centre_w" in state["critic"]["weights"] and critic:
        last = layer_numbers(cast(Arrays, critic))[-1]
        critic |= {f"centre_{part}": critic[f"{part}{last}"] for part in "wb"}
    ob_rms = totals(variables, scope := _normalizer(variables, prefix))
    if ob_rms and not state["ob_rms"]:
        raise SavedFileError(f"{path} has the normaliser {scope}/runningsum, and this agent has none.")
    returns = totals(variables, f"{prefix}ret_rms") or dict(zip(_TOTALS, np.array([0.0, 1, 1]), strict=True))
    values = {
        "weights": _fitted(critic, state["critic"]["weights"], path),
        "return_totals": np.array([*returns.values()]),
    }
    weights = _fitted(actor, state["actor"], path)
    if own := state["ob_rms"]:  # an agent that was trained without a normaliser gets one that starts at mean 0 and σ 1
        ob_rms = ob_rms or {"sum": 0 * own["sum"], "sumsq": 0 * own["sum"] + 1e-2, "count": np.array(1e-2)}
        ob_rms = {key: np.reshape(value, np.shape(own[key])) for key, value in ob_rms.items()}
    return {"actor": weights, "critic": state["critic"] | values | {"residuals": None}, "ob_rms": ob_rms}


def _normalizer(variables: Arrays, prefix: str) -> str:
    return prefix + ("obs_rms" if is_ddpg(variables) else "obfilter")


def _fitted(found: Named, own: Arrays, path: PathLike) -> Arrays:
    for key, (old, value) in sorted(found.items(), key=lambda item: (item[0][0] != "w", item[0])):
        if key not in own or value.shape != own[key].shape:
            here = f"needs the shape {own[key].shape}" if key in own else "has no such variable"
            raise SavedFileError(f"{path} has {old} of shape {value.shape}, and this agent {here}.")
    if missing := own.keys() - found.keys():
        names = ", ".join(old for old, _ in found.values())
        raise SavedFileError(f"{path} has nothing for this agent's {min(missing)}: it has only {names}.")
    return {key: value.astype(np.float32) for key, (_, value) in found.items()}
