import itertools

import pytest
import tasks  # noqa: F401

from studies.race import entries, standings, worker


def test_a_run_arrives_at_the_second_of_two_good_evaluations_in_a_row(monkeypatch):
    clock = itertools.count(0, 10)
    monkeypatch.setattr(worker.time, "process_time", lambda: next(clock))  # so each evaluation takes 10 s too
    judge = worker.Judge({"env": "Target-v0", "threshold": -5, "limit_seconds": 1e3, "success": None})
    good, bad = (lambda: lambda ob: 2 + ob), (lambda: lambda ob: 0 * ob)
    assert [judge.is_over(1, policy) for policy in (good, bad, good, good)] == [False, False, False, True]
    assert judge.arrived == 30


@pytest.mark.parametrize("arrivals, expected", [((60, 120, None), (2, False)), ((60, None, None), (40, True))])
def test_the_median_is_a_lower_bound_if_runs_that_did_not_arrive_decide_it(arrivals, expected):
    runs = [{"arrived": time, "threshold": 1, "points": [{"seconds": 2400}]} for time in arrivals]
    assert standings.minutes(runs) == expected


@pytest.mark.parametrize(
    "ours, theirs, expected", [(False, False, "4.0"), (False, True, "> 4.0"), (True, False, "< 4.0"), (True, True, "")]
)
def test_a_lower_bound_on_either_side_bounds_the_lead(ours, theirs, expected):
    assert standings.lead(standings.Time(10, ours), standings.Time(40, theirs)) == expected


@pytest.mark.parametrize("course", ["Walker2d", "HalfCheetah", "Humanoid"])
@pytest.mark.parametrize("algorithm", ["ddpg", "ppo", "trpo"])
def test_ours_meets_one_peer_of_its_class(algorithm, course):
    ours, peer = (entry for entry in entries.entries(algorithm, course) if entries.is_finalist(entry, course))
    assert (ours.library, ours.algorithm) == ("ours", algorithm)
    assert peer.library != "ours"
