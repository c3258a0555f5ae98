"""python -m studies.built_in: make one of the package's own agents from a run."""

import math
import sys
from pathlib import Path

import numpy as np

from baselines_bnn import load
from baselines_bnn.agents.detector import Detector
from baselines_bnn.cli import flags
from baselines_bnn.cli.failures import run_command
from baselines_bnn.storage.archives import BUILT_IN_AGENTS

_KNOWN_STATES = ("rank_state/familiar", "extras/calibration/states")
_ALARM_DIRECTIONS = f"extras/calibration/detector/{Detector._fields.index('directions')}"
_MOST_NUMBERS = 250_000  # in each set of known states; a Humanoid's would otherwise add 11 MB to the package


def shrink(path: Path) -> None:
    """Compress a calibrated model's file. Its weights, and so its actions and values, stay exactly as they are."""
    with np.load(path) as archive:
        arrays = dict(archive)
    for name in _KNOWN_STATES:
        stride = math.ceil(arrays[name].size / _MOST_NUMBERS)
        arrays[name] = arrays[name][::stride].astype(np.float32 if stride == 1 else np.float16)
    arrays[_ALARM_DIRECTIONS] = arrays[_ALARM_DIRECTIONS].astype(np.float32)
    np.savez_compressed(path, **arrays)


def main() -> None:
    parser = flags.Parser("python -m studies.built_in", "Calibrate a run's last policy, and put it into the package.")
    parser.add_argument("run", metavar="RUN", help="a run's folder, or a model's file")
    parser.add_argument("name", metavar="NAME", help="what follows builtin:, such as walker2d-ppo")
    parsed = parser.parse(sys.argv[1:])
    agent, path = load(parsed.run), BUILT_IN_AGENTS / f"{parsed.name}.npz"
    agent.calibrate()
    agent.save(path)
    shrink(path)


if __name__ == "__main__":
    run_command(main)
