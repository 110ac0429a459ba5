from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from augray.recipes.ridge import solver, standardization
from augray.recipes.ridge.cross_validation import assign_folds, cross_validate
from augray.recipes.ridge.head import fit_ridge_head, select_sample
from augray.recipes.softmax import predict_with_head
from augray.recipes.training import TrainingSet


def make_features(class_priors, row_count, *, separation=0.6, width=300):
    """Return correlated features and their one-hot targets."""
    rng = np.random.default_rng(0)
    labels = rng.choice(len(class_priors), row_count, p=class_priors)
    latents = rng.normal(size=(row_count, 20)) + separation * rng.normal(size=(len(class_priors), 20))[labels]
    features = latents @ rng.normal(size=(20, width)) + rng.normal(5, 1, (row_count, width))
    return features.astype(np.float32), np.eye(len(class_priors), dtype=np.float32)[labels]


def fit_predict(data, features, **options):
    return predict_with_head(fit_ridge_head(data, **options).weights, features)


def test_cross_validation_equals_refitting_without_each_fold():
    features, targets = make_features([0.5, 0.3, 0.2], 60)
    inputs = standardization.StandardizedRows(features, (), ()).read_rows(slice(None))
    weights, folds = np.linspace(0.5, 2, 60, dtype=np.float32), np.arange(60) % 4
    validation = cross_validate(inputs, targets, weights, folds)
    for fold in range(4):
        kept = folds != fold
        reference = Ridge(validation.penalty, fit_intercept=False).fit(inputs[kept], targets[kept], weights[kept])
        assert np.allclose(validation.scores[~kept], reference.predict(inputs[~kept]), atol=1e-3)


@pytest.mark.parametrize("is_large", [False, True])
def test_solver_matches_scikit_learn(monkeypatch, is_large):
    if is_large:
        monkeypatch.setattr(solver, "MAX_SAMPLED_ROWS", 150)
        monkeypatch.setattr(standardization, "MAX_CACHED_BYTES", 400_000)
    features, targets = make_features([0.5, 0.3, 0.2], 900)
    rows, weights = (
        standardization.StandardizedRows(features, (100, 200), (1, 0.5)),
        np.linspace(0.5, 2, 900, dtype=np.float32),
    )
    coefficients, losses = solver.solve_ridge(rows, targets, weights, 0.1)
    inputs, (weight, bias) = rows.read_rows(slice(None)), rows.restore_units(coefficients)
    expected = Ridge(0.1, fit_intercept=False).fit(inputs, targets, weights).predict(inputs)
    assert np.abs(features @ weight + bias - expected).max() < (0.05 if is_large else 1e-3)
    assert losses == sorted(losses, reverse=True)
    assert inputs[:, 0].std() == pytest.approx(2 * inputs[:, 200].std(), rel=1e-3)


@pytest.mark.parametrize("separation", [0, 0.3, 0.6])
def test_confidence_matches_accuracy_on_new_rows(separation):
    features, targets = make_features([0.25] * 4, 3000, separation=separation)
    probabilities = fit_predict(TrainingSet(features[:400], targets[:400], 400), features[400:])
    accuracy = (probabilities.argmax(axis=1) == targets[400:].argmax(axis=1)).mean()
    assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.06)


def test_groups_prevent_confidence_from_memorized_copies():
    features, targets = make_features([0.5, 0.5], 600, separation=0)
    group_ids = np.arange(400) % 100
    data = TrainingSet(features[group_ids], targets[group_ids], 400)
    assert fit_predict(data, features[100:]).max(axis=1).mean() > 0.8
    assert fit_predict(replace(data, group_ids=group_ids), features[100:]).max(axis=1).mean() < 0.62


def test_one_group_for_each_class_does_not_invert_the_predictions():
    features, targets = make_features([0.5, 0.5], 200)
    data = TrainingSet(features[:100], targets[:100], 100, group_ids=targets[:100].argmax(axis=1))
    assert (fit_predict(data, features[100:]).argmax(axis=1) == targets[100:].argmax(axis=1)).mean() > 0.85


@pytest.mark.parametrize("row_count", [4, 6, 12, 30, 100])
def test_calibration_without_signal_does_not_reverse_the_classes(row_count):
    features = np.random.default_rng(0).normal(size=(row_count, 2000)).astype(np.float32)
    labels = np.arange(row_count) % 2
    data = TrainingSet(features, np.eye(2, dtype=np.float32)[labels], row_count)
    assert np.array_equal(fit_predict(data, features).argmax(axis=1), labels)


def test_soft_labels_of_augmented_rows_shape_the_head():
    features, targets = make_features([0.5, 0.5], 100)
    new_row = features.mean(axis=0) + 20 * np.random.default_rng(1).normal(size=(1, 300)).astype(np.float32)

    def predict_new_row(soft_label):
        inputs = np.concatenate([features, new_row.repeat(100, axis=0)])
        data = TrainingSet(inputs, np.concatenate([targets, np.float32([soft_label] * 100)]), 100)
        return fit_predict(data, new_row)[0, 0]

    assert predict_new_row([0.3, 0.7]) < predict_new_row([0.55, 0.45]) < predict_new_row([0.7, 0.3])


def test_duplicated_rows_hardly_change_the_head():
    features, targets = make_features([0.5, 0.5], 200)
    tripled = TrainingSet(np.tile(features, (3, 1)), np.tile(targets, (3, 1)), 200)
    expected = fit_predict(TrainingSet(features, targets, 200), features)
    assert np.abs(fit_predict(tripled, features) - expected).mean() < 0.02


def test_balancing_raises_the_recall_of_a_rare_class():
    features, targets = make_features([0.92, 0.08], 4000, separation=0.3)
    data, rare_features = TrainingSet(features[:500], targets[:500], 500), features[500:][targets[500:, 1] == 1]
    recalls = [fit_predict(data, rare_features, balanced=value).argmax(axis=1).mean() for value in (False, True)]
    assert recalls[1] > recalls[0] + 0.15


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 40)), min_size=1, max_size=80))
def test_folds_keep_groups_whole(rows):
    labels, group_ids = np.array(rows).T
    folds = assign_folds(labels, group_ids)
    assert len({*zip(group_ids, folds, strict=True)}) == len({*group_ids})
    assert len({*folds}) == min(20, len({*group_ids}))


def test_sample_keeps_rare_classes_and_is_otherwise_proportional():
    labels = np.repeat([0, 1, 2], [6000, 3000, 4])
    assert np.bincount(labels[select_sample(labels, 314)]).tolist() == [205, 105, 4]


@given(st.integers(1, 12), st.integers(1, 30), st.integers(2, 5), st.sampled_from([0, 1e-6, 1, 1e4]), st.booleans())
def test_degenerate_features_and_an_absent_class_give_valid_probabilities(
    row_count, width, class_count, scale, balanced
):
    rng = np.random.default_rng(0)
    features = (scale * rng.random((row_count, width))).astype(np.float16)
    targets = np.eye(class_count, dtype=np.float32)[rng.integers(class_count - 1, size=row_count)]
    probabilities = fit_predict(TrainingSet(features, targets, row_count), features, balanced=balanced)
    assert np.allclose(probabilities.sum(axis=1), 1, atol=1e-5)
    assert (probabilities.argmax(axis=1) != class_count - 1).all()
