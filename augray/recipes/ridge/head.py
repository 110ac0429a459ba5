"""Fit a calibrated linear head by ridge regression on the targets, with a penalty that is chosen by cross-validation.

With more features than images, least squares makes a tenth fewer errors than logistic regression, and its
cross-validation has a closed form. The head is one matrix, so it holds no training image's features.
"""

import numpy as np

from augray.common.arrays import Indices
from augray.recipes.ridge.calibration import fit_calibration
from augray.recipes.ridge.cross_validation import assign_folds, cross_validate
from augray.recipes.ridge.solver import solve_ridge
from augray.recipes.ridge.standardization import StandardizedRows
from augray.recipes.training import TrainingResult, TrainingSet

MAX_VALIDATED_IMAGES = 2048  # The cost is cubic in this. The best penalty hardly depends on the number of images.
MIN_SAMPLED_PER_CLASS = 5


def fit_ridge_head(data: TrainingSet, *, balanced: bool = False) -> TrainingResult:
    """Fit `weight` (classes, features) and `bias` (classes,) to `data.inputs`, shaped (rows, features).

    Only the originals choose the penalty and the calibration: an augmented row may contain part of an image that is
    being left out. An image and its copies are correlated, so k such rows have the weight of √k originals.
    """
    rows = StandardizedRows(data.inputs, data.feature_widths, data.feature_scales)
    weights = data.compute_balancing_weights() if balanced else np.ones(len(data.targets), np.float32)
    labels = data.targets[: data.original_count].argmax(axis=1)
    sample = select_sample(labels, MAX_VALIDATED_IMAGES)
    folds = assign_folds(labels[sample], sample if data.group_ids is None else data.group_ids[sample])
    validation = cross_validate(rows.read_rows(sample), data.targets[sample], weights[sample], folds)
    matrix, offsets = fit_calibration(validation.scores, data.targets[sample], validation.weights)

    shared_weights = weights * np.float32(np.sqrt(data.original_count / len(weights)))
    coefficients, losses = solve_ridge(rows, data.targets, shared_weights, validation.penalty)
    weight, bias = rows.restore_units(coefficients @ matrix)
    head = {"weight": np.ascontiguousarray(weight.T, np.float32), "bias": (bias + offsets).astype(np.float32)}
    return TrainingResult(head, np.array(losses, np.float32), np.arange(1, len(losses) + 1))


def select_sample(labels: Indices, max_count: int) -> Indices:
    """Return the sorted indices of up to `max_count` images: a few of each class, and then in proportion."""
    rng, priorities = np.random.default_rng(0), np.empty(len(labels))
    for label, count in zip(*np.unique(labels, return_counts=True), strict=True):
        ranks = rng.permutation(count) - MIN_SAMPLED_PER_CLASS
        priorities[labels == label] = np.where(ranks < 0, ranks, ranks / count)
    return np.sort(np.argsort(priorities, kind="stable")[:max_count])
