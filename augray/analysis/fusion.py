"""Sum-rule fusion of probabilities, and temperature scaling."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from augray.analysis.evaluation_data import EvaluationData
from augray.common.arrays import Floats, Indices
from augray.config.ensembles import ModelId
from augray.errors import IncompleteError

MIN_TEMPERATURE, MAX_TEMPERATURE = 0.1, 10.0


@dataclass(frozen=True)
class EnsembleWeights:
    """An ensemble's (model, weight) pairs, whose weights sum to 1, and its temperature."""

    members: list[tuple[ModelId, float]]
    temperature: float = 1.0

    @classmethod
    def from_votes(cls, model_ids: Sequence[ModelId]) -> EnsembleWeights:
        """Weight each model by the number of times that it occurs in `model_ids`."""
        return cls([(model_id, vote_count / len(model_ids)) for model_id, vote_count in Counter(model_ids).items()])

    @property
    def model_ids(self) -> tuple[ModelId, ...]:
        return tuple(model_id for model_id, _ in self.members)

    def fuse_probabilities(self, member_probabilities: Sequence[Floats] | Floats) -> Floats:
        """Fuse (members, images, classes), in the order of `members`, into (images, classes)."""
        if len(member_probabilities) != len(self.members):
            raise IncompleteError(
                f"the ensemble has {len(self.members)} members and predictions from {len(member_probabilities)}. "
                "Rerun the sweep to compute the missing predictions."
            )
        fused = np.zeros(member_probabilities[0].shape)
        for ((name, _), weight), probabilities in zip(self.members, member_probabilities, strict=True):
            if not np.isfinite(probabilities).all():
                raise IncompleteError(f'"{name}" predicted NaN or infinity, so it cannot be fused. Remove it.')
            fused += weight * probabilities
        if self.temperature != 1:
            fused **= 1 / self.temperature
            fused /= fused.sum(axis=1, keepdims=True)
        return fused.astype(np.float32)

    def predict_probabilities(self, data: EvaluationData, indices: Indices | slice = slice(None)) -> Floats:
        return self.fuse_probabilities([data.get_probabilities(model_id)[indices] for model_id in self.model_ids])


def fit_temperature(probabilities: Floats, labels: Indices, image_count: int) -> float:
    """Return the temperature that minimizes the log loss of `probabilities`, shaped (predictions, classes).

    `labels` are smoothed by 1 / (`image_count` + 2), as in Platt scaling. Without that, a validation set with no error
    would drive every confidence to 1.
    """
    logits = np.log(np.maximum(probabilities, 1e-30), dtype=np.float64)
    logits -= logits.max(axis=1, keepdims=True)
    true_logits = logits[np.arange(len(labels)), labels]
    mean_other_logits = (logits.sum(axis=1) - true_logits) / (logits.shape[1] - 1)
    target_logit = np.mean(true_logits + (mean_other_logits - true_logits) / (image_count + 2))

    # The loss is convex in the inverse temperature: Newton's method, with bisection when a step leaves the bracket.
    # Not scipy.optimize, whose import alone adds 0.1 s to a rerun of 1.5 s.
    low, high = 1 / MAX_TEMPERATURE, 1 / MIN_TEMPERATURE
    inverse = 1.0
    for _ in range(50):
        softmax = np.exp(inverse * logits)
        softmax *= 1 / softmax.sum(axis=1, keepdims=True)
        expected_logits = np.einsum("ij,ij->i", softmax, logits)
        slope = expected_logits.mean() - target_logit
        curvature = np.mean(np.einsum("ij,ij,ij->i", softmax, logits, logits) - expected_logits**2)
        low, high = (low, inverse) if slope > 0 else (inverse, high)
        step = slope / max(curvature, 1e-12)
        if min(abs(step), high - low) < 1e-6:
            break
        inverse = inverse - step if low < inverse - step < high else np.sqrt(low * high)
    return round(float(1 / inverse), 4)
