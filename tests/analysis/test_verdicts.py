"""Short versions of benchmarks/simulations.py, and the edge cases of the intervals."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from augray.analysis import METRICS, HeldOut, analyze_predictions
from augray.analysis.verdicts import Comparison, compute_wilson_interval
from augray.config.ensembles import ShipRule
from tests.analysis.simulation import (
    SimulatedSweep,
    analyze_sweep,
    compare_candidates,
    estimate_false_positive_rate,
    estimate_power,
    replace_candidate,
)

SWEEP_COUNT = 200
MAX_FALSE_POSITIVE_RATE = 0.05 + 2 * (0.05 * 0.95 / SWEEP_COUNT) ** 0.5


def compute_width(comparison):
    return comparison.high - comparison.low


@pytest.mark.parametrize(
    "sweep",
    [
        SimulatedSweep(),
        SimulatedSweep(training_noise=0.02),
        SimulatedSweep(training_noise=0.01, groups=10),
        SimulatedSweep(training_noise=0.02, groups=40),
        SimulatedSweep(training_noise=0.03, methods=1, folds=2),
        SimulatedSweep(training_noise=0.04, methods=4, images=500, repeats=3),
        SimulatedSweep(training_noise=0.03, methods=4, folds=1, replicates=3),
        SimulatedSweep(replicate_noise=0.03, methods=4, images=500, replicates=4),
        SimulatedSweep(replicate_noise=0.01, methods=19, images=480, replicates=2, replicated_methods=6),
        SimulatedSweep(training_noise=0.01, folds=1, trains_backbone=True),
    ],
)
def test_familywise_error_rate_is_controlled(sweep):
    assert estimate_false_positive_rate(sweep, SWEEP_COUNT) <= MAX_FALSE_POSITIVE_RATE


@pytest.mark.parametrize("metric", METRICS)
def test_familywise_error_rate_is_controlled_for_every_metric(metric):
    sweep = SimulatedSweep(methods=4, images=600, classes=2, rarest_class_ratio=0.2, training_noise=0.03)
    assert estimate_false_positive_rate(sweep, SWEEP_COUNT, metric) <= MAX_FALSE_POSITIVE_RATE


def test_five_point_gain_is_detected():
    assert estimate_power(SimulatedSweep(gains=(0.05,), training_noise=0.01), SWEEP_COUNT) >= 0.8


def test_detectable_gain_has_nominal_power():
    sweep = SimulatedSweep(methods=4, accuracy=0.6)
    detectable = np.mean([compare_candidates(sweep.generate_data(seed))["m1"].detectable for seed in range(20)])
    assert 0.7 <= estimate_power(replace(sweep, gains=(detectable,)), SWEEP_COUNT) <= 0.9


@pytest.mark.parametrize("metric", sorted(METRICS.keys() - {"calibration_error"}))
def test_verdict_accounts_for_metric_direction(metric):
    by_name = compare_candidates(SimulatedSweep(methods=4, classes=2, gains=(0.12, -0.2)).generate_data(0), metric)
    assert (by_name["m1"].verdict, by_name["m2"].verdict) == ("helps", "hurts")


def test_single_comparison_on_fixed_split_matches_paired_t_interval():
    data = SimulatedSweep(methods=1, folds=1).generate_data(0)
    none, method = (
        1.0 * (candidate.probabilities[0].argmax(axis=1) == data.true_labels) for candidate in data.candidates
    )
    comparison = compare_candidates(data)["m1"]
    assert (comparison.low, comparison.high) == pytest.approx(
        stats.ttest_rel(method, none).confidence_interval(), abs=2e-4
    )
    assert not comparison.covers_training


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [
        (0.001, 0.005, "helps"),
        (-0.3, -0.001, "hurts"),
        (-0.009, 0.009, "no real difference"),
        (-0.009, 0.011, "cannot tell"),
        (np.nan, np.nan, "cannot tell"),
    ],
)
def test_verdict_is_determined_by_interval_bounds(low, high, verdict):
    assert Comparison((low + high) / 2, low, high, 0.05, covers_training=True).verdict == verdict


@pytest.mark.parametrize(("images", "verdict"), [(30, "cannot tell"), (1500, "no real difference")])
def test_equivalence_verdict_requires_enough_images(images, verdict):
    data = SimulatedSweep(methods=1, images=images).generate_data(0)
    assert (
        compare_candidates(replace_candidate(data, "m1", probabilities=data.candidates[0].probabilities))["m1"].verdict
        == verdict
    )


def test_duplicated_images_and_replicates_do_not_narrow_interval():
    data = SimulatedSweep(methods=1, images=400, folds=1).generate_data(0)
    image_count, indices = len(data.paths), data.held_out.image_indices
    duplicated = replace(
        data,
        labels=np.tile(data.labels, 2),
        split_group_ids=np.tile(data.split_group_ids, 2),
        held_out=HeldOut.from_single_split(np.concatenate([indices, indices + image_count]), "test"),
        candidates=tuple(
            replace(candidate, probabilities=np.tile(candidate.probabilities, (3, 2, 1)))
            for candidate in data.candidates
        ),
    )
    assert compute_width(compare_candidates(duplicated)["m1"]) == pytest.approx(
        compute_width(compare_candidates(data)["m1"]), rel=0.02
    )


def test_outlier_candidate_does_not_widen_other_intervals():
    data = SimulatedSweep(methods=5, gains=(0.06,)).generate_data(0)
    collapsed = data.get_candidate("m2").probabilities.copy()
    collapsed[:, data.held_out.folds == "0"] = [1, 0, 0]
    before, after = compare_candidates(data), compare_candidates(replace_candidate(data, "m2", probabilities=collapsed))
    assert after["m1"].verdict == "helps"
    assert compute_width(after["m1"]) < 1.2 * compute_width(before["m1"])
    assert compute_width(after["m2"]) > 5 * compute_width(before["m2"])


def test_candidate_is_compared_with_its_own_baseline():
    data = SimulatedSweep(methods=3, gains=(0, -0.3, -0.15)).generate_data(0)
    data = replace_candidate(replace_candidate(data, "m2", baseline=None), "m3", baseline="m2")
    result = analyze_sweep(data)
    assert result.get_row("m3").gain == pytest.approx(0.15, abs=0.03)
    assert [result.get_row(name).verdict for name in ("m2", "m3", "all")] == ["hurts", "helps", ""]
    assert (result.get_row("m2").baseline, result.get_row("none").verdict) == ("none", "baseline")


def test_named_ensembles_do_not_change_candidate_intervals():
    data = SimulatedSweep(methods=3, images=300, training_noise=0.03).generate_data(0)
    pairs = {f"pair {index}": [("none", 0), (f"m{index}", 0)] for index in (1, 2, 3)}
    before, after = (
        analyze_predictions(data, metric="accuracy", ensembles=ensembles, ship=ShipRule()) for ensembles in ({}, pairs)
    )
    assert [row.low for row in after.method_rows] == pytest.approx([row.low for row in before.method_rows])


def test_single_test_group_gives_no_interval():
    comparison = compare_candidates(SimulatedSweep(methods=1, folds=1, groups=1, gains=(0.1,)).generate_data(0))["m1"]
    assert np.isnan(comparison.low)
    assert comparison.verdict == "cannot tell"


@pytest.mark.parametrize("sweep", [SimulatedSweep(methods=0, images=300), SimulatedSweep(methods=0, groups=20)])
def test_accuracy_interval_covers_true_accuracy(sweep):
    samples = (sweep.generate_data(seed) for seed in range(3 * SWEEP_COUNT))
    intervals = [compute_wilson_interval(data.candidates[0].probabilities, data) for data in samples]
    assert np.mean([low < sweep.accuracy < high for low, high in intervals]) >= 0.92
    assert np.mean([high - low for low, high in intervals]) < 0.1


@pytest.mark.parametrize("metric", ["accuracy", "brier"])
def test_interval_holds_only_possible_scores(metric):
    result = analyze_sweep(SimulatedSweep(methods=1, images=12, folds=2, accuracy=1).generate_data(0), metric)
    row, baseline = result.get_row("m1"), result.get_row("none").scores[metric]
    scores = [baseline + METRICS[metric].sign * gain for gain in (row.low, row.high)]
    assert sorted(scores) == pytest.approx(np.clip(sorted(scores), 0, 1))
    assert row.high - row.low > 0.1


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [(-0.009, 0.009, "no real difference"), (-0.03, 0.009, "no real gain"), (-0.009, 0.02, "cannot tell")],
)
def test_interval_that_includes_zero_is_judged_by_its_ends(low, high, expected):
    assert Comparison((low + high) / 2, low, high, 0.05, covers_training=True).verdict == expected
