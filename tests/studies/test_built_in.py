import numpy as np

from baselines_bnn import load
from studies import built_in


def test_shrinking_thins_the_known_states_and_changes_no_action_or_interval(tmp_path, monkeypatch):
    agent, path = load("builtin:walker2d-ppo"), tmp_path / "model.npz"
    agent.save(path)
    size, obs = path.stat().st_size, agent.known_states[:50]
    monkeypatch.setattr(built_in, "_MOST_NUMBERS", 10_000)
    built_in.shrink(path)
    small = load(path)
    assert path.stat().st_size < 0.7 * size and 500 < len(small.known_states) <= 2 * 10_000 / 17
    np.testing.assert_equal(small.predict(obs), agent.predict(obs))
    np.testing.assert_equal(small.return_interval(obs), agent.return_interval(obs))
