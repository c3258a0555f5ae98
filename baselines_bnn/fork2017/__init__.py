"""The names, defaults and scripts of the paper's 2017 code, as adapters over baselines_bnn. See docs/migrating.md."""

from baselines_bnn.fork2017 import logger

__all__ = ["logger"]
