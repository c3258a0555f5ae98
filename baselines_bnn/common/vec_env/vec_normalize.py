"""Standardised observations and rewards for a VecEnv."""

from typing import Any

import numpy as np

from baselines_bnn.common.running_mean_std import RunningMeanStd
from baselines_bnn.common.vec_env.vec_env import VecEnvWrapper


class VecNormalize(VecEnvWrapper):
    """Rewards are divided by the running deviation of the discounted return. info["episode"] keeps raw totals."""

    def __init__(
        self,
        venv: Any,
        ob: bool = True,
        ret: bool = True,
        clipob: float = 10.0,
        cliprew: float = 10.0,
        gamma: float = 0.99,
        epsilon: float = 1e-8,
        use_tf: bool = False,
    ) -> None:
        super().__init__(venv)
        self.use_tf = use_tf  # whether the statistics are saved and loaded with an agent that trains on this
        self.ob_rms = RunningMeanStd(shape=self.observation_space.shape) if ob else None
        self.ret_rms = RunningMeanStd() if ret else None
        self.clipob, self.cliprew, self.gamma, self.epsilon = clipob, cliprew, gamma, epsilon
        self.ret, self._totals, self._lengths = np.zeros((3, self.num_envs))

    def reset(self) -> Any:
        self.ret[:] = self._totals[:] = self._lengths[:] = 0
        return self._observe(self.venv.reset())

    def step_wait(self) -> tuple[Any, Any, Any, list[dict[str, Any]]]:
        obs, rewards, dones, infos = self.venv.step_wait()
        obs, infos = self._observe(obs), list(infos)
        self.ret = self.gamma * self.ret + rewards
        self._totals += rewards
        self._lengths += 1
        if self.ret_rms:
            self.ret_rms.update(self.ret)
            rewards = np.clip(rewards / np.sqrt(self.ret_rms.var + self.epsilon), -self.cliprew, self.cliprew)
        for i in np.flatnonzero(dones):
            infos[i] = {"episode": {"r": float(self._totals[i]), "l": int(self._lengths[i])}, **infos[i]}
            if "terminal_observation" in infos[i]:
                infos[i]["terminal_observation"] = self.normalize(infos[i]["terminal_observation"])
            self.ret[i] = self._totals[i] = self._lengths[i] = 0
        return obs, rewards, dones, infos

    def _observe(self, obs: Any) -> Any:
        if self.ob_rms:
            self.ob_rms.update(obs)
        return self.normalize(obs)

    def normalize(self, obs: Any) -> Any:
        if not self.ob_rms:
            return obs
        return np.clip((obs - self.ob_rms.mean) / np.sqrt(self.ob_rms.var + self.epsilon), -self.clipob, self.clipob)
