"""The legacy command puts this folder on PYTHONPATH, so that a script's child processes have the old packages too."""

import json
import os
import runpy
import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec

_elsewhere = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
if (_hidden := PathFinder.find_spec("sitecustomize", _elsewhere)) and _hidden.origin:
    runpy.run_path(_hidden.origin)

if "BASELINES_BNN_LEGACY" in os.environ and find_spec("baselines_bnn"):  # the child may be another Python
    from baselines_bnn.legacy import hooks

    hooks.install(*json.loads(os.environ["BASELINES_BNN_LEGACY"]))
