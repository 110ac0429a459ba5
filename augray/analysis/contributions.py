"""What each kind of choice added to a search's accuracy, and what more training images might add."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from augray.analysis.results import AnalysisResult, ResultRow

MAX_LEARNING_EXPONENT = 0.5  # The error of a linear model rarely falls faster than 1 / √images.


@dataclass(frozen=True)
class Contribution:
    step: str
    row: ResultRow  # The best by the deciding metric, once this step and those before it are allowed.
    accuracy_change: float


def compute_contributions(result: AnalysisResult) -> list[Contribution]:
    """Start from the first baseline, and allow one more kind of choice at each step. Untried kinds are left out."""
    start = result.get_row(result.data.candidates[0].name)
    rows = [row for row in result.method_rows if row.settings["train_fraction"] == start.settings["train_fraction"]]

    def shares_setting(row: ResultRow, key: str) -> bool:
        return bool(row.settings[key] == start.settings[key])

    filters: dict[str, Callable[[ResultRow], bool]] = {
        "backbone": lambda row: row.is_baseline and shares_setting(row, "recipe") and shares_setting(row, "size"),
        "size": lambda row: row.is_baseline and shares_setting(row, "recipe"),
        "augmentation": lambda row: shares_setting(row, "recipe") and not row.has_views,
        "views": lambda row: shares_setting(row, "recipe"),
        "recipe": lambda row: True,
    }
    steps, allowed_count = {"start": start}, 1
    for step, is_allowed in filters.items():
        if len(allowed_rows := [row for row in rows if is_allowed(row)]) > allowed_count:
            steps[step], allowed_count = allowed_rows[0], len(allowed_rows)
    if len(result.shipped.members) > 1:
        steps["fusion"] = result.expected_row
    accuracies = [row.scores["accuracy"] for row in steps.values()]
    changes = np.diff(accuracies, prepend=accuracies[0]).tolist()
    return [Contribution(step, row, change) for (step, row), change in zip(steps.items(), changes, strict=True)]


def get_learning_curve(result: AnalysisResult) -> dict[float, float]:
    """Return the first baseline's accuracy by the fraction of its training images, in ascending order."""
    start = result.get_row(result.data.candidates[0].name).settings
    rows = [
        row
        for row in result.baseline_rows
        if all(row.settings[key] == start[key] for key in ("recipe", "model", "size"))
    ]
    return dict(
        sorted((row.settings["train_fraction"] / start["train_fraction"], row.scores["accuracy"]) for row in rows)
    )


def estimate_doubling_factor(curve: dict[float, float]) -> float:
    """Fit a power law to a learning curve, and return the share of the errors that twice the images would leave."""
    errors = np.maximum(1 - np.array([*curve.values()]), 1e-3)
    exponent = -np.polyfit(np.log([*curve]), np.log(errors), 1)[0]
    return float(2 ** -np.clip(exponent, 0, MAX_LEARNING_EXPONENT))
