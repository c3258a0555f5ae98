"""Programs and files of release 1.0.0. What is under data/format1 was written by it: never write it again."""

import importlib
import inspect
import json
import sys
from functools import reduce

import numpy as np
import pytest
from support import DATA

from baselines_bnn import load
from baselines_bnn.cli.main import main

# Module -> name -> its parameters, with = before a keyword-only one and ? after one that has a default.
NAMES = json.loads((DATA / "format1" / "names.json").read_text())


def test_every_name_is_at_its_old_place_with_its_arguments():
    for module, names in NAMES.items():
        for name, parameters in names.items():
            found = reduce(getattr, name.split("."), importlib.import_module(module))
            old = [word for word in (parameters or "").split() if word[0] != "*"]
            signature = inspect.signature(found) if parameters else inspect.Signature()
            positional = [word.strip("?") for word in old if word[0] != "="]
            assert list(signature.parameters)[: len(positional)] == positional, f"{module}.{name}"
            for words in (old, [word for word in old if word[-1] != "?"]):
                signature.bind(**dict.fromkeys(word.strip("=?") for word in words))


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="pickled code needs the Python that saved it")
def test_a_model_with_a_pickled_network_and_environment(capsys):
    path, ob = DATA / "format1" / "with_code.npz", [0.6, 0.8, -1.0]
    agent = load(path, trust=True)
    np.testing.assert_allclose(agent.predict(ob), [0.0793729], rtol=1e-5)
    np.testing.assert_allclose(agent.posterior(ob).samples[:, 0], [0.646554, -1.029020, -1.307845], rtol=1e-5)
    assert main("play", [str(path), "--trust", "--episodes=1"]) == 0
    assert "in 200 steps" in capsys.readouterr().out
