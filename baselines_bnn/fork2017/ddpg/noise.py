"""The same as baselines_bnn.ddpg.noise."""

import numpy as np  # the fork's script has NumPy only from `import *` of this module

from baselines_bnn.ddpg.noise import (
    ActionNoise,
    AdaptiveParamNoiseSpec,
    NormalActionNoise,
    OrnsteinUhlenbeckActionNoise,
)

__all__ = ["ActionNoise", "AdaptiveParamNoiseSpec", "NormalActionNoise", "OrnsteinUhlenbeckActionNoise", "np"]
