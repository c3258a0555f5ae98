"""Segments of on-policy experience, their values, and generalised advantage estimation."""

import itertools
import math
import time
from typing import Any

import numpy as np

from baselines_bnn.agents.actors import StochasticActor
from baselines_bnn.bnn.acting import acting_value
from baselines_bnn.common.policies import PolicyWithValue
from baselines_bnn.envs.runner import Finished, Runner, Steps
from baselines_bnn.envs.types import Env
from baselines_bnn.errors import NotPortedError
from baselines_bnn.learners.overrides import refuse_replaced
from baselines_bnn.training.loop import Streams
from baselines_bnn.training.sticky import sticky

Segment = dict[str, Any]  # with baselines' keys; observations and actions are flat, and actions are not yet clipped


class Sampler:
    """The environment as `traj_segment_generator` gets it. Its runner and its streams hold all of a rollout's state.

    A script's own generator can step it like the environment itself.
    """

    def __init__(self, pi: PolicyWithValue, runner: Runner, streams: Streams) -> None:
        self._pi, self._runner, self._streams = pi, runner, streams
        self.is_sticky = False

    @staticmethod
    def of(pi: PolicyWithValue, env: "Env | Sampler") -> "Sampler":
        if isinstance(env, Sampler):
            return env
        runner = Runner(env)
        runner.restart()
        return Sampler(pi, runner, Streams())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._runner.env, name)

    def reset(self, **keywords: object) -> object:
        self._pi.note(clips_actions=False)  # the script's generator learns from the actions that `act` gives it
        return self._runner.env.reset(**keywords)

    def collect(self, horizon: int, stochastic: bool) -> Segment:
        """One copy's steps after another's. With several copies, each one's last step is cut as by a time limit."""
        pi, runner, rows = self._pi, self._runner, math.ceil(horizon / self._runner.copies)
        refuse_replaced(pi, ("act", "step"), "change the actions in a wrapper of the environment")
        actor = StochasticActor(pi.numpy_actor(), pi.actions.sampling)
        blocks = (
            actor.noise(self._streams.actions, rows * runner.copies) * np.float64(stochastic) for _ in itertools.count()
        )
        draws = itertools.chain.from_iterable(block.reshape(rows, runner.copies, -1) for block in blocks)
        noise = sticky(draws, runner) if self.is_sticky else draws
        starts_episode = runner.copies > 1 or runner.episodes[0].length == 0

        by_step = runner.collect(horizon, lambda obs: actor.choose(obs, next(noise)), pi.actions.in_task_units)

        steps = Steps(*(column.swapaxes(0, 1)[by_step.taken.T] for column in by_step))
        actions: np.ndarray
        ends, actions, finished = (
            steps.ended.copy(),
            steps.actions.astype(pi.actions.sampling.dtype),
            runner.take_finished(),
        )
        ends[by_step.taken.sum(axis=0).cumsum() - 1] |= runner.copies > 1
        cuts = np.flatnonzero(ends & ~steps.terminal)
        return {
            "ob": steps.obs,
            "ac": actions,
            "prevac": np.concatenate([np.zeros_like(actions[:1]), actions[:-1]]),
            "rew": steps.rewards.astype(np.float32),
            "new": np.append(starts_episode, ends[:-1]).astype(np.int32),
            "ep_lens": [episode.length for episode in finished],
            "ep_rets": [episode.total for episode in finished],
            "episodes": finished,
            "beyond": (np.vstack([runner.episodes[0].ob, steps.following[cuts]]), cuts, bool(ends[-1])),
        }

    def with_values(self, seg: Segment) -> Segment:
        """A copy of the segment with the critic's present values, which are the mean of its K passes."""
        if "beyond" not in seg:
            raise NotPortedError("recompute_advantages needs the segments of this package's traj_segment_generator.")
        pi, horizon, (following, cuts, has_ended) = self._pi, len(seg["ob"]), seg["beyond"]
        passes = pi.value_function.passes(pi.normalize(np.vstack([seg["ob"], following])))
        picks = pi.critic.draw_picks(self._streams.masks, passes.shape[1:])

        def values(risk: float) -> Segment:
            flat = acting_value(passes, risk, picks).numpy()
            after_cut = np.zeros(horizon, np.float32)
            after_cut[cuts] = flat[horizon + 1 :]
            return {"vpred": flat[:horizon], "nextvpred": 0.0 if has_ended else flat[horizon], "cutvpred": after_cut}

        with_risk = {"with_risk": values(pi.critic.risk)} if pi.critic.risk else {}
        return seg | values(0.0) | with_risk | {"vpasses": passes[:, :horizon]}

    def completed(self, seg: Segment) -> Segment:
        """A segment from a script's own generator has only baselines' keys, and its arrays are not flat."""
        pi, horizon = self._pi, len(seg["rew"])
        if "vpasses" not in seg:
            ob = pi.observations.flatten_finite(seg["ob"]).reshape(horizon, -1)
            actions: np.ndarray = np.reshape(seg["ac"], (horizon, -1)).astype(pi.actions.sampling.dtype)
            seg = seg | {"vpred": np.ravel(seg["vpred"]).astype(np.float32)}
            actions = pi.actions.from_task(actions, horizon).astype(actions.dtype) if pi.actions.rescaled else actions
            seg = seg | {"ob": ob, "ac": actions, "vpasses": pi.value_function.passes(pi.normalize(ob))}
        if "episodes" not in seg:
            seg["episodes"] = [
                Finished(int(n), float(r), {}, time.time()) for n, r in zip(seg["ep_lens"], seg["ep_rets"], strict=True)
            ]
        return seg


def advantages_and_targets(seg: Segment, gamma: float, lam: float) -> tuple[np.ndarray, np.ndarray]:
    """A risk setting moves the advantages, and leaves the critic's targets alone."""
    advantages = _gae(seg, gamma, lam)
    return _gae(seg | seg["with_risk"], gamma, lam) if "with_risk" in seg else advantages, advantages + seg["vpred"]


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
