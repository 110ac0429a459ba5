"""Cross-validate every penalty of ridge regression with one eigendecomposition."""

from dataclasses import dataclass

import numpy as np

from augray.common.arrays import Floats, Indices

PENALTIES = np.geomspace(10, 0.005, 12)  # For rows whose mean squared norm is 1.
DEFAULT_PENALTY = 0.2  # If there are too few groups to cross-validate.
FOLD_COUNT = 20


@dataclass(frozen=True)
class Validation:
    penalty: float
    scores: np.ndarray  # (rows, classes), each row from the regression without its fold.
    weights: np.ndarray  # (rows,), zero where that regression had no image of the row's class.


def assign_folds(labels: Indices, group_ids: Indices) -> Indices:
    """Return a fold for each image, such that groups stay whole and each class is spread over the folds."""
    _, first_rows, group_indices = np.unique(group_ids, return_index=True, return_inverse=True)
    ranks = np.argsort(np.lexsort((first_rows, labels[first_rows])))
    return ranks[group_indices] % FOLD_COUNT


def cross_validate(inputs: Floats, targets: Floats, weights: Floats, folds: Indices) -> Validation:
    """Return the penalty with the least weighted squared error on left-out folds, and its predictions.

    With A the inverse of the penalized Gram matrix, the residuals of a left-out fold f are (A_ff)⁻¹ (A targets)_f.
    """
    fold_rows = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
    outside_counts = targets.sum(axis=0) - (folds[:, None] == folds) @ targets
    validated_weights = weights * ((targets * outside_counts).sum(axis=1) > 0)
    if not validated_weights.any():
        return Validation(DEFAULT_PENALTY, targets, validated_weights)
    roots = np.sqrt(weights)[:, None]
    eigenvalues, eigenvectors = np.linalg.eigh(roots * (inputs @ inputs.T) * roots.T)
    rotated_targets = eigenvectors.T @ (roots * targets)

    def predict_left_out(penalty: float) -> Validation:
        scaled_vectors = eigenvectors / (np.maximum(eigenvalues, 0) + penalty)
        residuals = scaled_vectors @ rotated_targets
        for rows in fold_rows:
            residuals[rows] = np.linalg.solve(scaled_vectors[rows] @ eigenvectors[rows].T, residuals[rows])
        return Validation(penalty, targets - residuals / roots, validated_weights)

    validations = map(predict_left_out, PENALTIES.tolist())
    return min(validations, key=lambda item: item.weights @ np.square(item.scores - targets).sum(axis=1))
