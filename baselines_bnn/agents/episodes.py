"""Whole episodes played by an agent that is not learning."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from baselines_bnn.errors import UsageError
from baselines_bnn.system.global_random import GlobalStreams

if TYPE_CHECKING:
    from baselines_bnn.envs.runners import EnvRunner

ENDLESS_EPISODE_STEPS = 10_000  # where an episode is cut if its task declares no time limit


class Player(Protocol):
    """An Agent, to the modules that it is built on."""

    task: Any
    trusted: bool
    action_space: Any

    def check_spaces(self, path: object, ob_space: Any, ac_space: Any) -> None: ...

    def flat_posterior(self, flat: np.ndarray) -> Any: ...

    def fingerprint(self) -> str: ...

    def refresh_actor(self) -> None: ...

    def act_as_refreshed(self, flat: np.ndarray, rng: np.random.Generator | None) -> Any: ...

    def env_statistics(self) -> Any: ...


class Episode(NamedTuple):
    obs: np.ndarray  # [T, n], flat
    actions: np.ndarray  # [T, …], as the task got them
    rewards: np.ndarray  # [T]
    last_ob: np.ndarray  # [n], after the last step
    total: float
    cut: bool  # by a time limit
    info: dict[str, Any]  # of the last step


def play_episode(
    agent: Player,
    runner: "EnvRunner",
    seed: int,
    rng: np.random.Generator | None = None,
    max_steps: int | None = None,
    on_step: Callable[[], object] | None = None,
) -> Episode:
    """One episode, noise-free unless `rng` is given."""
    limit = max_steps or runner.wrapping.time_limit() or ENDLESS_EPISODE_STEPS
    agent.refresh_actor()
    obs: list[np.ndarray] = []
    actions, rewards, terminal, ended = [], [], False, False
    with GlobalStreams().seeded(seed), runner.wrapping.borrowed(agent.env_statistics()):
        runner.reset(seed)
        while not ended and len(obs) < limit:
            if on_step:
                on_step()
            obs.append(runner.ob)
            actions.append(agent.act_as_refreshed(runner.ob, rng))
            _, reward, terminal, ended = runner.step(actions[-1])
            rewards.append(reward)
    total = runner.take_finished()[-1].total if ended else sum(rewards)
    columns = np.array(obs), np.array(actions), np.array(rewards)
    return Episode(*columns, runner.ob, total, not terminal, dict(runner.info or {}))


def discounted_sums(x: np.ndarray, gamma: float) -> np.ndarray:
    """y[t] = x[t] + γ · x[t + 1] + γ² · x[t + 2] + …, along the first axis, in log T sweeps."""
    sums, span = np.array(x, np.result_type(np.asarray(x), float)), 1
    while span < len(sums):
        sums[:-span] += gamma**span * sums[span:]
        span *= 2
    return sums


def info_values(info: dict[str, Any], keys: Sequence[str]) -> dict[str, float]:
    """Those of `keys` that an episode's last `info` has, as numbers."""
    values = {key: np.asarray(info[key]) for key in keys if info.get(key) is not None}
    for key, value in values.items():
        if value.size != 1 or value.dtype.kind not in "biuf":
            raise UsageError(f"log_info needs a number or a truth value, and info[{key!r}] is {info[key]!r}.")
    return {key: float(value.item()) for key, value in values.items()}
