"""The released place of names that are defined in runs.play."""

from baselines_bnn.runs.play import PlayOptions, play

__all__ = ["PlayOptions", "play"]
