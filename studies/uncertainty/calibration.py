"""Error and coverage: on a task whose true values are known, and as logged by real runs."""

import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from baselines_bnn import logger
from baselines_bnn.experiments.records import Record, find_records
from baselines_bnn.experiments.report.studies import group
from baselines_bnn.trpo_mpi import defaults, trpo_mpi

_GAMMA, _DECAY, _SHOCK = 0.95, 0.9, 0.19**0.5  # so that x has variance 1 in the long run
_STEPS, _SEEDS = 60_000, (1, 2, 3)
_UNIT = {"normalize_returns": True}
_CRITICS: list[tuple[float, dict[str, Any]]] = [
    (10, {"critic": "plain"}),
    (10, {}),
    (10, {"critic": "plain", **_UNIT}),
    *((10, {**_UNIT, "dropout_tau_V": tau, "critic_l2_reg": l2}) for tau in (0.85, 10, 100) for l2 in (0.95, 0.01)),
    (1000, _UNIT),
]
_LOGGED = {
    "Spread": ("value_std", ".1f"),
    "Offset": ("value_offset", ".1f"),
    "Log-likelihood": ("value_loglik", ".2f"),
    "In 50%": ("value_coverage50", ".1%"),
    "In 90%": ("value_coverage90", ".1%"),
}


class Drift(gymnasium.Env[np.ndarray, Any]):
    """x′ = 0.9 x + noise, with reward scale · x². Actions do nothing, so V has a closed form."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,), np.float64)
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, scale: float) -> None:
        self._scale = scale

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._x = self.np_random.normal()
        return np.array([self._x]), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        reward = self._scale * self._x**2
        self._x = _DECAY * self._x + _SHOCK * self.np_random.normal()
        return np.array([self._x]), reward, False, False, {}

    def value(self, x: np.ndarray) -> np.ndarray:
        return self._scale * (x**2 + _GAMMA * _SHOCK**2 / (1 - _GAMMA)) / (1 - _GAMMA * _DECAY**2)


def known_values() -> Iterator[dict[str, str]]:
    states = np.random.default_rng(0).normal(size=2000)
    for scale, flags in _CRITICS:
        dropout = {} if flags.get("critic") else {"keep_prob_V": 0.95}
        settings = defaults.paper("Drift", gamma=_GAMMA, lam=0.8, vf_stepsize=1e-3, **flags, **dropout)
        figures = []
        for seed in _SEEDS:
            task = Drift(scale)
            with tempfile.TemporaryDirectory() as folder, logger.scoped_configure(folder, ["csv"]):
                env = gymnasium.wrappers.TimeLimit(task, 200)
                agent = trpo_mpi.learn(env=env, total_timesteps=_STEPS, seed=seed, **settings)
                rows = logger.read_csv(Path(folder, "progress.csv"))
            late = rows.tail(len(rows) // 4).mean()
            posterior, truth = agent.posterior(states[:, None]), task.value(states)
            errors = (posterior.mean - truth) / truth.mean()
            low, high = np.quantile(posterior.samples, [0.05, 0.95], axis=0)
            inside = np.mean((low <= truth) & (truth <= high))
            figures.append(
                [np.sqrt(np.mean(errors**2)), errors.mean(), late.value_coverage50, late.value_coverage90, inside]
            )
        names = ("RMS error", "Bias", "Targets in 50%", "Targets in 90%", "True V in the passes' 90%")
        option = settings["alpha_bnn"]
        yield {
            "Critic": f"α, τ {option.tau:g}, L2 {settings['critic_l2_reg']:g}" if option else "plain",
            "Targets": "standardised" if flags.get("normalize_returns") else "raw",
            "Reward scale": str(scale),
            **{name: f"{mean:.1%}" for name, mean in zip(names, np.mean(figures, axis=0), strict=True)},
        }


def logged(runs: Sequence[Path]) -> Iterator[dict[str, str]]:
    """The diagnostics over the second half of each finished run, as means over its setting's seeds."""
    studies, notes = group(record for root in runs for record in find_records(root) if record.settings)
    for note in notes:
        print(note, file=sys.stderr)
    for study, variant in ((s, v) for s in studies for v in s.variants if v.runs):
        late = {curve: np.array([_second_half(run, curve) for run in variant.runs]) for curve, _ in _LOGGED.values()}
        yield {
            "Study": study.title,
            "Critic": variant.label,
            "Seeds": str(len(variant.runs)),
            **{title: format(late[curve].mean(), spec) for title, (curve, spec) in _LOGGED.items()},
            "In 90%, by seed": f"{late['value_coverage90'].min():.1%} to {late['value_coverage90'].max():.1%}",
            "Return": f"{variant.finals().mean():,.0f}",
        }


def _second_half(run: Record, curve: str) -> float:
    steps, values = run.curve(curve)
    return values[steps > run.timesteps / 2].mean()
