"""python tests/every_setting.py [ALGORITHM…]: whether each setting changes a short run. Too slow for CI."""

import sys
import tempfile
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import numpy as np
from other_values import other_values
from support import SMALL, TIMINGS, progress

from baselines_bnn import train


def outcome(algorithm, settings):
    """The weights; and the log, for the settings that are about it."""
    base = {"env": "tasks:Target", "num_timesteps": 128, "keep_prob_V": 0.6, "mc_samples": 4, **SMALL[algorithm]}
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(StringIO()):
        train(algorithm, log_dir=folder, **base | settings)
        arrays = np.load(Path(folder, "model.npz"))
        weights = b"".join(arrays[name].tobytes() for name in arrays if name.startswith("state/"))
        return weights, progress(folder).drop(columns=TIMINGS, errors="ignore").to_csv()


idle = []
for algorithm in sys.argv[1:] or SMALL:
    usual = outcome(algorithm, {})
    for name, settings in other_values(algorithm).items():
        if name == "local_sgd":  # it needs several ranks
            continue
        needed = {key: value for key, value in settings.items() if key != name}
        part = int("eval" in name or name == "log_info")
        same = outcome(algorithm, settings)[part] == (outcome(algorithm, needed) if needed else usual)[part]
        print(algorithm, name, "CHANGES NOTHING" if same else "has an effect", flush=True)
        idle += [name] * same
sys.exit(bool(idle))
