from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from augray.analysis import METRICS, add_test_score, analyze_predictions
from augray.config.ensembles import ShipRule
from augray.errors import IncompleteError, InputError
from tests.analysis.simulation import SimulatedSweep, analyze_sweep, replace_candidate

SMALL_SWEEP = SimulatedSweep(methods=4, images=600, gains=(0.06, -0.25))


def test_named_ensemble_averages_member_probabilities():
    data = replace(SMALL_SWEEP, replicates=2).generate_data(0)
    members = [("m1", 0), ("m1", 1), ("none", 0)]
    result = analyze_predictions(data, metric="accuracy", ensembles={"custom": members}, ship=ShipRule())
    expected = np.mean([data.get_candidate(name).probabilities[replicate] for name, replicate in members], axis=0)
    np.testing.assert_allclose(result.get_row("custom").probabilities[0], expected, atol=1e-6)


def test_candidate_score_is_mean_of_replicate_scores():
    data = replace(SMALL_SWEEP, replicates=3, repeats=2).generate_data(0)
    is_correct = data.get_candidate("m1").probabilities.argmax(axis=2) == data.true_labels
    assert analyze_sweep(data).get_row("m1").scores["accuracy"] == pytest.approx(is_correct.mean())


def test_reserved_row_name_is_rejected():
    with pytest.raises(InputError, match='named "shipped"'):
        analyze_sweep(replace_candidate(SMALL_SWEEP.generate_data(0), "m1", name="shipped"))


def test_separate_test_set_is_scored_with_shipped_weights():
    result = analyze_sweep(SMALL_SWEEP.generate_data(0), rule="greedy")
    members = np.random.default_rng(0).dirichlet([1] * 3, (len(result.shipped.members), 50))
    test_result = add_test_score(result, np.arange(50), members)
    mean = np.average(members, axis=0, weights=[weight for _, weight in result.shipped.members])
    odds = np.exp(np.log(mean) / result.shipped.temperature)
    np.testing.assert_allclose(test_result.test.probabilities[0], odds / odds.sum(axis=1, keepdims=True), atol=1e-6)
    assert test_result.test.scores["accuracy"] == np.mean(mean.argmax(axis=1) == result.data.labels[:50])
    with pytest.raises(IncompleteError, match="predictions from"):
        add_test_score(result, np.arange(50), members[1:])


@pytest.mark.filterwarnings("error")
@given(
    st.builds(
        SimulatedSweep,
        methods=st.integers(0, 3),
        images=st.integers(12, 40),
        classes=st.sampled_from([2, 3, 30]),
        folds=st.integers(1, 3),
        repeats=st.integers(1, 2),
        replicates=st.integers(1, 2),
        groups=st.sampled_from([0, 3, 6]),
        single_label_groups=st.booleans(),
        accuracy=st.sampled_from([0.1, 0.8, 1.0]),
    ),
    st.sampled_from([name for name, metric in METRICS.items() if not metric.is_binary]),
)
def test_small_sweep_is_ranked_deterministically(sweep, metric):
    first, second = (analyze_sweep(sweep.generate_data(0), metric) for _ in range(2))
    ranking = [METRICS[metric].sign * row.scores[metric] for row in first.rows]
    assert ranking == pytest.approx(sorted(ranking, reverse=True))
    assert all(row.low - 1e-12 <= row.gain <= row.high + 1e-12 for row in first.rows if row.gain is not None)
    assert first.shipped == second.shipped
    assert [(row.name, row.low) for row in first.rows] == [(row.name, row.low) for row in second.rows]
