"""What a model's file computes: actions and values of flat observations, in NumPy. docs/formats.md has the entries."""

import hashlib
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from baselines_bnn.agents.actors import Actions, DeterministicActor, StochasticActor
from baselines_bnn.bnn.kinds import CRITICS
from baselines_bnn.bnn.numpy_passes import Layers, SavedCritic, ensemble_weights
from baselines_bnn.bnn.option import AlphaBNN
from baselines_bnn.bnn.posterior import Posterior, noise_from_moments
from baselines_bnn.envs.description import Task
from baselines_bnn.envs.normalizing import Statistics, observation_steps, reward_factor
from baselines_bnn.envs.spaces import ObservationCodec, build_space, image_layout, same_but_for
from baselines_bnn.envs.types import Space
from baselines_bnn.errors import SavedFileError, UsageError
from baselines_bnn.nn.convolution import Array, Convolutions
from baselines_bnn.nn.normalizer import mean_and_std, return_moments
from baselines_bnn.nn.numpy_network import NumpyNetwork, Standardizer, standardize
from baselines_bnn.storage.archives import State
from baselines_bnn.storage.files import PathLike

DDPG_KIND, POLICY_KIND = "DDPG", "PPO/TRPO"
_ROWS = 256  # of one call to the critic, whose memory then does not grow with the batch
# Where an episode is cut if its environment declares no time limit.
_ENDLESS_STEPS = 10_000  # if no episode ended in training
_LONG_STEPS = 100_000  # otherwise this, or ten times training's longest episode


class UserCode(NamedTuple):
    """A learner's own functions, which stand in for the arrays if a user's code makes a network or the critic."""

    actor: NumpyNetwork
    passes: Callable[[np.ndarray, np.ndarray | None], np.ndarray]
    actor_graph: Callable[[Array], Array]
    passes_graph: Callable[[Array, Array], Array]
    load: Callable[[PathLike], "Model"]


class Model:
    """Its arrays never change, so threads may share it. It takes observations as they were in training."""

    def __init__(self, saved: State, trusted: bool = False, code: UserCode | None = None) -> None:
        """`trusted` says whether making the task may run code that the file holds or names."""
        self.saved, self.trusted, self.code, self.kind = saved, trusted, code, saved["kind"]
        self.task, self.extras = Task.rebuild(saved), saved.get("extras", {})
        architecture, state, is_ddpg = saved["architecture"], saved["state"], self.kind == DDPG_KIND
        unit_free = architecture.get("unit_free", False)
        self.observations = ObservationCodec(build_space(saved["observation_space"]))
        self.actions = Actions(
            build_space(saved["action_space"]), is_ddpg or unit_free, self.extras.get("clips_actions", True)
        )
        self.observation_space, self.action_space = self.observations.space, self.actions.space
        limits = architecture.get("observation_range", (-5.0, 5.0))
        self.standardizer = state["ob_rms"] and Standardizer(*mean_and_std(state["ob_rms"]), *map(float, limits))
        layers = architecture["network"]
        network = (
            code.actor
            if code
            else NumpyNetwork(
                state["actor"], layers["activation"], self.standardizer, _convolutions(layers, self.observation_space)
            )
        )
        self.actor = DeterministicActor(network) if is_ddpg else StochasticActor(network, self.actions.sampling)
        self.critic = None if code else _saved_critic(saved, self.observation_space)
        self.return_moments = np.array(return_moments(np, state["critic"]["return_totals"], unit_free), np.float32)
        self.statistics: Statistics = self.extras.get(
            "env_statistics", {}
        )  # of the wrappers that normalised in training
        self._wrappers_scale = reward_factor(self.statistics) * self.extras.get("reward_scale", 1.0)
        self.reward_scale = architecture.get("reward_scale", 1.0) * self._wrappers_scale

    def snapshot(self) -> Self:
        """A learner gives a copy of its present state here."""
        return self

    @property
    def has_spread(self) -> bool:
        return bool(self.saved["alpha_bnn"] or self.saved.get("critic"))

    @property
    def endless_limit(self) -> int:
        longest = self.extras.get("longest_episode", 1)
        return max(_LONG_STEPS, 10 * longest) if longest else _ENDLESS_STEPS

    @cached_property
    def wrapper_steps(self) -> list[tuple[np.ndarray, np.ndarray, float]]:
        return observation_steps(self.statistics, self.observations.size)

    def as_wrapped(self, flat: np.ndarray) -> np.ndarray:
        """The task's own observations, as the normalising wrappers of training would give them."""
        for mean, deviation, clip in self.wrapper_steps:
            flat = np.clip((flat - mean) / deviation, -clip, clip)
        return flat

    def flat_passes(self, flat: np.ndarray, action: ArrayLike | None = None) -> np.ndarray:
        """[K, B] in units of the task's return, from flat observations [B, n]."""
        if self.kind == DDPG_KIND:
            action = np.float32(self.actor(flat) if action is None else self.actions.from_task(action, len(flat)))
        elif action is not None:
            raise UsageError("The critic of PPO and TRPO values states, so its posterior takes no action.")
        return self._critic_passes(standardize(flat, self.standardizer), action) / self.reward_scale

    def _critic_passes(self, obs: np.ndarray, action: Array) -> np.ndarray:
        if self.critic is None:
            assert self.code
            return self.code.passes(obs, action)
        blocks = [slice(start, start + _ROWS) for start in range(0, len(obs) or 1, _ROWS)]
        passes = [self.critic(np, obs[rows], None if action is None else action[rows]) for rows in blocks]
        return np.concatenate(passes, axis=1) * self.return_moments[1] + self.return_moments[0]

    def flat_posterior(self, flat: np.ndarray, action: ArrayLike | None = None) -> Posterior:
        residuals = self.saved["state"]["critic"]["residuals"]
        return Posterior(
            self.flat_passes(flat, action), residuals and noise_from_moments(*residuals) / self.reward_scale
        )

    @cached_property
    def fingerprint(self) -> str:
        """A digest of all that decides the actions and values. A calibration holds only for its fingerprint."""
        state, scale = self.saved["state"], None if self._wrappers_scale == 1 else self._wrappers_scale
        parts = (
            state["actor"],
            state["critic"],
            self.saved["rank_state"]["masks"],
            self.standardizer and self.standardizer[:2],
            scale,
        )
        return hashlib.sha256(b"".join(np.asarray(part, "<f8").tobytes() for part in _numbers(parts))).hexdigest()

    def check_spaces(self, owner: object, ob_space: Space, ac_space: Space) -> None:
        # A normalising wrapper changes the bounds of the observations, and the task may come with it or without.
        bounds = ("low", "high") if "observations0" in self.statistics else ()
        for mine, other, ignored in ((self.observation_space, ob_space, bounds), (self.action_space, ac_space, ())):
            if not same_but_for(ignored, mine, other):
                raise SavedFileError(f"{owner} is for another task: the space {other} does not match {mine}.")


def needs_user_code(saved: State) -> bool:
    """Whether a user's builder made one of the networks, or the critic."""
    critic = saved.get("critic")
    networks = (value for name, value in saved["architecture"].items() if name.endswith("network"))
    return any("builder" in network for network in networks) or bool(critic and critic["builder"] not in CRITICS)


def _convolutions(network: State, ob_space: Space) -> Convolutions | None:
    return Convolutions(*image_layout(ob_space), network["convolutions"]) if "convolutions" in network else None


def _saved_critic(saved: State, ob_space: Space) -> SavedCritic:
    architecture, state = saved["architecture"], saved["state"]["critic"]
    network = architecture["critic_network" if saved["kind"] == DDPG_KIND else "value_network"]
    weights = ensemble_weights(state["weights"], network["layer_norm"]) if saved.get("critic") else state["weights"]
    layers = Layers(
        weights, network["activation"], _convolutions(network, ob_space), architecture.get("action_layer", 0)
    )
    option = saved["alpha_bnn"] and AlphaBNN(**saved["alpha_bnn"])
    return SavedCritic(layers, option, saved["rank_state"]["masks"], state.get("prior"))


def _numbers(tree: object) -> Iterator[object]:
    if isinstance(tree, dict | list | tuple):
        for part in [tree[key] for key in sorted(tree)] if isinstance(tree, dict) else tree:
            yield from _numbers(part)
    elif tree is not None:
        yield tree
