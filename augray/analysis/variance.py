"""The variance of a gain, from the sampling of images and from training.

Training variance is the variance between folds or replicates in excess of what their images explain. A few folds
estimate it poorly, so the candidates that share a baseline pool their estimates. See docs/statistics.md.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtri, stdtrit

from augray.analysis.evaluation_data import EvaluationData, factorize_pairs, factorize_values
from augray.analysis.metrics import Metric, ReplicateScores
from augray.common.arrays import Indices

OUTLIER_P_VALUE = 0.01  # A candidate with significantly higher variance is not pooled, and so widens no other interval.


@dataclass(frozen=True)
class VarianceEstimate:
    variance: float
    degrees_of_freedom: float

    def compute_quantile(self, probability: float) -> float:
        """Return a quantile of the estimation error, which has a scaled t distribution."""
        return float(stdtrit(self.degrees_of_freedom, probability) * np.sqrt(max(self.variance, 0)))


@dataclass(frozen=True)
class TrainingVariance:
    """The variance `observed` between models, of which `explained` is already included in another estimate."""

    observed: float
    explained: float
    degrees_of_freedom: float

    def add_to_estimate(self, base: VarianceEstimate) -> VarianceEstimate:
        """Return the total variance, with Satterthwaite's degrees of freedom."""
        variance = base.variance + self.observed - self.explained
        # An underestimate of `observed` would also overstate the degrees of freedom, so one standard error is added.
        inflated = self.observed * (1 + np.sqrt(2 / self.degrees_of_freedom))
        effective = variance**2 / (base.variance**2 / base.degrees_of_freedom + inflated**2 / self.degrees_of_freedom)
        return VarianceEstimate(variance, max(effective, min(base.degrees_of_freedom, self.degrees_of_freedom)))


class Clusters:
    """A partition of the predictions into clusters with correlated errors, such as patients or folds."""

    def __init__(self, cluster_ids: np.ndarray, stratum_ids: Indices) -> None:
        self.ids = factorize_values(cluster_ids)
        self.sizes = np.bincount(self.ids)
        cell_ids = factorize_pairs(self.ids, stratum_ids)
        # Influences are centred within a stratum, which shrinks a cluster's sum by its fraction of the stratum.
        stratum_fractions = np.bincount(cell_ids)[cell_ids] / np.bincount(stratum_ids)[stratum_ids]
        leverages = np.bincount(self.ids, stratum_fractions) / self.sizes
        self._corrections = 1 / np.sqrt(1 - np.minimum(leverages, 0.99))
        self.effective_count = float(self.sizes.sum() ** 2 / np.square(self.sizes).sum())
        self.degrees_of_freedom = max(self.effective_count * (1 - float(leverages.mean())), 1)

    def sum_influences(self, influences: np.ndarray) -> np.ndarray:
        """Sum (predictions,) into (clusters,). The squares of the result sum to the variance of the score."""
        return np.bincount(self.ids, influences) * self._corrections

    def compute_difference_variances(self, influences_by_row: Sequence[np.ndarray]) -> np.ndarray:
        sums = np.array([self.sum_influences(influences) for influences in influences_by_row])
        covariance = sums @ sums.T
        return np.maximum(np.add.outer(covariance.diagonal(), covariance.diagonal()) - 2 * covariance, 0)


class SamplingDesign:
    """The predictions clustered by split group, by split, and by both."""

    def __init__(self, data: EvaluationData, metric: Metric) -> None:
        held_out = data.held_out
        labels = data.true_labels if metric.is_stratified else np.zeros(len(held_out), np.int64)
        stratum_ids = factorize_pairs(held_out.repeats, labels)
        self.groups = Clusters(data.split_group_ids[held_out.image_indices], stratum_ids)
        self.splits = Clusters(held_out.split_ids, stratum_ids)
        self.groups_in_splits = Clusters(factorize_pairs(self.groups.ids, held_out.split_ids), stratum_ids)
        self.has_folds = held_out.fold_count > 1

        stratum_sizes = np.unique_counts(labels[held_out.indices_by_repeat[0]]).counts
        self._max_influence = 1 / (len(stratum_sizes) * stratum_sizes.min())  # Of one image on a proportion.
        self._mean_group_size = held_out.image_count / len(self.groups.sizes)

    def estimate_sampling_variance(self, influences: np.ndarray) -> VarianceEstimate:
        squares = np.square(self.groups.sum_influences(influences))
        # The degrees of freedom are lower if a few groups contribute most of the variance, as with rare errors.
        effective = 2 * squares.sum() ** 2 / (len(squares) * squares.var()) if squares.var() > 0 else np.inf
        # Candidates that agree on every sampled image may still differ. So one pseudo-observation of a disagreement is
        # added, and the variance is at least that of one group of such observations.
        variance = max(squares.sum() + self._max_influence**2, self._mean_group_size * self._max_influence**2)
        return VarianceEstimate(float(variance), min(self.groups.degrees_of_freedom, effective))


class GainVariances:
    """The variances of the gains of result rows over their common baseline.

    `scores` has the baseline first, then the other candidates, then the ensembles. Training variance is pooled over
    the first `candidate_count` rows, and the ensembles use that estimate. Without folds or replicates, each model's
    score is taken to vary by `assumed_deviation`.
    """

    def __init__(
        self, design: SamplingDesign, scores: Sequence[ReplicateScores], candidate_count: int, assumed_deviation: float
    ) -> None:
        self._design, self._assumed_deviation = design, assumed_deviation
        self._replicate_counts = np.array([len(score.values) for score in scores])
        self._influences = [score.influences.mean(axis=0) for score in scores]
        self._between_splits = self._estimate_split_variances(candidate_count) if design.has_folds else []
        self._between_replicates = self._estimate_replicate_variances(scores)
        self.covers_training = bool(self._between_splits or self._between_replicates)

    def list_estimates(self, row: int) -> list[VarianceEstimate]:
        """Return the variance of the gain of `scores[row]` without training variance, then with each source of it.

        The caller uses the widest interval, so that folds that agree by chance cannot reduce the sampling variance.
        """
        sampling = self._design.estimate_sampling_variance(self._influences[row] - self._influences[0])
        replicates = self._between_replicates[row] if self._between_replicates else None
        if not self._between_splits:
            assumed = replace(sampling, variance=sampling.variance + 2 * self._assumed_deviation**2)
            return [sampling, replicates.add_to_estimate(sampling) if replicates else assumed]
        total = self._between_splits[row].add_to_estimate(sampling)
        if not replicates:
            return [sampling, total]
        # All folds of a replicate use the same augmentation seed, so only replicates reveal the variance due to it.
        # A few replicates often underestimate it, and all rows share the estimate, so one standard error is added.
        excess = replicates.observed * (1 + np.sqrt(2 / replicates.degrees_of_freedom)) - replicates.explained
        seed_variance = TrainingVariance(max(float(excess), 0), 0, replicates.degrees_of_freedom)
        return [sampling, total, seed_variance.add_to_estimate(total)]

    def _estimate_split_variances(self, candidate_count: int) -> list[TrainingVariance]:
        observed = self._design.splits.compute_difference_variances(self._influences)  # (rows, rows)
        explained = self._design.groups_in_splits.compute_difference_variances(self._influences)
        degrees_of_freedom = self._design.splits.degrees_of_freedom
        unpooled = [TrainingVariance(*pair, degrees_of_freedom) for pair in zip(observed[0], explained[0], strict=True)]
        if candidate_count < 2:
            return unpooled

        candidates = np.arange(candidate_count)
        median_observed, median_explained = (
            np.array([np.median(variances[row, candidates[candidates != row]]) for row in range(len(variances))])
            for variances in (observed, explained)
        )
        is_inlier = ~_find_outliers(median_observed, median_explained, np.array(degrees_of_freedom), candidates)
        pool = np.flatnonzero(is_inlier[candidates])
        if len(pool) < 2 or not is_inlier[0]:
            return unpooled
        pooled_observed, pooled_explained = (
            variances[np.ix_(pool, pool)].sum() / (len(pool) * (len(pool) - 1)) for variances in (observed, explained)
        )
        # Averaging replicates reduces variance, so the estimate is scaled up for a row with fewer than the pool has.
        counts = self._replicate_counts
        scales = np.maximum((1 / counts + 1 / counts[0]) / np.mean(2 / counts[pool]), 1)
        return [
            TrainingVariance(scale * pooled_observed, scale * pooled_explained, degrees_of_freedom * (len(pool) - 1))
            if is_inlier[row]
            else unpooled[row]
            for row, scale in enumerate(scales)
        ]

    def _estimate_replicate_variances(self, scores: Sequence[ReplicateScores]) -> list[TrainingVariance]:
        replicated_rows = np.flatnonzero(self._replicate_counts > 1)
        if not len(replicated_rows):
            return []
        clusters = self._design.splits if self._design.has_folds else self._design.groups
        observed, explained = np.zeros((2, len(scores)))
        degrees_of_freedom = self._replicate_counts - 1
        for row in replicated_rows.tolist():
            deviations = scores[row].influences - self._influences[row]
            observed[row] = scores[row].values.var(ddof=1)
            explained[row] = (
                sum(np.square(clusters.sum_influences(deviation)).sum() for deviation in deviations)
                / degrees_of_freedom[row]
            )

        is_inlier = ~_find_outliers(observed, explained, np.maximum(degrees_of_freedom, 1), replicated_rows)
        is_pooled = is_inlier & (degrees_of_freedom > 0)
        for variances in (observed, explained):
            variances[is_inlier] = np.average(variances[is_pooled], weights=degrees_of_freedom[is_pooled])
            variances /= self._replicate_counts
        degrees_of_freedom[is_inlier] = degrees_of_freedom[is_pooled].sum()
        return [
            TrainingVariance(
                observed[row] + observed[0],
                explained[row] + explained[0],
                float(min(degrees_of_freedom[row], degrees_of_freedom[0])),
            )
            for row in range(len(scores))
        ]


def _find_outliers(
    observed: np.ndarray, explained: np.ndarray, degrees_of_freedom: np.ndarray, reference_rows: Indices
) -> np.ndarray:
    """Return a mask of the rows whose variance significantly exceeds the median of `reference_rows` (chi-squared)."""
    median_ratio = chdtri(degrees_of_freedom, 0.5) / degrees_of_freedom
    median_excess = max(float(np.median((observed / median_ratio - explained)[reference_rows])), 0)
    return observed > (explained + median_excess) * chdtri(degrees_of_freedom, OUTLIER_P_VALUE) / degrees_of_freedom
