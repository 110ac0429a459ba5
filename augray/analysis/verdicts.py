"""Gains over the baseline, their confidence intervals, and the verdicts that follow from them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np
from scipy.special import stdtrit

from augray.analysis.evaluation_data import EvaluationData
from augray.analysis.metrics import METRICS, Metric, ReplicateScores, score_replicates
from augray.analysis.variance import GainVariances, SamplingDesign
from augray.common.arrays import Floats

FAMILYWISE_ERROR_RATE = 0.05
NEGLIGIBLE_GAIN = 0.01
POWER = 0.8
ASSUMED_TRAINING_DEVIATION = 0.01  # Between fine-tunes of one candidate, if neither folds nor replicates measure it.


class Verdict(StrEnum):
    HELPS = "helps"
    HURTS = "hurts"
    NO_REAL_DIFFERENCE = "no real difference"
    NO_REAL_GAIN = "no real gain"
    CANNOT_TELL = "cannot tell"
    BASELINE = "baseline"


@dataclass(frozen=True)
class Comparison:
    gain: float  # Positive if the row is better than its baseline, also where a lower score is better.
    low: float  # NaN, like `high` and `detectable`, if the held-out images form a single split group.
    high: float
    detectable: float  # The true gain that gets the verdict `helps` with probability POWER.
    covers_training: bool  # If False, the interval is conditional on the trained models.

    @property
    def verdict(self) -> Verdict:
        if self.low > 0:
            return Verdict.HELPS
        if self.high < 0:
            return Verdict.HURTS
        if self.high <= NEGLIGIBLE_GAIN:
            return Verdict.NO_REAL_DIFFERENCE if self.low >= -NEGLIGIBLE_GAIN else Verdict.NO_REAL_GAIN
        return Verdict.CANNOT_TELL


def compare_with_baselines(
    data: EvaluationData, metric: Metric, scores: Mapping[str, ReplicateScores], ensembles: Mapping[str, str]
) -> dict[str, Comparison]:
    """Compare each candidate with its baseline, and each key of `ensembles` with the baseline that it maps to.

    Candidates and ensembles are separate families of comparisons, so an ensemble changes no candidate's verdict.
    """
    candidates = {candidate.name: candidate.baseline for candidate in data.candidates if candidate.baseline is not None}
    design = SamplingDesign(data, metric)
    comparisons = {}
    for baseline in dict.fromkeys([*candidates.values(), *ensembles.values()]):
        candidate_names = [baseline, *(name for name in candidates if candidates[name] == baseline)]
        names = [*candidate_names, *(name for name in ensembles if ensembles[name] == baseline)]
        is_noisy = any(data.get_candidate(name).trains_backbone for name in candidate_names)
        assumed_deviation = ASSUMED_TRAINING_DEVIATION if is_noisy else 0
        variances = GainVariances(design, [scores[name] for name in names], len(candidate_names), assumed_deviation)
        for row, name in enumerate(names[1:], start=1):
            gain = float(scores[name].values.mean() - scores[baseline].values.mean())
            margin = detectable = np.nan
            if len(design.groups.sizes) > 1 and not np.isnan(gain):
                family_size = len(candidates if name in candidates else ensembles)
                error_rate = 1 - (1 - FAMILYWISE_ERROR_RATE) ** (1 / family_size)  # Šidák's correction.
                widest = max(
                    variances.list_estimates(row), key=lambda estimate: estimate.compute_quantile(1 - error_rate / 2)
                )
                margin = widest.compute_quantile(1 - error_rate / 2)
                detectable = margin + widest.compute_quantile(POWER)
            possible_gains = np.subtract(metric.signed_bounds, scores[baseline].values.mean())
            low, high = np.clip([gain - margin, gain + margin], *possible_gains).tolist()
            comparisons[name] = Comparison(gain, low, high, detectable, variances.covers_training)
    return comparisons


def compare_baselines(
    data: EvaluationData, metric: Metric, scores: Mapping[str, ReplicateScores]
) -> dict[str, tuple[str, Comparison]]:
    """Compare each further baseline with the first one of its training fraction, and return that one's name too.

    They differ in backbone, size or recipe, and are a family of their own. A row that is named just `none` is left
    out, as "none hurts" would be misread.
    """
    baselines = [candidate for candidate in data.candidates if candidate.baseline is None]
    baselines = [baselines[0], *(baseline for baseline in baselines[1:] if baseline.name != "none")]
    first_names = {baseline.settings.get("train_fraction"): baseline.name for baseline in reversed(baselines)}
    references = {baseline.name: first_names[baseline.settings.get("train_fraction")] for baseline in baselines}
    candidates = tuple(
        item if references[item.name] == item.name else replace(item, baseline=references[item.name])
        for item in baselines
    )
    comparisons = compare_with_baselines(replace(data, candidates=candidates), metric, scores, ensembles={})
    return {name: (references[name], comparison) for name, comparison in comparisons.items()}


def compute_wilson_interval(probabilities: Floats, data: EvaluationData) -> tuple[float, float]:
    """Return Wilson's interval for the accuracy of (replicates, predictions, classes), at the effective sample size."""
    scores = score_replicates(METRICS["accuracy"], probabilities, data)
    accuracy = float(scores.values.mean())
    groups = SamplingDesign(data, METRICS["accuracy"]).groups
    variance = np.square(groups.sum_influences(scores.influences.mean(axis=0))).sum()
    sample_size = groups.effective_count
    if variance > 1e-20:
        sample_size = min(accuracy * (1 - accuracy) / variance, data.held_out.image_count)
    shrinkage = stdtrit(groups.degrees_of_freedom, 1 - FAMILYWISE_ERROR_RATE / 2) ** 2 / sample_size
    centre, margin = accuracy + shrinkage / 2, np.sqrt(shrinkage * accuracy * (1 - accuracy) + shrinkage**2 / 4)
    return float((centre - margin) / (1 + shrinkage)), float((centre + margin) / (1 + shrinkage))
