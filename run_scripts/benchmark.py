"""Measure our speed beside other libraries; see --help."""

import sys
from pathlib import Path

from baselines_bnn.cli.failures import run_command

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parents[1]))  # studies/ is in the checkout, and is not installed
    from studies.benchmark.command import main

    run_command(lambda: main(sys.argv[1:], None))
