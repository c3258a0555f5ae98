import numpy as np
import pytest
import tasks
import tensorflow as tf
from support import learn

from baselines_bnn.ddpg.averaging import Averaging
from baselines_bnn.nn.compiled import FlatView


def test_the_agent_is_the_mean_of_weights_that_learn_as_they_would_without_it():
    def weights_by_epoch(share):
        found = []
        keywords = {"callback": lambda names, _: found.append(names["agent"].snapshot().saved["state"]["actor"]["w0"])}
        learn("ddpg", tasks.Target(), 384, keywords, actor_averaging=share, actor_lr=0.01, noise_type="normal_0.2")
        return np.array(found[1:])

    latest, means = weights_by_epoch(0), weights_by_epoch(1)
    assert means == pytest.approx(latest.cumsum(axis=0) / np.arange(1, 7)[:, None, None], abs=1e-5)
    assert np.abs(means - latest).max() > 0.01


def test_the_mean_forgets_and_follows_what_is_assigned_between_epochs():
    weight = tf.Variable([0.0])
    averaging = Averaging(FlatView([weight]), share=0.05)
    with averaging.latest_weights(epoch=79):
        weight.assign([8.0])
    assert weight.numpy() == [2]
    weight.assign_add([100.0])
    with averaging.latest_weights(epoch=80):
        assert weight.numpy() == [108]
