"""The confusion matrix, the overlap of errors between rows, and the most confident errors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from augray.analysis.evaluation_data import EvaluationData
from augray.analysis.results import ResultRow
from augray.common.arrays import Indices


@dataclass(frozen=True)
class Misclassification:
    image_index: int
    predicted_label: int
    confidence: float


def compute_confusion_matrix(row: ResultRow, data: EvaluationData) -> Indices:
    """Count the predictions of replicate 0 of `row` in all repeats, as (true classes, predicted classes)."""
    counts = np.zeros((len(data.classes), len(data.classes)), np.int64)
    np.add.at(counts, (data.labels[row.held_out.image_indices], row.probabilities[0].argmax(axis=1)), 1)
    return counts


def compute_error_overlaps(rows: Sequence[ResultRow], data: EvaluationData) -> np.ndarray:
    """Return the Jaccard index of the errors of each pair of `rows`, as (rows, rows). NaN if neither has an error."""
    is_error = np.array([row.probabilities[0].argmax(axis=1) != data.true_labels for row in rows], np.float64)
    intersections = is_error @ is_error.T
    unions = np.add.outer(intersections.diagonal(), intersections.diagonal()) - intersections
    return np.divide(intersections, unions, out=np.full_like(unions, np.nan), where=unions > 0)


def find_confident_errors(row: ResultRow, data: EvaluationData, max_count: int) -> list[Misclassification]:
    """Return the `max_count` most confident errors of `row`, with its probabilities averaged over repeats."""
    held_out = row.held_out
    sorted_repeats = [indices[np.argsort(held_out.image_indices[indices])] for indices in held_out.indices_by_repeat]
    probabilities = row.probabilities[0, sorted_repeats].mean(axis=0)
    image_indices = held_out.image_indices[sorted_repeats[0]]
    predicted_labels, confidences = probabilities.argmax(axis=1), probabilities.max(axis=1)
    errors = np.flatnonzero(predicted_labels != data.labels[image_indices])
    return [
        Misclassification(int(image_indices[index]), int(predicted_labels[index]), float(confidences[index]))
        for index in errors[np.argsort(-confidences[errors], kind="stable")[:max_count]]
    ]
