"""Standardised observations and rewards for a VecEnv."""

from typing import Any

import numpy as np

from baselines_bnn.common.running_mean_std import RunningMeanStd
from baselines_bnn.common.vec_env.vec_env import VecEnvWrapper
from baselines_bnn.envs.protocols import EndingInfo, last_observation
from baselines_bnn.envs.types import StepResult


class VecNormalize(VecEnvWrapper):
    """Rewards are divided by the running deviation of the discounted return. Agents save these statistics."""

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
        self.ob_rms = RunningMeanStd(shape=self.observation_space.shape) if ob else None
        self.ret_rms = RunningMeanStd() if ret else None
        self.clipob, self.cliprew, self.gamma, self.epsilon = clipob, cliprew, gamma, epsilon
        self.ret = np.zeros(self.num_envs)

    def reset(self) -> Any:
        self.ret[:] = 0
        return self._observe(self.venv.reset())

    def step_wait(self) -> StepResult:
        obs, rewards, dones, infos = self.venv.step_wait()
        obs, infos = self._observe(obs), list(infos)
        self.ret = self.gamma * self.ret + np.asarray(rewards)
        if self.ret_rms:
            self.ret_rms.update(self.ret)
            rewards = np.clip(rewards / np.sqrt(self.ret_rms.var + self.epsilon), -self.cliprew, self.cliprew)
        for i in np.flatnonzero(dones):
            if (last := last_observation(infos[i])) is not None:
                infos[i] = EndingInfo(infos[i], self.normalize(last))
            self.ret[i] = 0
        return obs, rewards, dones, infos

    def _observe(self, obs: Any) -> Any:
        if self.ob_rms:
            self.ob_rms.update(obs)
        return self.normalize(obs)

    def normalize(self, obs: Any) -> Any:
        if not self.ob_rms:
            return obs
        return np.clip((obs - self.ob_rms.mean) / np.sqrt(self.ob_rms.var + self.epsilon), -self.clipob, self.clipob)
