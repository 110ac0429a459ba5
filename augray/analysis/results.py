"""The analysis of a sweep: its ranked result rows, and the selected ensemble."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

import numpy as np

from augray.analysis.ensemble_selection import SELECTION_ROW_NAMES, EnsembleSelector, cross_fit_selection
from augray.analysis.evaluation_data import EvaluationData, HeldOut
from augray.analysis.fusion import EnsembleWeights
from augray.analysis.metrics import METRICS, Metric, check_metric, compute_mean_scores, score_replicates
from augray.analysis.verdicts import Verdict, compare_baselines, compare_with_baselines, compute_wilson_interval
from augray.common.arrays import Floats, Indices
from augray.config.ensembles import ModelId, ShipRule
from augray.config.search import SearchRecord
from augray.errors import InputError

TEST_ROW_NAME, EXPECTED_ROW_NAME = "shipped_test", "expected"


@dataclass(frozen=True)
class ResultRow:
    """One row of results.csv. The fields from `gain` on are those of `Comparison`, or None without a comparison."""

    name: str
    kind: Literal["method", "ensemble"]
    scores: dict[str, float]
    probabilities: Floats  # (replicates, predictions, classes)
    held_out: HeldOut
    members: tuple[ModelId, ...] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    is_baseline: bool = False
    baseline: str | None = None  # The row that this one is compared with. A baseline may be compared with another.
    verdict: str = ""
    gain: float | None = None
    low: float | None = None
    high: float | None = None
    detectable: float | None = None
    covers_training: bool | None = None

    @property
    def has_views(self) -> bool:
        return bool(self.settings.get("views", "none") != "none")


@dataclass(frozen=True)
class AnalysisResult:
    data: EvaluationData
    metric: str
    rows: tuple[ResultRow, ...]  # Best first.
    ship: ShipRule
    shipped: EnsembleWeights
    forward_order: list[str]  # The first n names are the ensemble that forward selection gives for size n.
    forward_accuracies: list[float]  # The cross-fitted accuracy of forward selection, for sizes 1, 2, ...
    test: ResultRow | None = None  # `shipped` on a separate test set. It has other images, so it is not ranked.
    search: SearchRecord | None = None

    def get_metric(self, name: str | None = None) -> Metric:
        """Return the deciding metric or the one named. The title of a binary metric names the positive class."""
        metric = METRICS[name or self.metric]
        positive_class = self.data.classes[self.data.positive_label]
        return replace(metric, title=f'{metric.title} for "{positive_class}"') if metric.is_binary else metric

    def get_row(self, name: str) -> ResultRow:
        return next(row for row in self.all_rows if row.name == name)

    @property
    def all_rows(self) -> tuple[ResultRow, ...]:
        return (*self.rows, self.test) if self.test else self.rows

    @property
    def expected_row(self) -> ResultRow:
        """The shipped ensemble's score on the same images as the methods' scores."""
        return next(row for row in self.rows if row.name in ("shipped", EXPECTED_ROW_NAME))

    @property
    def method_rows(self) -> list[ResultRow]:
        return [row for row in self.rows if row.kind == "method"]

    @property
    def baseline_rows(self) -> list[ResultRow]:
        return [row for row in self.method_rows if row.is_baseline]

    @property
    def compared_rows(self) -> list[ResultRow]:
        return [row for row in self.method_rows if not row.is_baseline]

    def compute_majority_accuracy(self, row: ResultRow) -> float:
        """Return the accuracy of always answering the commonest class among the images of `row`."""
        return float(np.bincount(self.data.labels[row.held_out.image_indices]).max() / len(row.held_out))

    def compute_accuracy_interval(self, row: ResultRow) -> tuple[float, float]:
        """Return the 95% interval of the accuracy of `row`. It covers the sampling of images only."""
        return compute_wilson_interval(row.probabilities, replace(self.data, held_out=row.held_out))


def analyze_predictions(
    data: EvaluationData, *, metric: str, ensembles: Mapping[str, Sequence[ModelId]], ship: ShipRule
) -> AnalysisResult:
    """Score every candidate and ensemble, compare them with their baselines, and select the ensemble to ship.

    Args:
        data: The held-out probabilities of every candidate.
        metric: The key of `METRICS` that decides the ranking, the verdicts and the best single model.
        ensembles: The members of each named ensemble. One without members gets no row.
        ship: The rule that selects the ensemble of the row `shipped`.

    Example:
        result = analyze_predictions(data, metric="auc", ensembles={"pair": [("a", 0), ("b", 0)]}, ship=ShipRule())
        result.get_row("pair").verdict
    """
    check_metric(metric, len(data.classes))
    data.check_predictions()
    ship.check_members(data.shippable_names)
    check_unique_names([*(candidate.name for candidate in data.candidates), *ensembles])

    rows = {
        candidate.name: ResultRow(
            candidate.name,
            "method",
            compute_mean_scores(candidate.probabilities, data),
            candidate.probabilities,
            data.held_out,
            settings=candidate.settings,
            is_baseline=candidate.baseline is None,
            baseline=candidate.baseline,
            verdict=Verdict.BASELINE.value if candidate.baseline is None else "",
        )
        for candidate in data.candidates
    }
    if np.isnan(rows[data.candidates[0].name].scores[metric]):
        raise InputError(f'metric: "{metric}" is undefined, as all held-out images are of one class. Use accuracy.')

    probabilities, forward_accuracies = cross_fit_selection(data, METRICS[metric], ship)
    selector = EnsembleSelector(data.get_selection_data(), METRICS[metric], ship)
    weights = selector.select_ensembles()
    for name, model_ids in ensembles.items():
        if model_ids:
            weights[name] = EnsembleWeights.from_votes(model_ids)
            probabilities[name] = weights[name].predict_probabilities(data)
    rows |= {name: _build_ensemble_row(name, weights[name], probabilities[name], data) for name in weights}

    scores = {name: score_replicates(METRICS[metric], row.probabilities, data) for name, row in rows.items()}
    # An ensemble of one model gets no verdict, which would test that candidate again with a weaker correction.
    baselines = {name: row.baseline for name, row in rows.items() if len(row.members) > 1 and row.baseline is not None}
    for name, comparison in compare_with_baselines(data, METRICS[metric], scores, baselines).items():
        rows[name] = replace(rows[name], verdict=comparison.verdict.value, **asdict(comparison))
    for name, (reference, comparison) in compare_baselines(data, METRICS[metric], scores).items():
        rows[name] = replace(rows[name], baseline=reference, verdict=comparison.verdict.value, **asdict(comparison))

    ranked_rows = tuple(sorted(rows.values(), key=lambda row: -METRICS[metric].sign * round(row.scores[metric], 12)))
    return AnalysisResult(
        data, metric, ranked_rows, ship, weights["shipped"], selector.forward_order, forward_accuracies
    )


def add_test_score(
    result: AnalysisResult,
    image_indices: Indices,
    member_probabilities: Sequence[Floats] | Floats,
    *,
    is_main_score: bool = False,
) -> AnalysisResult:
    """Return `result` with the row `shipped_test`, which scores the shipped ensemble on a separate test set.

    Args:
        image_indices: (images,), the dataset indices of the test set.
        member_probabilities: (members, images, classes), in the order of `result.shipped.members`.
        is_main_score: Whether the new row is `shipped`. The cross-validated row then becomes `expected`.
    """
    data = replace(result.data, held_out=HeldOut.from_single_split(image_indices, "test"))
    probabilities = result.shipped.fuse_probabilities(member_probabilities)
    row = _build_ensemble_row(TEST_ROW_NAME, result.shipped, probabilities, data)
    if is_main_score:
        rows = tuple(
            replace(item, name=EXPECTED_ROW_NAME) if item is result.expected_row else item for item in result.rows
        )
        row, result = replace(row, name="shipped"), replace(result, rows=rows)
    return replace(result, test=replace(row, baseline=None))


def _build_ensemble_row(name: str, weights: EnsembleWeights, probabilities: Floats, data: EvaluationData) -> ResultRow:
    members = [data.get_candidate(member_name) for member_name, _ in weights.model_ids]
    common_settings = {
        key: value
        for key, value in members[0].settings.items()
        if all(member.settings.get(key) == value for member in members)
    }
    baselines = {member.baseline or member.name for member in members}
    return ResultRow(
        name,
        "ensemble",
        compute_mean_scores(probabilities[np.newaxis], data),
        probabilities[np.newaxis],
        data.held_out,
        members=weights.model_ids,
        settings=common_settings,
        baseline=baselines.pop() if len(baselines) == 1 else None,
    )


def check_unique_names(names: Sequence[str]) -> None:
    """Raise `InputError` if `names`, of candidates and ensembles, has a duplicate or the name of a built-in row."""
    name, count = Counter([*names, *SELECTION_ROW_NAMES, TEST_ROW_NAME, EXPECTED_ROW_NAME]).most_common(1)[0]
    if count > 1:
        raise InputError(f'two rows of the results would be named "{name}". Rename the method or the ensemble.')
