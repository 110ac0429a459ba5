"""Classification metrics, each with the influence of every image on its value.

An image's influence is its first-order effect on the score. Influences sum to zero, and the variance of their sum is
the variance of the score, so one confidence interval serves every metric without resampling. scikit-learn's metrics
return no influences, and importing them takes 0.65 s.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from augray.analysis.evaluation_data import EvaluationData
from augray.common.arrays import Floats, Indices
from augray.errors import InputError, suggest_choice

ScoreAndInfluences = tuple[float, np.ndarray]  # The influences have the shape (images,).

CALIBRATION_BIN_COUNT = 15
MIN_PROBABILITY = float(np.finfo(np.float32).eps)  # Bounds the log loss of one image at about 16.


def _compute_mean(values: np.ndarray) -> ScoreAndInfluences:
    mean = values.mean(dtype=np.float64)
    return float(mean), (values - mean) / len(values)


def _compute_accuracy(probabilities: Floats, labels: Indices, positive_label: int) -> ScoreAndInfluences:
    return _compute_mean(probabilities.argmax(axis=1) == labels)


def _compute_balanced_accuracy(probabilities: Floats, labels: Indices, positive_label: int) -> ScoreAndInfluences:
    is_correct = probabilities.argmax(axis=1) == labels
    supports = np.bincount(labels)
    class_count = np.count_nonzero(supports)
    recalls = np.bincount(labels, is_correct) / np.maximum(supports, 1)
    return float(recalls.sum() / class_count), (is_correct - recalls[labels]) / (class_count * supports[labels])


def _compute_macro_f1(probabilities: Floats, labels: Indices, positive_label: int) -> ScoreAndInfluences:
    predicted_labels = probabilities.argmax(axis=1)
    is_correct = predicted_labels == labels
    totals = np.maximum(np.bincount(np.concatenate([labels, predicted_labels]), minlength=probabilities.shape[1]), 1)
    f1 = 2 * np.bincount(labels, is_correct, minlength=len(totals)) / totals
    class_count = len(np.unique(labels))
    influences = (2 * is_correct - f1[labels]) / totals[labels] - f1[predicted_labels] / totals[predicted_labels]
    return float(f1.sum() / class_count), influences / class_count


def _compute_auc(probabilities: Floats, labels: Indices, positive_label: int) -> ScoreAndInfluences:
    """Return the macro-averaged one-vs-rest AUC. The influences are DeLong's placement values, centred."""
    present_labels = np.unique(labels)
    area_sum, influences = 0.0, np.zeros(len(labels))
    if len(present_labels) < 2:
        return np.nan, influences
    if probabilities.shape[1] == 2:  # The two curves are identical, except for rounding near 1.
        present_labels = np.array([positive_label])
    for label, scores in zip(present_labels, probabilities.T[present_labels], strict=True):
        is_positive = labels == label
        positives, negatives = scores[is_positive], scores[~is_positive]
        area, positive_influences = _compute_mean(_compute_placements(positives, negatives))
        area_sum += area
        influences[is_positive] += positive_influences
        influences[~is_positive] -= _compute_mean(_compute_placements(negatives, positives))[1]
    return area_sum / len(present_labels), influences / len(present_labels)


def _compute_placements(scores: np.ndarray, reference_scores: np.ndarray) -> np.ndarray:
    """Return the fraction of `reference_scores` that lies below each of `scores`. A tie counts as one half."""
    reference_scores = np.sort(reference_scores)
    ranks = np.searchsorted(reference_scores, scores).astype(np.float64)
    is_tied = reference_scores.take(ranks.astype(np.int64), mode="clip") == scores
    ranks[is_tied] = (ranks[is_tied] + np.searchsorted(reference_scores, scores[is_tied], side="right")) / 2
    return ranks / len(reference_scores)


def _compute_log_loss(probabilities: Floats, labels: Indices, positive_label: int) -> ScoreAndInfluences:
    return _compute_mean(compute_negative_log_likelihood(probabilities[np.arange(len(labels)), labels]))


def _compute_brier(probabilities: Floats, labels: Indices, positive_label: int) -> ScoreAndInfluences:
    """Halved, so that it lies between 0 and 1 and, for two classes, is the usual Brier score."""
    squared_norms = np.einsum("ij,ij->i", probabilities, probabilities, dtype=np.float64)
    return _compute_mean((squared_norms + 1) / 2 - probabilities[np.arange(len(labels)), labels])


def compute_negative_log_likelihood(likelihoods: np.ndarray) -> np.ndarray:
    return -np.log(np.clip(likelihoods, MIN_PROBABILITY, 1), dtype=np.float64)


def _compute_calibration_error(probabilities: Floats, labels: Indices, positive_label: int) -> ScoreAndInfluences:
    confidences = probabilities.max(axis=1).astype(np.float64)
    residuals = (probabilities.argmax(axis=1) == labels) - confidences
    bins = np.minimum(confidences * CALIBRATION_BIN_COUNT, CALIBRATION_BIN_COUNT - 1).astype(np.int64)
    return _compute_mean(np.sign(np.bincount(bins, residuals))[bins] * residuals)


def _compute_sensitivity(probabilities: Floats, labels: Indices, positive_label: int) -> ScoreAndInfluences:
    is_positive = labels == positive_label
    recall, influences = np.nan, np.zeros(len(labels))
    if is_positive.any():
        recall, influences[is_positive] = _compute_mean(probabilities[is_positive].argmax(axis=1) == positive_label)
    return recall, influences


def _compute_specificity(probabilities: Floats, labels: Indices, positive_label: int) -> ScoreAndInfluences:
    return _compute_sensitivity(probabilities, labels, 1 - positive_label)


@dataclass(frozen=True)
class Metric:
    title: str
    compute_score: Callable[[Floats, Indices, int], ScoreAndInfluences]  # Takes the arguments of `compute_scores`.
    sign: int = 1  # -1 if lower is better.
    is_percentage: bool = True
    is_stratified: bool = False  # The weight of a class does not depend on its image count.
    is_binary: bool = False

    @property
    def signed_bounds(self) -> tuple[float, float]:
        """The worst and the best possible score, times `sign`."""
        highest = 1 if self.is_percentage else -float(np.log(MIN_PROBABILITY))
        return (0, highest) if self.sign > 0 else (-highest, 0)


METRICS = {
    "accuracy": Metric("accuracy", _compute_accuracy),
    "balanced_accuracy": Metric("balanced accuracy", _compute_balanced_accuracy, is_stratified=True),
    "macro_f1": Metric("macro F1", _compute_macro_f1, is_stratified=True),
    "auc": Metric("AUC", _compute_auc, is_stratified=True),
    "log_loss": Metric("log loss", _compute_log_loss, sign=-1, is_percentage=False),
    "brier": Metric("Brier score", _compute_brier, sign=-1),
    "calibration_error": Metric("calibration error", _compute_calibration_error, sign=-1),
    "sensitivity": Metric("sensitivity", _compute_sensitivity, is_stratified=True, is_binary=True),
    "specificity": Metric("specificity", _compute_specificity, is_stratified=True, is_binary=True),
}


def check_metric(name: str, class_count: int) -> None:
    """Raise `InputError` unless `name` is a key of `METRICS` that is defined for `class_count` classes."""
    if name not in METRICS:
        raise InputError(f'metric: there is no metric "{name}". {suggest_choice(name, METRICS)}')
    if METRICS[name].is_binary and class_count != 2:
        raise InputError(f'metric: "{name}" needs two classes, and the data has {class_count}. Use balanced_accuracy.')


def compute_scores(probabilities: Floats, labels: Indices, positive_label: int = 1) -> dict[str, float]:
    """Compute every metric that is defined for the number of classes.

    Args:
        probabilities: (images, classes).
        labels: (images,), the true class indices.
        positive_label: With two classes, the index of the class whose recall is the sensitivity.

    Returns:
        Scores by key of `METRICS`. Averages over classes omit those without images, and are NaN if none remains.

    >>> compute_scores(np.array([[0.9, 0.1], [0.6, 0.4]]), np.array([0, 1]))["accuracy"]
    0.5
    """
    return {
        name: metric.compute_score(probabilities, labels, positive_label)[0]
        for name, metric in METRICS.items()
        if probabilities.shape[1] == 2 or not metric.is_binary
    }


@dataclass(frozen=True)
class ReplicateScores:
    """One metric for each replicate, averaged over repeats and signed so that higher is better."""

    values: np.ndarray  # (replicates,)
    influences: np.ndarray  # (replicates, predictions)


def score_replicates(metric: Metric, probabilities: Floats, data: EvaluationData) -> ReplicateScores:
    repeats = data.held_out.indices_by_repeat
    values, influences = np.zeros(len(probabilities)), np.zeros(probabilities.shape[:2])
    for replicate in range(len(probabilities)):
        for indices in repeats:
            value, influences[replicate, indices] = metric.compute_score(
                probabilities[replicate, indices], data.true_labels[indices], data.positive_label
            )
            values[replicate] += value
    return ReplicateScores(metric.sign * values / len(repeats), metric.sign * influences / len(repeats))


def compute_mean_scores(probabilities: Floats, data: EvaluationData) -> dict[str, float]:
    """Score (replicates, predictions, classes) with every metric, and average over the replicates and repeats."""
    all_scores = []
    for indices in data.held_out.indices_by_repeat:
        labels = data.true_labels[indices]
        group_ids = _find_single_label_groups(data, data.held_out.image_indices[indices])
        for model_probabilities in probabilities[:, indices]:
            scores = compute_scores(model_probabilities, labels, data.positive_label)
            if group_ids is not None:
                group_scores = compute_scores(
                    *_average_groups(model_probabilities, labels, group_ids), data.positive_label
                )
                scores |= {f"group_{name}": score for name, score in group_scores.items()}
            all_scores.append(scores)
    return {name: float(np.mean([scores[name] for scores in all_scores])) for name in all_scores[0]}


def _find_single_label_groups(data: EvaluationData, image_indices: Indices) -> Indices | None:
    """Return each image's group ID, or None unless there are groups and no group has several labels."""
    if not any(data.groups):
        return None
    ids: dict[str | int, int] = {}
    group_ids = np.array([ids.setdefault(data.groups[index] or index, len(ids)) for index in image_indices.tolist()])
    group_label_pairs = np.unique(group_ids * len(data.classes) + data.labels[image_indices])
    return group_ids if len(group_label_pairs) == len(ids) < len(image_indices) else None


def _average_groups(probabilities: Floats, labels: Indices, group_ids: Indices) -> tuple[np.ndarray, Indices]:
    order = np.argsort(group_ids, kind="stable")
    _, starts, sizes = np.unique(group_ids[order], return_index=True, return_counts=True)
    return np.add.reduceat(probabilities[order], starts) / sizes[:, None], labels[order][starts]
