"""One copy of a task inside its wrappers: seeding it, restarting it, and the state that decides its next episodes."""

from collections.abc import Iterator
from contextlib import contextmanager

import gymnasium
import numpy as np

from baselines_bnn.envs.layers import Workers, chains, own
from baselines_bnn.envs.normalizing import Normalizers, Statistics
from baselines_bnn.envs.protocols import EitherWrapper, bridge, observation_of, reset
from baselines_bnn.envs.spaces import leaves
from baselines_bnn.envs.types import Env, Info
from baselines_bnn.errors import DivergenceError
from baselines_bnn.storage.archives import State


class Wrapping:
    """The wrappers may be of either protocol, and in any order. In a vector, `copy` says which copy is meant."""

    def __init__(self, env: Env, copy: int = 0) -> None:
        found = chains(bridge(env))
        self._env, self._layers = env, found[copy % len(found)]
        self._ours = [layer for layer in self._layers if isinstance(layer, EitherWrapper)]
        for depth, layer in enumerate(self._layers):
            if isinstance(layer, gymnasium.wrappers.RecordEpisodeStatistics):
                for inner in (inner for inner in self._layers[depth:] if isinstance(inner, EitherWrapper)):
                    inner.yield_key(own(layer)["_stats_key"])
        # Tasks often draw from their spaces, which Gymnasium's reset does not seed.
        spaces = (
            getattr(layer, name, None) for layer in self._layers for name in ("observation_space", "action_space")
        )
        parts = (leaf for space in spaces if isinstance(space, gymnasium.Space) for _, leaf in leaves(space))
        self._spaces = list({id(leaf): leaf for leaf in parts}.values())
        self.normalizers = Normalizers(self._layers, Workers.of(env), copy)
        self.old_protocol = False  # known after the first restart
        self._resets = mujoco_resets(getattr(self._layers[-1], "data", None))

    def restart(self, seed: int | None, last_info: Info | None = None) -> object:
        """The first observation of a new episode. `last_info` is that of the step which ended the previous one."""
        for wrapper in self._ours:
            wrapper.expect_reset(last_info)
        if seed is not None:
            seeds = np.random.SeedSequence(seed).generate_state(len(self._spaces))
            for space, space_seed in zip(self._spaces, seeds, strict=True):
                space.seed(int(space_seed))
        result = reset(self._env, seed)
        observation = observation_of(self._env, result)
        self.old_protocol = observation is result
        self._resets = mujoco_resets(getattr(self._layers[-1], "data", None))  # some tasks build a new simulation
        return observation

    def require_stable(self) -> None:
        """This runs at every step."""
        if self._resets is not None and any(self._resets.tolist()):
            raise unstable_simulation()

    def time_limit(self) -> int | None:
        return min(filter(None, (own(layer).get("_max_episode_steps") for layer in self._layers)), default=None)

    def get_state(self) -> State:
        """What decides the episodes to come, besides the actions."""
        generator = self._generator()
        return {
            "generator": generator.state if generator else None,
            "spaces": [space.np_random.bit_generator.state for space in self._spaces],
            "statistics": self.normalizers.read(),
            "returns": [np.array(attributes["discounted_reward"]) for attributes in self._summing_rewards()],
        }

    def set_state(self, state: State) -> None:
        if state["generator"] and (generator := self._generator()):
            generator.state = state["generator"]
        for space, saved in zip(self._spaces, state.get("spaces", ()), strict=False):
            space.np_random.bit_generator.state = saved
        self.normalizers.write(state.get("statistics", {}))
        for attributes, saved in zip(self._summing_rewards(), state.get("returns", ()), strict=False):
            attributes["discounted_reward"] = saved.copy()

    @contextmanager
    def borrowed(self, statistics: Statistics) -> Iterator[None]:
        """For evaluation: normalising wrappers hold still at an agent's statistics, and everything is put back.

        That includes the spaces' generators, since a space that a class defines is shared with the training task.
        """
        before = self.get_state()
        try:
            with self.normalizers.held_at(statistics):
                yield
        finally:
            self.set_state(before)

    def _summing_rewards(self) -> list[State]:
        return [own(layer) for layer in self._layers if "discounted_reward" in own(layer)]

    def _generator(self) -> np.random.BitGenerator | None:
        task = getattr(self._env, "unwrapped", self._env)
        return getattr(getattr(task, "np_random", None), "bit_generator", None)


def mujoco_resets(data: object) -> np.ndarray | None:
    """A live view of how often MuJoCo has met a bad position, speed or acceleration, if `data` is its MjData."""
    if type(data).__name__ != "MjData":
        return None
    import mujoco

    assert isinstance(data, mujoco.MjData)
    return data.warning.number[int(mujoco.mjtWarning.mjWARN_BADQPOS) : int(mujoco.mjtWarning.mjWARN_BADQACC) + 1]


def unstable_simulation() -> DivergenceError:
    return DivergenceError(
        "The simulation is unstable: MuJoCo met a NaN or a huge value, and reset it in the middle of an episode. "
        "Try a smaller timestep or weaker actuators."
    )
