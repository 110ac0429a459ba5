import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

from augray.common.arrays import ShardedArray
from augray.recipes import create_recipe
from augray.recipes.softmax import predict_with_head
from augray.recipes.training import TrainingSet


def make_correlated_features(class_priors, row_count=600, width=300):
    """Return features, labels and one-hot targets."""
    rng = np.random.default_rng(0)
    labels = rng.choice(len(class_priors), row_count, p=class_priors)
    latents = rng.normal(size=(row_count, 20)) + 0.4 * rng.normal(size=(len(class_priors), 20))[labels]
    features = latents @ rng.normal(size=(20, width)) + rng.normal(5, 1, (row_count, width))
    return features.astype(np.float32), labels, np.eye(len(class_priors), dtype=np.float32)[labels]


def train_head(data, regularisation=20, **recipe_fields):
    return (
        create_recipe("probe", regularisation=regularisation, **recipe_fields)
        .train(config=None, data=data, seed=0)
        .weights
    )


def fit_predict(features, targets, original_count=None, **recipe_fields):
    data = TrainingSet(features, targets, original_count or len(targets))
    return predict_with_head(train_head(data, **recipe_fields), features)


@pytest.mark.parametrize("balanced", [False, True])
def test_head_matches_converged_logistic_regression(balanced):
    features, labels, targets = make_correlated_features([0.7, 0.2, 0.1])
    standardized = (features - features.mean(axis=0)) / features.std(axis=0)
    alpha, class_weight = 20, "balanced" if balanced else None
    reference = LogisticRegression(alpha=alpha, class_weight=class_weight, tol=1e-7, max_iter=5000)
    expected = reference.fit(standardized.astype(float), labels).predict_proba(standardized)
    assert np.abs(fit_predict(features, targets, balanced=balanced) - expected).max() < 0.02


def test_head_reproduces_soft_labels():
    features = np.repeat(np.eye(2, dtype=np.float32), 50, axis=0)
    targets = np.repeat(np.float32([[0.7, 0.3], [0.1, 0.9]]), 50, axis=0)
    assert np.allclose(fit_predict(features, targets, regularisation=1e-3), targets, atol=0.01)


def test_duplicated_rows_do_not_weaken_the_penalty():
    features, _, targets = make_correlated_features([0.5, 0.5], row_count=200)
    probabilities = fit_predict(ShardedArray([features] * 3), np.tile(targets, (3, 1)), original_count=200)
    assert np.allclose(probabilities[:200], fit_predict(features, targets), atol=0.02)


def test_depth_four_is_scaled_down_only_if_it_is_the_widest():
    features, _, targets = make_correlated_features([0.5, 0.5], row_count=100, width=20)

    def compute_norm_ratio(depths, widths):
        """Compare the weights of the last and the first of four copies of the features."""
        weight = train_head(TrainingSet(np.tile(features, 4), targets, 100, widths), depths=depths)["weight"]
        return np.linalg.norm(weight[:, -20:]) / np.linalg.norm(weight[:, :20])

    assert compute_norm_ratio((3, 4), (20, 60)) < 0.5
    assert compute_norm_ratio((2, 3), (20, 60)) == pytest.approx(1, abs=0.01)
    assert compute_norm_ratio((3, 4), (40, 40)) == pytest.approx(1, abs=0.01)


@given(st.integers(1, 12), st.integers(1, 30), st.integers(2, 5), st.sampled_from([0, 1e-6, 1, 1e4]), st.booleans())
def test_degenerate_features_and_an_absent_class_give_valid_probabilities(
    row_count, width, class_count, scale, balanced
):
    rng = np.random.default_rng(0)
    features = (scale * rng.random((row_count, width))).astype(np.float16)
    targets = np.eye(class_count, dtype=np.float32)[rng.integers(class_count - 1, size=row_count)]
    probabilities = fit_predict(features, targets, balanced=balanced)
    assert np.allclose(probabilities.sum(axis=1), 1, atol=1e-5)
    assert (probabilities.argmax(axis=1) != class_count - 1).all()
