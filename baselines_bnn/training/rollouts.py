"""Segments of on-policy experience, their values, and generalised advantage estimation."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from baselines_bnn.bnn.acting import acting_value
from baselines_bnn.common.policies import PolicyWithValue
from baselines_bnn.envs.copies import ManyRunner, Runner, Steps, make_runner
from baselines_bnn.envs.runners import EnvRunner
from baselines_bnn.training.loop import Streams

Segment = dict[str, Any]


class Collector:
    """An endless iterator of segments. Episodes run across them; the runner and the streams hold all its state."""

    def __init__(self, pi: PolicyWithValue, runner: Runner, horizon: int, streams: Streams, stochastic: bool) -> None:
        self._pi, self._runner, self._horizon = pi, runner, int(horizon)
        self._streams, self._stochastic = streams, stochastic

    def __iter__(self) -> "Collector":
        return self

    def __next__(self) -> Segment:
        pi, runner = self._pi, self._runner
        pi.refresh_actor()
        steps = self._of_one(runner) if isinstance(runner, EnvRunner) else self._of_many(runner)
        obs, actions, rewards, new, next_ob, cuts = steps
        finished = runner.take_finished()
        seg: Segment = {
            "ob": np.asarray(obs),
            "ac": np.asarray(actions, pi.pdtype.dtype),
            "rew": np.asarray(rewards, np.float32),
            "new": new[:-1],
            "episodes": finished,
            "ep_lens": [episode.length for episode in finished],
            "ep_rets": [episode.total for episode in finished],
        }
        seg["prevac"] = np.concatenate([np.zeros_like(seg["ac"][:1]), seg["ac"][:-1]])
        self._ends = next_ob, bool(new[-1]), cuts
        return self.valued(seg)

    def valued(self, seg: Segment) -> Segment:
        """A copy of the latest segment, with the values that the critic now gives it."""
        seg = dict(seg)
        add_values(self._pi, seg, *self._ends, self._streams.masks)
        return seg

    def _noise(self, count: int) -> np.ndarray:
        return self._pi.draw_noise(self._streams.actions, count) * np.float64(self._stochastic)

    def _of_one(self, runner: EnvRunner) -> tuple[Any, ...]:
        pi, horizon = self._pi, self._horizon
        noise = self._noise(horizon)
        obs, actions, rewards, cuts = [], [], [], {}
        new = np.zeros(horizon + 1, np.int32)
        new[0] = runner.length == 0
        for t in range(horizon):
            obs.append(runner.ob)
            action = pi.choose_action(runner.ob, noise[t])
            actions.append(action)
            following, reward, terminal, ended = runner.step(pi.decode_action(action))
            rewards.append(reward)
            if ended:
                if not terminal:
                    cuts[t] = following
                new[t + 1] = 1
                runner.reset()
        return obs, actions, rewards, new, runner.ob, cuts

    def _of_many(self, runner: ManyRunner) -> tuple[Any, ...]:
        """One copy's steps after another's. Where a copy's steps end, the segment is cut as by a time limit."""
        pi, rows = self._pi, math.ceil(self._horizon / runner.copies)
        blocks = (self._noise(rows * runner.copies).reshape(rows, runner.copies, -1) for _ in itertools.count())
        noise = itertools.chain.from_iterable(blocks)

        def act(ob: np.ndarray) -> tuple[np.ndarray, Any]:
            action = pi.choose_action(ob, next(noise))
            return action, pi.decode_action(action)

        by_step = runner.collect(self._horizon, act)
        steps = Steps(*(column.swapaxes(0, 1)[by_step.taken.T] for column in by_step))
        ends = steps.ended.copy()
        ends[by_step.taken.sum(axis=0).cumsum() - 1] = True
        cuts = {int(t): steps.following[t] for t in np.flatnonzero(ends & ~steps.terminal)}
        return steps.obs, steps.actions, steps.rewards, np.append(True, ends).astype(np.int32), steps.obs[-1], cuts


def traj_segment_generator(pi: PolicyWithValue, env: Any, horizon: int, stochastic: bool) -> Iterator[Segment]:
    """Segments with baselines' keys. Observations and actions are flat, and actions are not yet clipped."""
    runner = make_runner(env, bootstrap_time_limits=True)
    runner.reset()
    yield from Collector(pi, runner, horizon, Streams(), stochastic)


def add_values(
    pi: PolicyWithValue,
    seg: Segment,
    next_ob: np.ndarray,
    next_new: bool,
    cuts: dict[int, np.ndarray],
    rng: np.random.Generator,
) -> None:
    """Evaluate the critic, once for the whole segment. cuts: step -> the last observation before a time limit."""
    horizon = len(seg["ob"])
    passes = pi.value_function.passes(pi.normalize(np.vstack([seg["ob"], next_ob, *cuts.values()])))
    picks = pi.critic.draw_picks(rng, passes.shape[1:])

    def values(risk: float) -> Segment:
        flat = acting_value(passes, risk, picks).numpy()
        after_cut = np.zeros(horizon, np.float32)
        after_cut[list(cuts)] = flat[horizon + 1 :]
        return {"vpred": flat[:horizon], "nextvpred": 0.0 if next_new else flat[horizon], "cutvpred": after_cut}

    seg.update(values(0.0), vpasses=passes[:, :horizon])
    if pi.critic.risk:
        seg["with_risk"] = values(pi.critic.risk)


def add_vtarg_and_adv(seg: Segment, gamma: float, lam: float) -> None:
    """Add the TD(λ) targets `tdlamret` and the advantages `adv`. A risk setting moves the advantages alone."""
    seg["adv"] = _gae(seg, gamma, lam)
    seg["tdlamret"] = seg["adv"] + seg["vpred"]
    if "with_risk" in seg:
        seg["adv"] = _gae(seg | seg["with_risk"], gamma, lam)


def _gae(seg: Segment, gamma: float, lam: float) -> np.ndarray:
    """Schulman et al. (2016), Eq. 16. `cutvpred` is the value of what a time limit cut off, and 0 at other steps."""
    values = np.append(seg["vpred"], seg["nextvpred"]).astype(np.float64)
    continues = 1 - np.append(seg["new"][1:], 0)
    errors = seg["rew"] + gamma * (continues * values[1:] + seg.get("cutvpred", 0.0)) - values[:-1]
    advantages, advantage = [], 0.0
    for error, decay in zip(errors[::-1].tolist(), (gamma * lam * continues)[::-1].tolist(), strict=True):
        advantage = error + decay * advantage
        advantages.append(advantage)
    return np.array(advantages[::-1], np.float32)


def flatten_lists(listoflists: Iterable[Iterable[Any]]) -> list[Any]:
    return [item for items in listoflists for item in items]
