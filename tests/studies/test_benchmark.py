from studies.benchmark import cases, measure


def test_a_ratio_is_of_our_best_to_the_peers_best_within_rounds():
    results = [
        {"name": "ours × 1", "rounds": [9, 9, 9], "steps_per_s": 9},
        {"name": "ours × 16", "rounds": [80, 30, 90], "steps_per_s": 80},
        {"name": "slow", "rounds": [1, 1, 1], "steps_per_s": 1},
        {"name": "fast", "rounds": [10, 5, 10], "steps_per_s": 10},
    ]
    [found] = measure.compare(results, [cases.Ratio("ours", ("slow", "fast", "absent"))])
    assert [found[key] for key in ("against", "ratio", "lowest", "highest")] == ["fast", 8, 6, 9]
