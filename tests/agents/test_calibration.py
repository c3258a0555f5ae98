import re
import shutil
import sys

import gymnasium
import numpy as np
import pytest
import tasks
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from support import DATA, ROOT, learn, succeed

from baselines_bnn import load
from baselines_bnn.agents.calibration import steps_of
from baselines_bnn.agents.conformal import Scores
from baselines_bnn.agents.episodes import play_episode
from baselines_bnn.cli.main import main
from baselines_bnn.envs.runner import Runner
from baselines_bnn.envs.spaces import ObservationCodec
from baselines_bnn.errors import BaselinesError, UsageError
from studies.uncertainty import study
from studies.uncertainty.changes import Change, Changing

GAMMA, LIMIT = 0.9, 40


class Ledge(gymnasium.Env):
    """Three coordinates wander. The reward is 2 + the first, and the body falls when that passes 1.1."""

    observation_space, action_space = spaces.Box(-np.inf, np.inf, (3,), np.float64), spaces.Box(-1, 1, (1,))

    def __init__(self, drift=0.0, onset=0):
        self.drift, self.onset = drift, onset

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.age = self.np_random.uniform(-1, 1, 3), 0
        return self.x, {}

    def step(self, action):
        reward, self.age = 2 + self.x[0], self.age + 1
        self.x = 0.9 * self.x + 0.3 * self.np_random.normal(size=3) + [0, 0, self.drift * (self.age > self.onset)]
        return self.x, reward, bool(self.x[0] > 1.1), self.age == LIMIT, {}


def episodes(agent, count, env=None):
    runner = Runner(env or Ledge())
    return [play_episode(agent.snapshot(), runner, seed) for seed in range(count)]


def watched(agent, episode, false_alarms=0.05):
    watch, following = agent.watch(false_alarms), [*episode.obs[1:], episode.last_ob]
    steps = zip(episode.obs, episode.actions, episode.rewards, following, strict=True)
    return watch, np.array([(watch.update(*step), watch.score) for step in steps])


@pytest.fixture(scope="module")
def agent():
    trained = learn("ppo", Ledge(), 64, gamma=GAMMA, mc_samples=4)
    trained.calibrate(Ledge(), episodes=800)
    return trained


@given(st.integers(0, 1000), st.integers(9, 40), st.sampled_from([0.1, 0.25, 0.5]))
def test_an_episode_that_is_left_out_passes_the_limit_no_more_often_than_promised(seed, count, misses):
    rng = np.random.default_rng(seed)
    scores = [rng.normal(rng.normal(), size=rng.integers(1, 9)) for _ in range(count + 1)]
    limits = [Scores.of(scores[:i] + scores[i + 1 :]).limit(misses, "") for i in range(len(scores))]
    assert np.mean([np.mean(own > limit) for own, limit in zip(scores, limits, strict=True)]) <= misses


def test_the_limit_of_peaks_is_their_order_statistic():
    peaks = Scores.of([np.array([float(n)]) for n in range(1, 100)])
    assert [peaks.limit(misses, "") for misses in (0.01, 0.05, 0.5)] == [99, 95, 50]
    with pytest.raises(UsageError, match="at least 398 episodes"):
        peaks.limit(0.005, "This")


@pytest.mark.training
def test_intervals_cover_the_return_that_follows_and_beat_a_constant(agent):
    fresh = episodes(agent, 400)
    returns = [np.array([GAMMA ** np.arange(len(e.obs) - t) @ e.rewards[t:] for t in range(len(e.obs))]) for e in fresh]
    assert 0.2 < np.mean([episode.cut for episode in fresh]) < 0.8
    widths = {}
    for level, timed in ((0.9, True), (0.5, True), (0.9, False)):
        ends = [agent.return_interval(e.obs, level, LIMIT - np.arange(len(e.obs)) if timed else None) for e in fresh]
        inside = [np.mean((low <= y) & (y <= high)) for (low, high), y in zip(ends, returns, strict=True)]
        assert np.mean(inside) == pytest.approx(level, abs=0.05)
        widths[level, timed] = np.mean([np.mean(high - low) for low, high in ends])
    assert widths[0.9, True] < widths[0.9, False] < np.ptp(np.quantile(np.concatenate(returns), [0.05, 0.95]))
    np.testing.assert_array_equal(agent.return_interval(np.zeros(3), steps_left=0), [[0], [0]])


@pytest.mark.training
def test_the_watch_keeps_its_false_alarms_and_names_a_drifting_entry(agent):
    assert np.mean([watched(agent, one, 0.2)[0].alarm for one in episodes(agent, 400)]) == pytest.approx(0.2, abs=0.08)
    for episode in (one for one in episodes(agent, 20, Ledge(drift=1.0, onset=15)) if len(one.obs) > 30):
        watch, steps = watched(agent, episode)
        assert watch.alarm and list(watch.suspects(1)) == ["obs[2]"]
        np.testing.assert_allclose(
            steps[:, 1], agent.snapshot().calibration.detector.scores(steps_of(agent, episode)), rtol=1e-4
        )
    watch = agent.watch()
    assert watch.update(np.zeros(3), [0.0], 2.0, [0, np.nan, 0]) and list(watch.suspects(1)) == ["obs[1]"]


@pytest.mark.training
def test_what_a_calibration_cannot_answer_is_refused(agent):
    for attempt, cause in (
        (lambda: agent.return_interval(np.zeros(3), 0.999), "at least 1,998 episodes"),
        (lambda: agent.watch(0.001), "at least 1,998 episodes"),
        (lambda: agent.return_interval(np.zeros(3), 90), "between 0 and 1"),
        (lambda: agent.return_interval(np.zeros(3), steps_left=41), "time limit of 40"),
        (lambda: agent.return_interval(np.zeros((3, 3)), steps_left=[1, 2]), "each of the 3"),
        (lambda: agent.return_interval(np.zeros(4)), "shape"),
        (lambda: agent.watch().update(np.zeros(3), np.zeros(2), 0, np.zeros(3)), "one action"),
        (lambda: agent.calibrate(tasks.make("Target")), "another task"),
        (lambda: agent.calibrate(Ledge(), episodes=1), "at least 2"),
    ):
        with pytest.raises(BaselinesError, match=cause):
            attempt()


@pytest.mark.training
def test_a_calibration_is_saved_and_training_makes_it_stale(agent, tmp_path):
    agent.save(tmp_path / "a.npz")
    loaded, [episode] = load(tmp_path / "a.npz"), episodes(agent, 1)
    np.testing.assert_array_equal(*(one.return_interval(episode.obs, 0.8, 7) for one in (agent, loaded)))
    np.testing.assert_array_equal(*(watched(one, episode)[1] for one in (agent, loaded)))
    learn("ppo", Ledge(), 64, {"load_path": tmp_path / "a.npz"}, gamma=GAMMA, mc_samples=4).save(tmp_path / "b.npz")
    changed = learn("ppo", Ledge(), 64, gamma=GAMMA, mc_samples=4)
    changed.load(tmp_path / "a.npz")
    changed.watch()
    changed.actor_variables[0].assign_add(np.ones(changed.actor_variables[0].shape))
    for stale in (changed, load(tmp_path / "b.npz")):
        for attempt in (stale.watch, lambda stale=stale: stale.return_interval(np.zeros(3))):
            with pytest.raises(UsageError, match="stale"):
                attempt()


@pytest.mark.training
def test_a_task_without_chance_has_exact_intervals_and_no_alarm_in_any_space():
    ob_space = spaces.Dict(arm=spaces.Box(-1, 1, (2, 1)), mode=spaces.Discrete(2, start=3))
    env = tasks.AnySpaces(ob_space, spaces.MultiDiscrete([2, 3]))
    agent = learn("trpo", env, 64, critic="plain", gamma=1.0)
    with pytest.raises(UsageError, match="not calibrated"):
        agent.watch()
    agent.calibrate(env, episodes=40)
    actions, watch = [agent.predict(ob) for ob in env.observations[:6]], agent.watch()
    for t, action in enumerate(actions):
        [low], [high] = agent.return_interval(env.observations[t])
        assert low <= np.sum(actions[t:]) <= high < low + 1
        assert not watch.update(env.observations[t], action, np.sum(action), env.observations[t + 1])
    with pytest.raises(UsageError, match="time limit"):
        agent.return_interval(env.observations[0], steps_left=3)
    assert ObservationCodec(ob_space).names() == [
        "obs['arm'][0, 0]", "obs['arm'][1, 0]", "obs['mode'] == 3", "obs['mode'] == 4"
    ]  # fmt: skip


@pytest.mark.training
def test_play_calibrates_and_draws_a_run_of_format_1(tmp_path, capsys):
    run = shutil.copytree(DATA / "format1" / "ddpg", tmp_path / "run")
    before = dict(np.load(run / "model.npz"))
    assert (
        main(
            "play", [str(run), "--calibrate", "--trust", "--episodes=38", "--max_steps=20", f"--plot={tmp_path}/a.png"]
        )
        == 0
    )
    assert "Notice" not in capsys.readouterr().err and (tmp_path / "a.png").exists()
    after, agent = dict(np.load(run / "model.npz")), load(run)
    np.testing.assert_equal(*({name: file[name] for name in before if name != "header"} for file in (before, after)))
    assert agent.calibrated().time_limit <= 20 and agent.calibrated().gamma == 0.99


@pytest.mark.training
def test_the_fallback_saves_most_of_a_faults_cost():
    output = succeed([sys.executable, ROOT / "docs" / "examples" / "fallback.py"]).stdout
    [sound, _], [alone, guarded] = (map(float, pair) for pair in re.findall(r"return (\S+) alone, (\S+) with", output))
    assert sound - guarded < (sound - alone) / 2


def test_a_change_begins_at_its_onset_and_ends_with_the_episode():
    def heights(change):
        env = Changing(gymnasium.make("Hopper-v5"), change, 3, np.ones(11), np.random.default_rng(0))
        return np.array([[env.reset(seed=0)[0][0], *(env.step(np.ones(3))[0][0] for _ in range(5))] for _ in range(2)])

    ordinary = heights(Change())
    for change in (Change(mass=1.5), Change(gravity=0.7), Change(motors=0.8), Change(noise=0.1)):
        assert ((heights(change) == ordinary) == [True] * 4 + [False] * 2).all()


def test_the_docs_have_the_tables_of_the_records(tmp_path):
    studies = study.run(tmp_path, ROOT / "results" / "questions", jobs=1)
    page = (ROOT / "docs" / "uncertainty.md").read_text()
    for table in (study.intervals, study.familiarity, study.detection, study.summary):
        assert all(f"| {' | '.join(row.values())} |" in page for row in table(studies))
