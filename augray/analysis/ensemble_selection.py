"""The rules that select an ensemble, and their cross-fitted predictions."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from augray.analysis.evaluation_data import EvaluationData
from augray.analysis.fusion import EnsembleWeights, fit_temperature
from augray.analysis.metrics import Metric, compute_negative_log_likelihood, score_replicates
from augray.analysis.verdicts import Verdict, compare_with_baselines
from augray.common.arrays import Floats
from augray.config.ensembles import ShipRule

DEFAULT_MAX_GREEDY_MEMBERS = 5
GREEDY_VOTES_PER_MEMBER = 3
SELECTION_ROW_NAMES = ("shipped", "selected", "best_single")


def cross_fit_selection(data: EvaluationData, metric: Metric, ship: ShipRule) -> tuple[dict[str, Floats], list[float]]:
    """Predict each split with ensembles that were selected without its images.

    Returns:
        The probabilities of each of `SELECTION_ROW_NAMES`, shaped (predictions, classes), and the accuracy of forward
        selection with 1, 2, ... members.
    """
    probabilities = {
        name: np.empty((len(data.held_out), len(data.classes)), np.float32) for name in SELECTION_ROW_NAMES
    }
    correct_counts = np.zeros(len(data.shippable_names))
    for indices, selection_data in data.iterate_splits():
        selector = EnsembleSelector(selection_data, metric, ship)
        for name, weights in selector.select_ensembles().items():
            probabilities[name][indices] = weights.predict_probabilities(data, indices)
        probability_sum = np.zeros((len(indices), len(data.classes)))
        for rank, name in enumerate(selector.forward_order):
            probability_sum += data.get_probabilities((name, 0))[indices]
            correct_counts[rank] += np.count_nonzero(probability_sum.argmax(axis=1) == data.true_labels[indices])
    return probabilities, (correct_counts / len(data.held_out)).tolist()


class EnsembleSelector:
    """Selects members and temperatures from `data` alone. Only replicate 0 of a shippable candidate is eligible.

    `forward_order` starts with the best single model, and continues with whichever other model gives the sum rule the
    lowest log loss.
    """

    def __init__(self, data: EvaluationData, metric: Metric, ship: ShipRule) -> None:
        self._data, self._metric, self._ship = data, metric, ship
        self._scores = {
            candidate.name: score_replicates(metric, candidate.probabilities, data) for candidate in data.candidates
        }
        # Log loss depends only on the probability of the true class, so trying a member costs O(predictions).
        self._likelihoods = {
            name: data.get_probabilities((name, 0))[np.arange(len(data.held_out)), data.true_labels].astype(np.float64)
            for name in data.shippable_names
        }
        min_passes = min(data.count_passes([name]) for name in self._likelihoods)
        self._max_passes = max(ship.max_passes or np.inf, min_passes)  # The cheapest models can always ship.
        self.forward_order = [max(self._find_affordable_names([]), key=self._compute_ranking_key)]
        while remaining_names := [name for name in self._likelihoods if name not in self.forward_order]:
            self.forward_order.append(self._find_best_addition(self.forward_order, remaining_names)[1])

    def select_ensembles(self) -> dict[str, EnsembleWeights]:
        best, greedy = self._calibrate_ensemble(self.forward_order[:1]), self._calibrate_ensemble(self._select_votes())
        if self._ship.members or self._ship.rule == "sum":
            shipped = self._calibrate_ensemble(self._ship.members or self._select_non_inferior())
        else:
            shipped = greedy if self._ship.rule == "greedy" else best
        return dict(zip(SELECTION_ROW_NAMES, (shipped, greedy, best), strict=True))

    def _select_votes(self) -> list[str]:
        """Select greedily with replacement (Caruana et al., 2004), and return the prefix with the lowest log loss."""
        max_members = self._ship.max_members or DEFAULT_MAX_GREEDY_MEMBERS
        votes = self.forward_order[:1]
        losses = [self._find_best_addition([], votes)[0]]
        while len(votes) < GREEDY_VOTES_PER_MEMBER * min(max_members, len(self._likelihoods)):
            members = list(dict.fromkeys(votes))
            eligible_names = members if len(members) == max_members else self._find_affordable_names(members)
            loss, name = self._find_best_addition(votes, eligible_names)
            votes.append(name)
            losses.append(loss)
        return votes[: np.argmin(losses) + 1]

    def _select_non_inferior(self) -> list[str]:
        """Exclude the candidates that are significantly worse than their own baseline, or than the best baseline.

        Without the second comparison, the candidates of a poor backbone would be selected.
        """
        inferior_names = self._find_inferior_names(self._data)
        candidates = [candidate for candidate in self._data.candidates if candidate.shippable]
        baselines = [candidate for candidate in candidates if candidate.baseline is None]
        if len(baselines) > 1:
            best = max(baselines, key=lambda baseline: self._compute_ranking_key(baseline.name))
            reassigned = [
                replace(candidate, baseline=best.name)
                for candidate in candidates
                if best.name not in (candidate.name, candidate.baseline)
            ]
            inferior_names |= self._find_inferior_names(replace(self._data, candidates=(best, *reassigned)))
        names: list[str] = []
        for name in self.forward_order:
            if (
                name not in inferior_names
                and len(names) != self._ship.max_members
                and self._is_affordable([*names, name])
            ):
                names.append(name)
        return [name for name in self._likelihoods if name in names] or self.forward_order[:1]

    def _is_affordable(self, names: Sequence[str]) -> bool:
        return self._data.count_passes(names) <= self._max_passes

    def _find_affordable_names(self, members: Sequence[str]) -> list[str]:
        return [name for name in self._likelihoods if self._is_affordable([*members, name])]

    def _find_inferior_names(self, data: EvaluationData) -> set[str]:
        comparisons = compare_with_baselines(data, self._metric, self._scores, ensembles={})
        return {name for name, comparison in comparisons.items() if comparison.verdict is Verdict.HURTS}

    def _compute_ranking_key(self, name: str) -> tuple[float, float]:
        # Log loss breaks ties, and decides if the metric is undefined on these images.
        log_loss = compute_negative_log_likelihood(self._likelihoods[name]).mean()
        return round(np.nan_to_num(self._scores[name].values[0]), 12), -log_loss

    def _find_best_addition(self, members: Sequence[str], eligible_names: Sequence[str]) -> tuple[float, str]:
        likelihood_sum = sum(self._likelihoods[name] for name in members)
        losses = [
            compute_negative_log_likelihood((likelihood_sum + self._likelihoods[name]) / (len(members) + 1)).mean()
            for name in eligible_names
        ]
        return min(losses), eligible_names[losses.index(min(losses))]

    def _calibrate_ensemble(self, names: Sequence[str]) -> EnsembleWeights:
        weights = EnsembleWeights.from_votes([(name, 0) for name in names])
        temperature = fit_temperature(
            weights.predict_probabilities(self._data), self._data.true_labels, self._data.held_out.image_count
        )
        return replace(weights, temperature=temperature)
