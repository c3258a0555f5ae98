"""What every algorithm's learner has: variables, normalisers, and a trained agent's methods on their present values."""

import operator
import os
import threading
from collections.abc import Callable
from dataclasses import asdict
from functools import cached_property, partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, cast

import numpy as np
import tensorflow as tf
from gymnasium import spaces

from baselines_bnn.agents.actors import Actions
from baselines_bnn.agents.agent import Agent
from baselines_bnn.agents.familiarity import most_states
from baselines_bnn.agents.model import UserCode, needs_user_code
from baselines_bnn.agents.model_files import fitted_to
from baselines_bnn.bnn.masks import Masks
from baselines_bnn.bnn.option import CriticChoice
from baselines_bnn.console.messages import notice
from baselines_bnn.envs.description import Task
from baselines_bnn.envs.normalizing import Normalizers
from baselines_bnn.envs.spaces import ObservationCodec, as_gymnasium_space, describe_space
from baselines_bnn.envs.types import Space
from baselines_bnn.learners import tensorflow1
from baselines_bnn.learners.value import ValueFunction
from baselines_bnn.nn.compiled import FlatView, change_detector
from baselines_bnn.nn.layers import Network
from baselines_bnn.nn.normalizer import ExactMeanStd, Normalizer
from baselines_bnn.nn.numpy_network import Arrays, NumpyNetwork, Standardizer, standardize
from baselines_bnn.storage.archives import State, blame_file, load_tree, model_path
from baselines_bnn.storage.files import PathLike
from baselines_bnn.storage.user_code import Builder
from baselines_bnn.system.runtime import require_eager

_GRAPH_MEMBERS = ("pd", "vf", "vpred", "vpred_mc_mean", "vpred_dropout_networks", "variance", "actor_tf", "critic_tf")
_FAMILIAR_SHARE = 1 / 16  # so the known states span the last 32,768 steps
_GOLDEN = (5**0.5 - 1) / 2  # its multiples pick steps evenly, in step with no episode's length


def _asking_the_agent(name: str) -> Callable[..., Any]:
    @wraps(getattr(Agent, name), assigned=("__name__", "__doc__"))
    def method(self: "Learner", *args: object, **keywords: object) -> object:
        return getattr(self.current_agent(), name)(*args, **keywords)

    return method


class Learner:
    kind: ClassVar[str]
    initial_state = None
    value_function: ValueFunction
    actor_network: Network
    actions: Actions
    unit_free: bool

    def __init__(
        self,
        ob_space: Space,
        ac_space: Space,
        normalizer: Callable[..., Normalizer] | None,
        observation_range: tuple[float, float],
    ) -> None:
        require_eager()
        self.observations = ObservationCodec(ob_space)
        self.observation_space, self.action_space = self.observations.space, as_gymnasium_space(ac_space)
        is_box = isinstance(self.observation_space, spaces.Box)
        self.input_shape = self.observation_space.shape if is_box else (self.observations.size,)
        self.ob_rms = normalizer(shape=(self.observations.size,)) if normalizer else None
        self.observation_range = observation_range
        self.task, self.trusted = Task(), True
        self.masks_settled = False  # True once they were loaded or trained with, so that training must not replace them
        self.env_normalizers: list[Normalizers] = []  # of each copy of the environment that it trains on
        self.extras: State = {"clips_actions": "BASELINES_BNN_LEGACY" not in os.environ}  # baselines' did not
        self._familiar: np.ndarray = np.zeros((0, self.observations.size), np.float32)
        self._steps_seen = 0
        self._rng = np.random.default_rng(np.random.randint(2**31))  # for users' calls; training has its own streams
        self._lock, self._agent, self._agent_is_of = (
            threading.Lock(),
            cast(Agent, None),
            cast(tuple[object, ...], (None,)),
        )

    if not TYPE_CHECKING:  # to a type checker it would make every name valid

        def __getattr__(self, name: str) -> NoReturn:
            advice = "; it was a TensorFlow 1 tensor: use predict, step or posterior" if name in _GRAPH_MEMBERS else ""
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}{advice}.")

    predict = _asking_the_agent("predict")
    posterior = _asking_the_agent("posterior")
    spread_limit = _asking_the_agent("spread_limit")
    unfamiliar = _asking_the_agent("unfamiliar")
    novelty = _asking_the_agent("novelty")
    return_interval = _asking_the_agent("return_interval")
    watch = _asking_the_agent("watch")

    @property
    def env_id(self) -> str | None:
        return self.task.id

    @env_id.setter
    def env_id(self, env_id: str | None) -> None:
        self.task = Task(env_id)

    def calibrate(self, *args: Any, **keywords: Any) -> None:
        """As `Agent.calibrate`."""
        agent = self.snapshot()
        agent.calibrate(*args, **keywords)
        self.note(calibration=agent.calibrated()._asdict())

    def save(self, save_path: PathLike, env_fn: Builder | None = None) -> None:
        self.snapshot().save(save_path, env_fn)

    def export(self, path: PathLike) -> None:
        self.snapshot().export(path)

    def load(self, load_path: "Loadable") -> None:
        """Take the weights, masks and normalisers of an agent, or of a saved one, with the same spaces and networks."""
        if isinstance(load_path, Agent | Learner):
            return self.load_saved(load_path.snapshot().saved_form(), Path("the given agent"))
        if old := tensorflow1.read(load_path):
            return self.load_tensorflow1(old, load_path)
        path = model_path(load_path)
        self.load_saved(load_tree(path, "model"), path)

    def load_tensorflow1(self, variables: Arrays, path: PathLike, name: str = "pi") -> None:
        """Take the variables of baselines' agent of that name."""
        saved = self.saved_form()
        state = tensorflow1.as_state(variables, name, saved, path)
        self.restore(
            saved | {"state": state, "extras": {"clips_actions": self.extras.get("clips_actions", True)}}, False
        )

    def _loaded(self, load_path: PathLike) -> Agent:
        self.load(load_path)
        return self.snapshot()

    def load_saved(self, saved: State, path: Path) -> None:
        with blame_file(path):
            self.restore(*fitted_to(self.snapshot(), saved, path))
        self.trusted = False
        statistics = self.extras.get("env_statistics", {})
        for normalizers in self.env_normalizers:
            normalizers.write(statistics)
        if self.env_normalizers and statistics.keys() - self.env_normalizers[0].read().keys():
            notice(
                f"{path} holds the statistics of a normalising wrapper, such as VecNormalize, which this task lacks."
            )

    def restore(self, saved: State, with_masks: bool = True) -> None:
        self.task, self.masks_settled, self.extras = Task.rebuild(saved), with_masks, saved.get("extras", {})
        self.set_state(saved["state"])
        self.set_rank_state(saved["rank_state"])

    def snapshot(self) -> Agent:
        """A trained agent with the present weights."""
        saved, value, code = self.saved_form(), self.value_function, None
        if needs_user_code(saved):
            passes_graph = partial(
                lambda masks, obs, action: value.critic.forward(obs, masks, action), Masks(value.masks.keep)
            )
            code = UserCode(self.numpy_actor("agent"), value.passes, self.actor_network, passes_graph, self._loaded)
        agent = Agent(saved, self.trusted, code)
        agent.task, agent.rng = self.task, self._rng
        return agent

    def current_agent(self) -> Agent:
        """The last snapshot, unless anything has changed since, such as a variable that a script assigned to."""
        value = self.value_function
        with self._lock:
            now = self.extras, self._familiar, value.masks, value.residuals, self.ob_rms and self.ob_rms.mean
            if self._variables_changed() or not all(map(operator.is_, now, self._agent_is_of)):
                self._agent, self._agent_is_of = self.snapshot(), now
            return self._agent

    @cached_property
    def _variables_changed(self) -> Callable[[], bool]:
        critic = self.value_function.critic
        variables = [*self.actor_weights.values(), *critic.network.variables.values(), self.value_function.scale.totals]
        return change_detector(variables)

    def note(self, **extras: object) -> None:
        """Add to what the model's file says of the agent's training."""
        self.extras = self.extras | extras

    def saved_form(self) -> State:
        option, choice = self.value_function.critic.alpha_bnn, self.value_function.critic.option
        shared = {
            "normalize_observations": self.ob_rms is not None,
            "layer_norm_after_dropout": bool(option and option.layer_norm_after_dropout),
            "exact_normalizer": isinstance(self.ob_rms, ExactMeanStd),
            "unit_free": self.unit_free,
        }
        readable = self.env_normalizers and self.env_normalizers[0].in_this_process
        live = {"env_statistics": self.env_normalizers[0].read()} if readable else {}
        return self.task.describe() | {
            "kind": self.kind,
            "observation_space": describe_space(self.observation_space),
            "action_space": describe_space(self.action_space),
            "architecture": shared | self._architecture(),
            "alpha_bnn": asdict(option) if option else None,
            "critic": choice.describe() if isinstance(choice, CriticChoice) else None,
            "state": self.get_state(),
            "rank_state": self.get_rank_state(),
            "extras": self.extras | live,
        }

    def _architecture(self) -> State:
        """The choices, besides spaces and weights, that decide what the agent computes."""
        raise NotImplementedError

    def get_trainable_variables(self) -> list[tf.Variable]:
        raise NotImplementedError

    @property
    def actor_weights(self) -> dict[str, tf.Variable]:
        return self.actor_network.variables

    def actor_arrays(self) -> Arrays:
        return dict(zip(self.actor_weights, self._actor_view.arrays(), strict=True))

    @cached_property
    def _actor_view(self) -> FlatView:
        return FlatView(list(self.actor_weights.values()))

    def numpy_actor(self, role: str = "actor", weights: Arrays | None = None) -> NumpyNetwork:
        """The actor's network under the present normaliser, with the present weights or with those given."""
        return self.actor_network.on_arrays(weights or self.actor_arrays(), self._standardizer(), role)

    def normalize(self, flat: np.ndarray) -> np.ndarray:
        """What the networks see."""
        return standardize(flat, self._standardizer())

    def _standardizer(self) -> Standardizer | None:
        low, high = map(float, self.observation_range)
        return Standardizer(self.ob_rms.mean, self.ob_rms.std, low, high) if self.ob_rms else None

    def remember(self, flat: np.ndarray) -> None:
        """Keep a sample of the latest training observations, as the yardstick of `unfamiliar`."""
        numbers, self._steps_seen = self._steps_seen + np.arange(len(flat)), self._steps_seen + len(flat)
        sample, most = flat[numbers * _GOLDEN % 1 < _FAMILIAR_SHARE], most_states(flat.shape[1])
        dtype = np.uint8 if flat.dtype == np.uint8 else np.float64 if self.unit_free else np.float32
        self._familiar = np.concatenate([self._familiar, sample], dtype=dtype, casting="unsafe")[-most:]

    def get_state(self) -> State:
        """What all ranks share."""
        ob_rms = self.ob_rms.get_state() if self.ob_rms else None
        return {"critic": self.value_function.get_state(), "ob_rms": ob_rms, "actor": self.actor_arrays()}

    def set_state(self, state: State) -> None:
        self.value_function.set_state(state["critic"])
        self.actor_network.set_state(state["actor"])
        if self.ob_rms:
            self.ob_rms.set_state(state["ob_rms"])

    def get_rank_state(self) -> State:
        running = [variable.numpy() for variable in self.value_function.critic.running_variables]
        return {
            "masks": list(self.value_function.masks.keep),
            "familiar": self._familiar,
            "steps_seen": self._steps_seen,
            "running_error": running,
        }

    def set_rank_state(self, state: State) -> None:
        self.value_function.masks = self.value_function.critic.given_masks(state["masks"])
        self._familiar, self._steps_seen = state["familiar"], state.get("steps_seen", 0)
        for variable, value in zip(
            self.value_function.critic.running_variables, state.get("running_error", ()), strict=False
        ):
            variable.assign(value)


Loadable = PathLike | Agent | Learner  # what load_path takes
