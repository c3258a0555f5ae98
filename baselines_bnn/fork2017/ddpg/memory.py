"""The same as baselines_bnn.ddpg.memory."""

from baselines_bnn.ddpg.memory import Memory, RingBuffer, array_min2d

__all__ = ["Memory", "RingBuffer", "array_min2d"]
