from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sklearn_metrics

from augray.analysis import METRICS, check_metric, compute_scores
from augray.errors import InputError
from tests.analysis.simulation import SimulatedSweep, analyze_sweep


def generate_predictions(seed, classes, images=200, ties=False):
    rng = np.random.default_rng(seed)
    labels = np.concatenate([np.arange(classes), rng.choice(classes, images - classes, p=rng.dirichlet([5] * classes))])
    odds = rng.integers(1, 5, (images, classes)) if ties else rng.random((images, classes))
    odds = odds * (1 + np.eye(classes)[labels])
    return odds / odds.sum(axis=1, keepdims=True), labels


@given(st.integers(0, 1000), st.integers(2, 6), st.booleans())
def test_scores_match_scikit_learn(seed, classes, ties):
    probabilities, labels = generate_predictions(seed, classes, ties=ties)
    predicted = probabilities.argmax(axis=1)
    ranking = probabilities[:, 1] if classes == 2 else probabilities
    expected = {
        "accuracy": sklearn_metrics.accuracy_score(labels, predicted),
        "balanced_accuracy": sklearn_metrics.balanced_accuracy_score(labels, predicted),
        "macro_f1": sklearn_metrics.f1_score(labels, predicted, average="macro"),
        "auc": sklearn_metrics.roc_auc_score(labels, ranking, multi_class="ovr"),
        "log_loss": sklearn_metrics.log_loss(labels, probabilities),
        "brier": sklearn_metrics.brier_score_loss(labels, probabilities, scale_by_half=True),
    }
    if classes == 2:
        expected["specificity"], expected["sensitivity"] = sklearn_metrics.recall_score(labels, predicted, average=None)
    scores = compute_scores(probabilities, labels)
    del scores["calibration_error"]
    assert scores == pytest.approx(expected)


def test_calibration_error_is_mean_gap_between_confidence_and_accuracy():
    probabilities = np.array([[0.9, 0.1]] * 4 + [[0.45, 0.55]] * 4)
    labels = np.array([0, 0, 1, 1, 1, 1, 1, 1])
    assert compute_scores(probabilities, labels)["calibration_error"] == pytest.approx((0.4 + 0.45) / 2)


@pytest.mark.parametrize("name", METRICS)
def test_influence_approximates_effect_of_duplicating_an_image(name):
    probabilities, labels = generate_predictions(0, 2 if METRICS[name].is_binary else 3, images=1000)
    score, influences = METRICS[name].compute_score(probabilities, labels, 1)
    for image in range(30):
        indices = np.append(np.arange(len(labels)), image)
        change = METRICS[name].compute_score(probabilities[indices], labels[indices], 1)[0] - score
        assert change == pytest.approx(influences[image], abs=0.02 * np.abs(influences).max())


def test_class_without_images_is_omitted_from_macro_averages():
    probabilities = np.array([[0.8, 0.1, 0.1], [0.1, 0.8, 0.1], [0.1, 0.1, 0.8], [0.1, 0.1, 0.8]])
    scores = compute_scores(probabilities, np.array([0, 0, 2, 2]))
    assert scores["balanced_accuracy"] == 0.75
    assert scores["macro_f1"] == pytest.approx((2 / 3 + 1) / 2)
    assert scores["auc"] == (0.75 + 1) / 2


def test_log_loss_is_finite_for_zero_probability():
    assert 15 < compute_scores(np.array([[1, 0]], np.float32), np.array([1]))["log_loss"] < 17


def test_positive_class_swaps_sensitivity_and_specificity():
    data = SimulatedSweep(methods=0, images=200, classes=2).generate_data(0)
    second, first = (analyze_sweep(replace(data, positive=name)).get_row("none").scores for name in (None, "class 0"))
    assert first["sensitivity"] == second["specificity"] != second["sensitivity"]


def test_group_scores_require_single_label_groups():
    sweep = SimulatedSweep(methods=0, images=120, groups=40, classes=2, accuracy=0.6)
    assert "group_accuracy" not in analyze_sweep(sweep.generate_data(0)).get_row("none").scores

    data = replace(sweep, single_label_groups=True).generate_data(0)
    group_ids, probabilities = data.split_group_ids[data.held_out.image_indices], data.candidates[0].probabilities[0]
    is_correct = [probabilities[group_ids == group_id].mean(axis=0).argmax() == group_id % 2 for group_id in range(40)]
    assert analyze_sweep(data).get_row("none").scores["group_accuracy"] == np.mean(is_correct)


@pytest.mark.parametrize(("metric", "message"), [("acuracy", 'mean "accuracy"'), ("sensitivity", "needs two classes")])
def test_unknown_or_inapplicable_metric_is_rejected(metric, message):
    with pytest.raises(InputError, match=message):
        check_metric(metric, class_count=3)
