"""Programs and files of release 1.0.0. What is under data/format1 was written by it: never write it again."""

import sys

import numpy as np
import pytest
from support import DATA

from baselines_bnn import evaluate, load
from baselines_bnn.cli.main import main
from baselines_bnn.errors import SavedFileError
from baselines_bnn.storage import pickles

WITH_CODE = DATA / "format1" / "with_code.npz"


def assert_is_the_model_with_code(agent):
    ob = [0.6, 0.8, -1.0]
    np.testing.assert_allclose(agent.predict(ob), [0.0793729], rtol=1e-5)
    np.testing.assert_allclose(agent.posterior(ob).samples[:, 0], [0.646554, -1.029020, -1.307845], rtol=1e-5)


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="needs the Python that saved it: .ci/wheel oldest")
def test_a_model_with_a_pickled_network_and_environment(capsys):
    assert_is_the_model_with_code(load(WITH_CODE, trust=True))
    assert main("play", [str(WITH_CODE), "--trust", "--episodes=1"]) == 0
    assert "in 200 steps" in capsys.readouterr().out


@pytest.mark.skipif(sys.version_info < (3, 14), reason="it may have been saved by this Python")
def test_on_a_later_python_it_opens_with_its_builder():
    import tensorflow as tf

    class Trunk(tf.Module):
        def __init__(self, shape):
            self.kernel = tf.Variable(tf.zeros([*shape, 5]))

        def __call__(self, x):
            return tf.sin(x @ self.kernel)

    with pytest.raises(SavedFileError, match=r"Python 3\.11 or 3\.12 or 3\.13.*network="):
        load(WITH_CODE, trust=True)
    agent = load(WITH_CODE, trust=True, network=Trunk)
    assert_is_the_model_with_code(agent)
    with pytest.raises(SavedFileError, match="--env"):
        evaluate(agent, episodes=1)
    assert list(evaluate(agent, "Pendulum", episodes=1).lengths) == [200]


def test_only_bytecode_needs_the_python_that_saved_it(monkeypatch):
    by_value, by_name = pickles.pickled(lambda: 7), pickles.pickled(np.tanh)
    assert pickles.unpickled(by_value, "")() == 7
    monkeypatch.setattr(pickles, "_PYTHON", "3.99")
    assert pickles.unpickled(by_name, "") is np.tanh
    with pytest.raises(SavedFileError, match=rf"under Python 3\.{sys.version_info.minor},"):
        pickles.unpickled(by_value, "")
