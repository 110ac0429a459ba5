"""The data of the report's charts. Their layout is in templates/charts/, and each renders to a self-contained SVG.

Not matplotlib, whose import alone adds 0.3 s to a rerun of 1.5 s.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from augray.analysis import NEGLIGIBLE_GAIN, AnalysisResult, ResultRow
from augray.analysis.error_analysis import compute_confusion_matrix, compute_error_overlaps
from augray.common.arrays import Floats, Indices
from augray.publish.report.templating import render_template

LossCurve = tuple[Indices, Floats]  # The steps of one trial, and the training loss at each.


def render_gains(result: AnalysisResult) -> str | None:
    rows = [row for row in result.rows if row.gain is not None]
    if not rows:
        return None
    rows_by_heading: dict[str, list[ResultRow]] = {}
    for row in sorted(rows, key=lambda row: (row.kind == "ensemble", not row.is_baseline)):
        rows_by_heading.setdefault(
            f"{'Network' if row.is_baseline else row.kind.capitalize()}s against {row.baseline}", []
        ).append(row)
    return render_template(
        "charts/gains.svg",
        names=[row.name for row in rows],
        rows_by_heading=rows_by_heading,
        gains_and_bounds=[value for row in rows for value in (row.gain, row.low, row.high)],
        negligible_gain=NEGLIGIBLE_GAIN,
        metric=result.get_metric(),
    )


def render_ensemble_sizes(result: AnalysisResult) -> str | None:
    if len(result.forward_accuracies) < 2:
        return None
    return render_template(
        "charts/ensemble_size.svg",
        sizes=np.arange(1, len(result.forward_accuracies) + 1),
        accuracies=np.array(result.forward_accuracies),
        shipped_accuracy=result.expected_row.scores["accuracy"],
    )


def render_error_overlaps(result: AnalysisResult) -> str | None:
    if len(result.method_rows) < 2:
        return None
    overlaps = compute_error_overlaps(result.method_rows, result.data)
    np.fill_diagonal(overlaps, np.nan)
    return render_template(
        "charts/heat_map.svg",
        description="Errors that two methods share, in per cent",
        names=[row.name for row in result.method_rows],
        cells=np.argwhere(~np.isnan(overlaps)).tolist(),
        values=100 * overlaps,
        opacities=overlaps,
    )


def render_confusion_matrix(result: AnalysisResult) -> str:
    counts = compute_confusion_matrix(result.get_row("shipped"), result.data)
    return render_template(
        "charts/heat_map.svg",
        description="True classes in rows, predicted classes in columns",
        names=result.data.classes,
        cells=np.argwhere(counts).tolist(),
        values=counts,
        # The square root keeps small counts visible beside the diagonal.
        opacities=np.sqrt(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)),
    )


def render_loss_curves(curves_by_name: Mapping[str, Sequence[LossCurve]]) -> str | None:
    panels = {
        name: drawable_curves
        for name, curves in curves_by_name.items()
        if (drawable_curves := [(steps, losses) for steps, losses in curves if len(steps) > 1])
    }
    if not panels:
        return None
    return render_template(
        "charts/training_loss.svg",
        panels=panels,
        max_loss=max(float(losses.max()) for curves in panels.values() for _, losses in curves),
    )
