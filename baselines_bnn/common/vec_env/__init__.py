"""Several copies of an environment, stepped together in baselines' protocol."""

from baselines_bnn.common.vec_env.dummy_vec_env import DummyVecEnv
from baselines_bnn.common.vec_env.subproc_vec_env import SubprocVecEnv
from baselines_bnn.common.vec_env.vec_env import VecEnv, VecEnvWrapper
from baselines_bnn.common.vec_env.vec_frame_stack import VecFrameStack
from baselines_bnn.common.vec_env.vec_monitor import VecMonitor
from baselines_bnn.common.vec_env.vec_normalize import VecNormalize

__all__ = ["DummyVecEnv", "SubprocVecEnv", "VecEnv", "VecEnvWrapper", "VecFrameStack", "VecMonitor", "VecNormalize"]
