"""python -m baselines_bnn is baselines-bnn."""

import sys

from baselines_bnn.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
