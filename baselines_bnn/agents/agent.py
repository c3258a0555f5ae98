"""A trained agent, as users ask it questions. It is arrays and NumPy code, and imports no TensorFlow."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from baselines_bnn.agents import calibration
from baselines_bnn.agents.actors import StochasticActor
from baselines_bnn.agents.calibration import Calibration
from baselines_bnn.agents.evaluation import check_play, runner_for
from baselines_bnn.agents.familiarity import Familiarity
from baselines_bnn.agents.logged import LOGGED, logged_episodes
from baselines_bnn.agents.model import Model, UserCode
from baselines_bnn.agents.model_files import fitted_to, save_model
from baselines_bnn.agents.watch import Watch
from baselines_bnn.bnn.posterior import Posterior
from baselines_bnn.console.messages import notice
from baselines_bnn.envs.description import Task
from baselines_bnn.envs.types import EnvSource
from baselines_bnn.errors import UsageError
from baselines_bnn.fields import LEVEL, UNIT, check
from baselines_bnn.storage.archives import State, blame_file, load_tree, model_path
from baselines_bnn.storage.files import PathLike
from baselines_bnn.storage.pickles import pickled
from baselines_bnn.storage.user_code import Builder
from baselines_bnn.system.global_random import GlobalStreams

Observations = Any  # one raw observation of any space, or a batch of them


class Agent(Model):
    initial_state = None

    def __init__(self, saved: State, trusted: bool = False, code: UserCode | None = None) -> None:
        super().__init__(saved, trusted, code)
        with GlobalStreams().preserved():
            self.rng = np.random.default_rng(np.random.randint(2**31))
        self.trained_gamma: float | None = self.extras.get("gamma")
        self.calibration = Calibration.rebuild(self.extras["calibration"]) if self.extras.get("calibration") else None
        self._spread_limits: dict[float, float] = {}
        # If the run itself added the normalising wrapper, users know only the task's own observations.
        added = any("NormalizeObservation" in wrapper for wrapper in self.task.wrappers)
        self._takes_raw = self.extras.get("raw_observations", added)

    def __reduce__(self) -> tuple[object, ...]:
        if self.code:
            raise TypeError("An agent with a network or critic of your own cannot be pickled: use save and load.")
        return Agent, (self.saved_form(), self.trusted)

    @property
    def env_id(self) -> str | None:
        return self.task.id

    def predict(self, obs: Observations, deterministic: bool = True) -> np.ndarray:
        """The action for env.step from one raw observation, or a batch of actions from a batch."""
        return self.actions.for_step(self.actor(self.flatten(obs), None if deterministic else self.rng))

    def posterior(self, obs: Observations, action: ArrayLike | None = None) -> Posterior:
        """The critic's K passes, in units of return. For DDPG they are Q at `action`, or else at the actor's."""
        return self.flat_posterior(np.atleast_2d(self.flatten(obs)), action)

    def spread_limit(self, quantile: float = 0.99) -> float:
        """That quantile of the spread on states from the end of training."""
        check("quantile", quantile, UNIT)
        familiar = self.saved["rank_state"]["familiar"]
        if not self.has_spread:
            raise UsageError("This agent's critic has a single pass, so it has no spread.")
        if not len(familiar):
            raise UsageError("This agent has not been trained, so no state is familiar to it.")
        if quantile not in self._spread_limits:
            self._spread_limits[quantile] = float(np.quantile(self.flat_posterior(familiar).std, quantile))
        return self._spread_limits[quantile]

    def unfamiliar(self, obs: Observations, quantile: float = 0.99) -> np.ndarray:
        """[B] booleans: whether an observation is farther from the known states than that share of the agent's own."""
        check("quantile", quantile, UNIT)
        return self.familiarity(np.atleast_2d(self.flatten(obs))) > self.familiarity.limit(quantile)

    def novelty(self, obs: Observations) -> np.ndarray:
        """[B], how far from the known states each observation is. `unfamiliar` flags values above 1."""
        return self.familiarity(np.atleast_2d(self.flatten(obs))) / self.familiarity.limit(0.99)

    @cached_property
    def familiarity(self) -> Familiarity:
        if not len(self.known_states):
            raise UsageError("No state is familiar to this agent yet: train it, or calibrate it.")
        return Familiarity(self.known_states)

    @property
    def known_states(self) -> np.ndarray:
        """A sample from the end of training, and one from the calibration while that holds."""
        fitted, trained = self.calibration, self.saved["rank_state"]["familiar"]
        holds = fitted and fitted.states is not None and fitted.fingerprint == self.fingerprint
        return np.concatenate([trained, fitted.states]) if fitted and holds else trained

    def calibrate(
        self,
        env: EnvSource | None = None,
        episodes: int = 200,
        *,
        seed: int = 0,
        deterministic: bool = True,
        gamma: float | None = None,
        max_steps: int | None = None,
        data: Iterable[Mapping[str, Any]] | None = None,
    ) -> None:
        """Fit `return_interval` and `watch` to whole episodes, which are played or else given as `data`.

        `gamma` is the return's discount, by default that of training. `save` keeps the result.
        """
        check("gamma", gamma, UNIT)
        check_play(episodes, seed, max_steps)
        if self.actor.network.convolutions:
            raise UsageError("Calibration predicts each entry of the next observation, which it cannot do for images.")
        if data is not None and env is not None:
            raise UsageError("Give calibrate an environment or data, not both.")
        played = None if data is None else logged_episodes(self, data, self.flatten)
        if (episodes if played is None else len(played)) < 2:
            raise UsageError("Calibration needs at least 2 episodes, and 38 for the default false_alarms.")
        if (gamma := self.trained_gamma if gamma is None else gamma) is None:
            notice(f"This agent's discount is not known, so its returns are discounted by {(gamma := 0.99)}.")
        limit, label = max_steps, LOGGED
        if played is None:
            with runner_for(self, env) as (runner, task):
                played = calibration.play(self, runner, int(episodes), int(seed), deterministic, max_steps)
                limit, label = (
                    min(filter(None, (max_steps, runner.wrappings[0].time_limit())), default=None),
                    task.label,
                )
        if self.calibrated_on not in (None, label):
            notice(f"The calibration for {self.calibrated_on} is replaced by one for {label}.")
        with threadpool_limits(1):  # on matrices this small, threads only wait for one another
            fitted = Calibration.fit(self, played, float(gamma), limit and int(limit), int(seed))
        self.calibration = fitted._replace(task=label)
        vars(self).pop("familiarity", None)

    def return_interval(
        self, obs: Observations, level: float = 0.9, steps_left: ArrayLike | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Lower and upper ends, each [B], for the discounted return that follows, to the end of the episode.

        `steps_left` counts the steps to the time limit, this one included, as a number or [B]. It narrows the interval.
        """
        check("level", level, LEVEL)
        low, high = self.calibrated().interval(self, np.atleast_2d(self.flatten(obs)), level, steps_left)
        return low, high

    def watch(self, false_alarms: float = 0.05) -> Watch:
        """An alarm for one episode. On an unchanged task, it sounds in that share of the episodes."""
        check("false_alarms", false_alarms, LEVEL)
        return Watch(self.calibrated().detector, false_alarms, self, self._takes_raw)

    def calibrated(self) -> Calibration:
        """The calibration, if it still holds."""
        if self.calibration is None:
            raise UsageError("This agent is not calibrated: call calibrate(env), or run play.py RUN --calibrate.")
        if self.calibration.fingerprint != self.fingerprint:
            raise UsageError(
                "The calibration is stale, since the agent was trained or changed after it: calibrate again."
            )
        return self.calibration

    @property
    def calibrated_on(self) -> str | None:
        """The task of the calibration, if there is one."""
        return (self.calibration.task or self.task.label) if self.calibration else None

    def save(self, save_path: PathLike, env_fn: Builder | None = None) -> None:
        """Write the agent to one file. `env_fn`, a function that makes its environment, is pickled into it."""
        task = {} if env_fn is None else Task(self.env_id, code=pickled(env_fn)).describe()
        save_model(save_path, self.saved_form() | task)

    def load(self, load_path: PathLike) -> None:
        """Take the weights, masks and normalisers of a saved agent with the same spaces and networks."""
        path = model_path(load_path)
        with blame_file(path):
            loaded = self.code.load(path) if self.code else Agent(fitted_to(self, load_tree(path, "model"), path)[0])
        self.__dict__ = vars(loaded)

    def export(self, path: PathLike) -> None:
        """Write a graph on batches of raw observations: one ONNX file if `path` ends in .onnx, or else a SavedModel."""
        from baselines_bnn.agents.export import export

        export(self, self.familiarity if len(self.known_states) else None, Path(path).expanduser())

    def saved_form(self) -> State:
        own = {"gamma": self.trained_gamma, "calibration": self.calibration and self.calibration._asdict()}
        return self.saved | self.task.describe() | {"extras": self.extras | own}

    def flatten(self, obs: Observations) -> np.ndarray:
        flat = self.observations.flatten_finite(obs)
        return self.as_wrapped(flat) if self._takes_raw else flat

    # baselines' ways of asking.

    def act(self, stochastic: bool, ob: Observations) -> tuple[np.ndarray, float]:
        """An action for one observation, and the observation's value."""
        return self.predict(ob, not stochastic), float(self.value(ob)[0])

    def value(self, ob: Observations, *args: object, **kwargs: object) -> np.ndarray:
        return self.flat_passes(np.atleast_2d(self.flatten(ob))).mean(axis=0)

    def step(
        self, observation: Observations, *args: object, **kwargs: object
    ) -> tuple[np.ndarray, np.ndarray, None, np.ndarray | None]:
        """Batches of sampled actions, values, no state, and −log p. DDPG gives actions in [−1, 1], and Q as [B, 1]."""
        flat = np.atleast_2d(self.flatten(observation))
        actions, values = self.actor(flat, self.rng), self.flat_passes(flat).mean(axis=0)
        if isinstance(self.actor, StochasticActor):
            return self.actions.for_step(actions), values, None, self.actor.neglogp(flat, actions)
        return actions, values[:, None] * self.reward_scale, None, None
