"""Programs and files of release 1.0.0. What is under data/format1 was written by it: never write it again."""

import sys

import numpy as np
import pytest
from support import DATA

from baselines_bnn import load
from baselines_bnn.cli.main import main


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="pickled code needs the Python that saved it")
def test_a_model_with_a_pickled_network_and_environment(capsys):
    path, ob = DATA / "format1" / "with_code.npz", [0.6, 0.8, -1.0]
    agent = load(path, trust=True)
    np.testing.assert_allclose(agent.predict(ob), [0.0793729], rtol=1e-5)
    np.testing.assert_allclose(agent.posterior(ob).samples[:, 0], [0.646554, -1.029020, -1.307845], rtol=1e-5)
    assert main("play", [str(path), "--trust", "--episodes=1"]) == 0
    assert "in 200 steps" in capsys.readouterr().out
