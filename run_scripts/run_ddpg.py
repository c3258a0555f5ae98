# PYTHON_ARGCOMPLETE_OK
"""The same as `baselines-bnn ddpg`; see --help."""

import sys

from baselines_bnn.cli.main import main

if __name__ == "__main__":
    sys.exit(main("ddpg"))
