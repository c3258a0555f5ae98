"""Network choices: a built-in one, or a user's builder. Importing this needs no TensorFlow."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from baselines_bnn.errors import NotPortedError, UsageError
from baselines_bnn.fields import COUNT, check, check_arguments, setting
from baselines_bnn.nn.convolution import Convolutions
from baselines_bnn.storage.archives import State
from baselines_bnn.storage.pickles import pickled_without_data, unpickled
from baselines_bnn.storage.user_code import Builder

ACTIVATION_NAMES = ("relu", "tanh", "leaky_relu")
_BUILDER_ADVICE = "a builder: a function from the input's shape to a Keras model or tf.Module"
_CONVOLUTIONAL = ("impala_cnn", "conv_only")
_RECURRENT = ("lstm", "cnn_lstm", "cnn_lnlstm", "impala_cnn_lstm")
_REGISTERED: dict[str, Builder] = {}


@dataclass(frozen=True)
class MlpSettings:
    """The arguments of `mlp`, as the run scripts' flags declare them."""

    num_layers: int = setting(2, "hidden layers of actor and critic", COUNT, keyword=False)
    num_hidden: int = setting(64, "units per hidden layer", COUNT, keyword=False)
    activation: str = setting("tanh", "of the hidden layers", ACTIVATION_NAMES, keyword=False)
    layer_norm: bool = setting(False, "layer norm in the critic (DDPG: and in the actor)", keyword=False)


@dataclass(frozen=True)
class Mlp:
    hidden_sizes: tuple[int, ...]
    activation: str
    layer_norm: bool
    convolutions: tuple[tuple[int, ...], ...] = ()  # before the dense layers: filters, kernel size and stride

    def layers(self, input_shape: tuple[int, ...], ob_space: object = None) -> State:
        """Keywords for the critic builders and for Network."""
        keywords = self.describe()
        if keywords.pop("convolutions", None):
            from baselines_bnn.envs.spaces import image_layout

            keywords["trunk"] = Convolutions(*image_layout(ob_space), self.convolutions)
        return keywords

    def describe(self) -> State:
        dense = {"hidden_sizes": list(self.hidden_sizes), "activation": self.activation, "layer_norm": self.layer_norm}
        return dense | ({"convolutions": list(map(list, self.convolutions))} if self.convolutions else {})


@dataclass(frozen=True)
class _Custom:
    builder: Builder
    convolutions = ()

    def layers(self, input_shape: tuple[int, ...], ob_space: object = None) -> State:
        from baselines_bnn.nn.layers import Trunk

        trunk = Trunk(self._build, input_shape)
        return {"hidden_sizes": [], "activation": "relu", "layer_norm": False, "trunk": trunk}

    def describe(self) -> State:
        return {"builder": pickled_without_data(self.builder)}

    def _build(self, input_shape: tuple[int, ...]) -> Any:
        advice = f"network must be {_BUILDER_ADVICE}; TensorFlow 1 code that takes a tensor is not supported"
        try:
            module = self.builder(input_shape)
        except (AttributeError, TypeError, ValueError) as error:
            raise NotPortedError(f"{advice} (given {input_shape}, it raised {error!r}).") from error
        if not (callable(module) and hasattr(module, "trainable_variables")):
            raise NotPortedError(f"{advice} (given {input_shape}, it returned a {type(module).__name__}).")
        return module


NetworkChoice = Mlp | _Custom
NetworkName = str | Builder | NetworkChoice  # what network= takes


def register(name: str) -> Callable[[Builder], Builder]:
    """Decorator that makes a factory of builders available as network=name."""

    def add(factory: Builder) -> Builder:
        _REGISTERED[name] = factory
        return factory

    return add


@register("mlp")
def mlp(
    num_layers: int = 2,
    num_hidden: int | Sequence[int] = 64,
    activation: str | Builder = "tanh",
    layer_norm: bool = False,
) -> Mlp:
    """`num_layers` hidden layers of one width, or one layer for each width in a list.

    `activation` is relu, tanh or leaky_relu, by name or as TensorFlow's function.
    """
    name = str(getattr(activation, "__name__", activation)).rpartition(".")[2]  # a flag may say tf.nn.relu
    name = {"lrelu": "leaky_relu"}.get(name, name)
    check_arguments(MlpSettings, {"num_layers": num_layers, "activation": name})
    widths: Any = num_hidden if isinstance(num_hidden, list | tuple) else [num_hidden] * int(num_layers)
    for width in widths or [0]:
        check("num_hidden", width, COUNT)
    return Mlp(tuple(map(int, widths)), name, bool(layer_norm))


@register("cnn")
def cnn() -> Mlp:
    """The network of Mnih et al. (2015)."""
    return Mlp((512,), "relu", False, ((32, 8, 4), (64, 4, 2), (64, 3, 1)))


@register("cnn_small")
def cnn_small() -> Mlp:
    return Mlp((128,), "relu", False, ((8, 8, 4), (16, 4, 2)))


CNN_SIZES = {"large": cnn(), "small": Mlp((256,), "relu", False, ((16, 8, 4), (32, 4, 2)))}  # of ppo1's CnnPolicy


def get_network_builder(name: str | Builder) -> Builder:
    if callable(name):
        return name
    if name in _REGISTERED:
        return _REGISTERED[name]
    if name in _CONVOLUTIONAL:
        raise NotPortedError(f"The network {name!r} is not ported: use 'cnn', or pass {_BUILDER_ADVICE}.")
    if name in _RECURRENT:
        raise NotPortedError(f"Recurrent networks ({name!r}) are not supported: use 'mlp' on stacked observations.")
    raise UsageError(f"Unknown network {name!r}: use {', '.join(map(repr, _REGISTERED))}, or pass {_BUILDER_ADVICE}.")


def choose_network(network: NetworkName, **network_kwargs: object) -> NetworkChoice:
    """What any accepted form of `network=` means: a name, a factory like `mlp`, its result, or a builder."""
    if not isinstance(network, NetworkChoice):
        function = get_network_builder(network)
        signature = inspect.signature(function)
        try:
            signature.bind(**network_kwargs)
        except TypeError:  # it needs an argument that no keyword gives, so it is no factory
            try:
                signature.bind((1,), **network_kwargs)
            except TypeError as error:
                raise UsageError(f"Neither learn nor the network takes these keywords: {error}.") from None
            return _Custom(partial(function, **network_kwargs))
        made = function(**network_kwargs)
        if hasattr(made, "trainable_variables"):  # a builder that has no use for the shape
            return _Custom(lambda shape: function(**network_kwargs))
        return made if isinstance(made, NetworkChoice) else _Custom(made)
    if network_kwargs and isinstance(network, Mlp) and not network.convolutions:
        widths = network.hidden_sizes
        sizes = {"num_layers": len(widths), "num_hidden": widths if len(set(widths)) > 1 else widths[0]}
        present = {**sizes, "activation": network.activation, "layer_norm": network.layer_norm}
        return choose_network(mlp, **present | network_kwargs)
    if network_kwargs:
        raise UsageError(f"Neither learn nor the network takes these keywords: {', '.join(network_kwargs)}.")
    return network


def rebuild_network(description: State, trust: bool, network: NetworkName | None) -> NetworkChoice:
    """The choice that `describe` saved. A builder is saved unless it refers to data, and it runs only if trusted."""
    if "builder" not in description:
        convolutions = tuple(map(tuple, description.get("convolutions", ())))
        return Mlp(
            tuple(description["hidden_sizes"]), description["activation"], description["layer_norm"], convolutions
        )
    if network is not None:
        return choose_network(network)
    if description["builder"] is None:
        raise UsageError("The code of this model's network is not in the file: pass its builder as network=.")
    if not trust:
        raise UsageError(
            "This model's network was made by its author's own code, which loading would run: "
            "pass trust=True (--trust) if you trust the file, or pass the builder as network=."
        )
    return _Custom(unpickled(description["builder"], "pass the builder as network="))
