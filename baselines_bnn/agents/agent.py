"""What every trained agent offers: predict, posterior, calibrate, save and export."""

import hashlib
import math
import operator
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import tensorflow as tf
from gymnasium import spaces

from baselines_bnn.agents import calibration
from baselines_bnn.agents.calibration import Calibration
from baselines_bnn.agents.evaluation import runner_for
from baselines_bnn.agents.export import export
from baselines_bnn.agents.value import ValueFunction
from baselines_bnn.agents.watch import Watch
from baselines_bnn.bnn.masks import Masks
from baselines_bnn.bnn.option import CriticChoice
from baselines_bnn.bnn.posterior import Posterior
from baselines_bnn.console.messages import notice
from baselines_bnn.envs.description import Task, pickled
from baselines_bnn.envs.spaces import (
    ObservationCodec,
    action_decoder,
    as_gymnasium_space,
    build_space,
    describe_space,
    same_but_for_dtype,
)
from baselines_bnn.envs.wrapping import Statistics, read_statistics, write_statistics
from baselines_bnn.errors import SavedFileError, UsageError
from baselines_bnn.fields import COUNT, LEVEL, SEED, UNIT, check
from baselines_bnn.nn.changes import announced_trace
from baselines_bnn.nn.normalizer import ExactMeanStd, Normalizer
from baselines_bnn.nn.numpy_network import NumpyNetwork
from baselines_bnn.storage.archives import blame_file, load_tree, model_path, save_tree
from baselines_bnn.storage.files import PathLike
from baselines_bnn.system.runtime import require_eager

_GRAPH_MEMBERS = ("pd", "vf", "vpred", "vpred_mc_mean", "vpred_dropout_networks", "variance", "actor_tf", "critic_tf")
_FAMILIAR_ROWS = 2048
_FAMILIAR_STRIDE = 16  # so the rows span the last 32,768 steps


class Agent:
    kind: ClassVar[str]
    value_function: ValueFunction
    numpy_actor: NumpyNetwork
    reward_scale = 1.0

    def __init__(
        self,
        ob_space: Any,
        ac_space: Any,
        normalizer: Callable[..., Normalizer] | None,
        observation_range: tuple[float, float],
    ) -> None:
        require_eager()
        self._observations = ObservationCodec(ob_space)
        self.observation_space, self.action_space = self._observations.space, as_gymnasium_space(ac_space)
        is_box = isinstance(self.observation_space, spaces.Box)
        self.input_shape = self.observation_space.shape if is_box else (self._observations.size,)
        self.task = Task()
        self.trusted = True  # whether making its task may run code that came with a file
        self.masks_settled = False  # loaded or trained with, so that training must not replace them
        self.env_normalizers: dict[str, Any] = {}  # those of the environment's wrappers, which are saved with the agent
        self._env_statistics: Statistics = {}
        self.trained_gamma: float | None = None
        self.calibration: Calibration | None = None
        self._derived: dict[Any, Any] = {}
        self._derived_from: tuple[Any, ...] = (-1, None, None, None)
        self._actions = ObservationCodec(self.action_space)
        self.ob_rms = normalizer(shape=(self._observations.size,)) if normalizer else None
        self.ob_clip = [float(bound) for bound in observation_range]
        self.decode_action = action_decoder(self.action_space)
        self._familiar = np.zeros((0, self._observations.size), np.float32)
        self._rng = np.random.default_rng(np.random.randint(2**31))  # for users' calls; training has its own streams

    if not TYPE_CHECKING:  # to a type checker it would make every name valid

        def __getattr__(self, name: str) -> Any:
            advice = "; it was a TensorFlow 1 tensor: use predict, step or posterior" if name in _GRAPH_MEMBERS else ""
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}{advice}.")

    @property
    def env_id(self) -> str | None:
        return self.task.id

    @env_id.setter
    def env_id(self, env_id: str | None) -> None:
        self.task = Task(env_id)

    def predict(self, obs: Any, deterministic: bool = True) -> Any:
        """The action for env.step from one raw observation, or a batch of actions from a batch."""
        return self._act(self._flatten(obs), None if deterministic else self._rng)

    def posterior(self, obs: Any, action: Any = None) -> Posterior:
        """The critic's K passes, in units of return. For DDPG: Q at `action`, or else at the actor's."""
        return self.flat_posterior(np.atleast_2d(self._flatten(obs)), action)

    def spread_limit(self, quantile: float = 0.99) -> float:
        """That quantile of the spread on states from the end of training."""
        check("quantile", quantile, UNIT)
        if self.value_function.critic.option is None:
            raise UsageError("This agent's critic has a single pass, so it has no spread.")
        if not len(self._familiar):
            raise UsageError("This agent has not been trained, so no state is familiar to it.")
        derived = self._still_derived()
        if quantile not in derived:
            derived[quantile] = float(np.quantile(self.flat_posterior(self._familiar).std, quantile))
        return derived[quantile]

    def unfamiliar(self, obs: Any, quantile: float = 0.99) -> np.ndarray:
        """[B] booleans: whether the spread exceeds `spread_limit(quantile)`."""
        return self.posterior(obs).std > self.spread_limit(quantile)

    def calibrate(
        self,
        env: Any = None,
        episodes: int = 200,
        *,
        seed: int = 0,
        deterministic: bool = True,
        gamma: float | None = None,
        max_steps: int | None = None,
    ) -> None:
        """Play whole episodes, as `evaluate` does, and fit `return_interval` and `watch` to them.

        gamma: the return's discount, by default that of training. `save` keeps the result.
        """
        for name, value, allowed in (
            ("episodes", episodes, COUNT), ("seed", seed, SEED), ("gamma", gamma, UNIT), ("max_steps", max_steps, COUNT)
        ):  # fmt: skip
            check(name, value, allowed)
        if episodes < 2:
            raise UsageError("Calibration needs at least 2 episodes, and 38 for the default false_alarms.")
        if (gamma := self.trained_gamma if gamma is None else gamma) is None:
            notice(f"This agent's discount is not known, so its returns are discounted by {(gamma := 0.99)}.")
        with runner_for(self, env) as runner:
            played = calibration.play(self, runner, int(episodes), int(seed), deterministic, max_steps)
            limit = min(filter(None, (max_steps, runner.wrapping.time_limit())), default=None)
        self.calibration = Calibration.fit(self, played, float(gamma), limit and int(limit), int(seed))

    def return_interval(self, obs: Any, level: float = 0.9, steps_left: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """Lower and upper ends, each [B], for the discounted return that follows, to the end of the episode.

        steps_left: the steps to the time limit, this one included, as a number or [B]. They narrow the interval.
        """
        check("level", level, LEVEL)
        low, high = self.calibrated().interval(self, np.atleast_2d(self._flatten(obs)), level, steps_left)
        return low, high

    def watch(self, false_alarms: float = 0.05) -> Watch:
        """An alarm for one episode. It sounds in that share of the episodes of an unchanged task."""
        check("false_alarms", false_alarms, LEVEL)
        return Watch(self.calibrated().detector, false_alarms, self._observations, self._actions)

    def fingerprint(self) -> str:
        """A digest of all that decides the agent's actions and values."""
        derived = self._still_derived()
        if "fingerprint" not in derived:
            value, rms = self.value_function, self.ob_rms
            state = self.numpy_actor.get_state(), value.get_state(), value.masks.keep, rms and (rms.mean, rms.std)
            parts = (np.asarray(part, "<f8").tobytes() for part in tf.nest.flatten(state) if part is not None)
            derived["fingerprint"] = hashlib.sha256(b"".join(parts)).hexdigest()
        return derived["fingerprint"]

    def calibrated(self) -> Calibration:
        """The calibration, if it still holds."""
        if self.calibration is None:
            raise UsageError("This agent is not calibrated: call calibrate(env), or run play.py RUN --calibrate.")
        if self.calibration.fingerprint != self.fingerprint():
            raise UsageError(
                "The calibration is stale, since the agent was trained or changed after it: calibrate again."
            )
        return self.calibration

    def _still_derived(self) -> dict[Any, Any]:
        """A store for what is slow to compute. It is emptied when the agent may have changed."""
        self.value_function.notice_changes()
        self.refresh_actor()
        version, rms = self.value_function.version, self.ob_rms
        now, then = (version, self.numpy_actor.get_state(), self._familiar, rms and rms.mean), self._derived_from
        if version != then[0] or any(map(operator.is_not, now[1:], then[1:])):
            self._derived_from, self._derived = now, {}
        return self._derived

    def save(self, save_path: PathLike, env_fn: Any = None) -> None:
        """Write the agent to one file. `env_fn`, a function that makes its environment, lets `play` run it."""
        self.save_with_notes(save_path, env_fn)

    def load(self, load_path: PathLike) -> None:
        """Take the weights, masks and normalisers of a saved agent with the same spaces and networks."""
        path = model_path(load_path)
        self.load_saved(load_tree(path, "model"), path)

    def load_saved(self, saved: dict[str, Any], path: Path) -> None:
        with blame_file(path):
            mine = self._description()
            if saved["kind"] != self.kind:
                raise SavedFileError(f"{path} holds a {saved['kind']} agent, and this is a {self.kind} agent.")
            self.check_spaces(path, build_space(saved["observation_space"]), build_space(saved["action_space"]))
            built = {"exact_normalizer": False} | saved["architecture"]  # older files do not say
            for key, value in mine["architecture"].items():
                if _without_code(built[key]) != _without_code(value):
                    raise SavedFileError(f"{path} has {key} = {built[key]}, and this agent {value}.")
            theirs, ours = (
                _critic_shape(saved.get("critic"), saved["alpha_bnn"]),
                _critic_shape(mine["critic"], mine["alpha_bnn"]),
            )
            if theirs != ours:
                raise SavedFileError(f"{path} has {theirs}, and this agent {ours}.")
            self.restore(saved, with_masks=_mask_shape(saved["alpha_bnn"]) == _mask_shape(mine["alpha_bnn"]))
            self.trusted = False
        if self._env_statistics.keys() - self.env_normalizers.keys():
            notice(
                f"{path} holds the statistics of a normalising wrapper, such as VecNormalize, which this task lacks."
            )

    def export(self, path: PathLike) -> None:
        """Write a SavedModel with `act` and `posterior` signatures on batches of raw observations."""
        value, rms = self.value_function, self.ob_rms

        def normalized(flat: tf.Tensor) -> tf.Tensor:
            return tf.clip_by_value((flat - rms.mean) / rms.std, *self.ob_clip) if rms else flat

        def passes(flat: tf.Tensor) -> tf.Tensor:  # the dense form, which needs no XLA where the model is served
            obs = normalized(flat)
            outputs = value.critic.forward(obs, Masks(value.masks.keep), self._action_graph(obs)[1])
            return value.scale.denormalize(outputs) / self.reward_scale

        spaces = self.observation_space, self.action_space
        with announced_trace():
            export(path, *spaces, lambda flat: self._action_graph(normalized(flat))[0], passes)

    def save_with_notes(self, path: PathLike, env_fn: Any = None, **notes: Any) -> None:
        path = Path(path).expanduser()
        path.parent.mkdir(parents=True, exist_ok=True)
        save_tree(path, "model", self.saved_form(env_fn) | {"notes": notes})

    def saved_form(self, env_fn: Any = None) -> dict[str, Any]:
        task = self.task if env_fn is None else Task(self.env_id, code=pickled(env_fn))
        state = {"state": self.get_state(), "rank_state": self.get_rank_state(), "extras": self._get_extras()}
        return {**self._description(), **task.describe(), **state}

    def get_trainable_variables(self) -> list[tf.Variable]:
        raise NotImplementedError

    def env_statistics(self) -> Statistics:
        return read_statistics(self.env_normalizers) or self._env_statistics

    def _description(self) -> dict[str, Any]:
        option, choice = self.value_function.critic.alpha_bnn, self.value_function.critic.option
        droq = bool(option and option.layer_norm_after_dropout)
        shared = {"normalize_observations": self.ob_rms is not None, "layer_norm_after_dropout": droq}
        shared["exact_normalizer"] = isinstance(self.ob_rms, ExactMeanStd)
        return {
            "kind": self.kind,
            "observation_space": describe_space(self.observation_space),
            "action_space": describe_space(self.action_space),
            "architecture": {**shared, **self._architecture()},
            "alpha_bnn": asdict(option) if option else None,
            "critic": choice.describe() if isinstance(choice, CriticChoice) else None,
        }

    def check_spaces(self, path: object, ob_space: Any, ac_space: Any) -> None:
        for mine, other in ((self.observation_space, ob_space), (self.action_space, ac_space)):
            if not same_but_for_dtype(mine, other):
                raise SavedFileError(f"{path} is for another task: the space {other} does not match {mine}.")

    def restore(self, saved: dict[str, Any], with_masks: bool = True) -> None:
        self.task, self.masks_settled = Task.rebuild(saved), with_masks
        self.set_state(saved["state"])
        self.set_rank_state(saved["rank_state"] | ({} if with_masks else {"masks": self.value_function.masks.keep}))
        self._set_extras(saved.get("extras", {}), with_masks)

    def _get_extras(self) -> dict[str, Any]:
        """What a model's file holds besides the state that training shares and checkpoints."""
        calibrated = self.calibration and self.calibration._asdict()
        return {"env_statistics": self.env_statistics(), "gamma": self.trained_gamma, "calibration": calibrated}

    def _set_extras(self, extras: dict[str, Any], with_masks: bool) -> None:
        self._env_statistics, self.trained_gamma = extras.get("env_statistics", {}), extras.get("gamma")
        self.calibration = Calibration.rebuild(extras["calibration"]) if extras.get("calibration") else None
        write_statistics(self.env_normalizers, self._env_statistics)

    def _flatten(self, obs: Any) -> np.ndarray:
        flat = self._observations.flatten(obs)
        if not (math.isfinite(np.vdot(flat, flat)) or np.isfinite(flat).all()):
            raise UsageError("The observation holds NaN or infinity.")
        return flat

    def normalize(self, flat: np.ndarray) -> np.ndarray:
        """What the networks see."""
        x = flat.astype(np.float32)
        if self.ob_rms is not None:
            x -= self.ob_rms.mean
            x /= self.ob_rms.std
            np.minimum(np.maximum(x, self.ob_clip[0], out=x), self.ob_clip[1], out=x)
        return x

    def remember(self, flat: np.ndarray) -> None:
        """Keep a sample of the latest training observations, as the yardstick of `unfamiliar`."""
        sample = flat[::_FAMILIAR_STRIDE].astype(np.float32)
        self._familiar = np.concatenate([self._familiar, sample])[-_FAMILIAR_ROWS:]

    def flat_passes(self, flat: np.ndarray, action: Any = None) -> np.ndarray:
        """[K, B] in units of return, from flat observations [B, n]."""
        return (
            self.value_function.few_passes(self.normalize(flat), self._critic_action(flat, action)) / self.reward_scale
        )

    def flat_posterior(self, flat: np.ndarray, action: Any = None) -> Posterior:
        noise = self.value_function.noise_std
        return Posterior(self.flat_passes(flat, action), noise and noise / self.reward_scale)

    def get_state(self) -> dict[str, Any]:
        """What all ranks share."""
        return {"critic": self.value_function.get_state(), "ob_rms": self.ob_rms.get_state() if self.ob_rms else None}

    def set_state(self, state: dict[str, Any]) -> None:
        self.value_function.set_state(state["critic"])
        if self.ob_rms:
            self.ob_rms.set_state(state["ob_rms"])

    def get_rank_state(self) -> dict[str, Any]:
        return {"masks": list(self.value_function.masks.keep), "familiar": self._familiar}

    def set_rank_state(self, state: dict[str, Any]) -> None:
        self.value_function.masks, self._familiar = (
            self.value_function.critic.given_masks(state["masks"]),
            state["familiar"],
        )

    def _architecture(self) -> dict[str, Any]:
        """The choices, besides spaces and weights, that decide what the agent computes."""
        raise NotImplementedError

    def _act(self, flat: np.ndarray, rng: np.random.Generator | None) -> Any:
        """The environment's action(s) under the present weights; with `rng`, exploring."""
        self.refresh_actor()
        return self.act_as_refreshed(flat, rng)

    def refresh_actor(self) -> None:
        self.numpy_actor.refresh()

    def act_as_refreshed(self, flat: np.ndarray, rng: np.random.Generator | None) -> Any:
        raise NotImplementedError

    def _critic_action(self, flat: np.ndarray, action: Any) -> np.ndarray | None:
        """The critic's second input, given flat observations and the user's action or None."""
        raise NotImplementedError

    def _action_graph(self, obs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor | None]:
        """For export: the flat noise-free action before clipping, and the critic's second input."""
        raise NotImplementedError


def _critic_shape(choice: dict[str, Any] | None, alpha_bnn: dict[str, Any] | None) -> str:
    """What must be the same for one critic's weights to serve another."""
    option = choice or alpha_bnn or {}
    prior = option.get("prior_scale") and option.get("mask_refresh", "never") == "never"
    return (
        (f"the critic {choice['builder']}" if choice else "one critic network")
        + (f" with K = {option['mc_samples']}" if choice or prior else "")
        + (f" and prior_scale = {option['prior_scale']}" if prior else "")
    )


def _mask_shape(option: dict[str, Any] | None) -> Any:
    return option and (option["keep_prob"], option["mc_samples"], option.get("dropout_layers", "all"))


def _without_code(value: Any) -> Any:
    return "builder" if isinstance(value, dict) and "builder" in value else value
