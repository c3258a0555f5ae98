from baselines_bnn.experiments.benchmark import cases, measure


def test_a_ratio_is_taken_within_rounds_against_the_fastest_peer():
    results = [
        {"name": "ours", "rounds": [80, 30, 90], "steps_per_s": 80},
        {"name": "slow", "rounds": [1, 1, 1], "steps_per_s": 1},
        {"name": "fast", "rounds": [10, 5, 10], "steps_per_s": 10},
    ]
    [found] = measure.compare(results, [cases.Ratio("ours", ("slow", "fast", "absent"), 7)])
    assert [found[key] for key in ("against", "ratio", "lowest", "highest")] == ["fast", 8, 6, 9]
