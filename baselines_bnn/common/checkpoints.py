"""The released place of names that are defined in runs.checkpoints."""

from baselines_bnn.runs.checkpoints import read_manifest, restore, save

__all__ = ["read_manifest", "restore", "save"]
