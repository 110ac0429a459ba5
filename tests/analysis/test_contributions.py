from dataclasses import replace

import pytest

from augray.analysis.contributions import compute_contributions, estimate_doubling_factor, get_learning_curve
from tests.analysis.simulation import SimulatedSweep, analyze_sweep

START = {"recipe": "probe", "model": "a", "size": 112, "train_fraction": 1.0, "views": "none"}
ROWS = [  # The true gain, the baseline and the changed settings of `none`, m1, m2 and so on.
    (0, None, {}),
    (0.05, None, {"model": "b"}),
    (-0.1, None, {"size": 224}),
    (0.12, "m1", {"model": "b", "views": "mirror"}),
    (-0.2, None, {"train_fraction": 0.5}),
]


@pytest.fixture(scope="module")
def result():
    data = SimulatedSweep(methods=4, accuracy=0.7, gains=tuple(row[0] for row in ROWS[1:])).generate_data(0)
    candidates = [
        replace(candidate, baseline=baseline, settings=START | settings)
        for candidate, (_, baseline, settings) in zip(data.candidates, ROWS, strict=True)
    ]
    return analyze_sweep(replace(data, candidates=tuple(candidates)), rule="best")


def test_each_tried_choice_is_credited_with_its_own_gain(result):
    contributions = compute_contributions(result)
    assert [(item.step, item.row.name) for item in contributions] == [
        ("start", "none"),
        ("backbone", "m1"),
        ("size", "m1"),
        ("views", "m3"),
    ]
    assert [item.accuracy_change for item in contributions] == pytest.approx([0, 0.05, 0, 0.07], abs=0.025)


def test_learning_curve_has_the_fractions_of_the_first_network(result):
    assert get_learning_curve(result) == pytest.approx({0.5: 0.5, 1: 0.7}, abs=0.03)


@pytest.mark.parametrize(("errors", "expected"), [((0.25, 0.2), 0.8), ((0.1, 0.2), 1), ((0.8, 0.1), 0.5**0.5)])
def test_extrapolation_follows_the_curve_within_bounds(errors, expected):
    assert estimate_doubling_factor({0.5: 1 - errors[0], 1: 1 - errors[1]}) == pytest.approx(expected)
