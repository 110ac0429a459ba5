"""report.html: one file that opens offline and runs no script.

To add a section, write templates/sections/NAME.html and include it in templates/report.html. If it needs a computed
value, pass that in `write_report`. If it needs a chart, add a template to templates/charts/, a function to charts.py,
and an entry to `render_charts`.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from augray.analysis import METRICS, AnalysisResult
from augray.analysis.contributions import compute_contributions
from augray.analysis.error_analysis import compute_confusion_matrix, find_confident_errors
from augray.common.arrays import Image, ImageBatch, Indices
from augray.publish.report import charts, search_text, summary_text
from augray.publish.report.formatting import build_ranked_columns, build_score_column
from augray.publish.report.tables import write_text
from augray.publish.report.templating import render_template

MAX_ERROR_COUNT = 12


@dataclass(frozen=True)
class ReportContext:
    """The report's inputs besides the analysis. The report omits whatever has an empty value."""

    title: str = "Augmentation sweep"
    directory: str = "DIR"  # The sweep directory, as it appears in the `augray fuse` commands.
    predict_command: str = ""
    settings: Mapping[str, Any] = field(default_factory=dict)  # Printed verbatim, so they must hold no credentials.
    dataset_notes: Sequence[str] = ()
    dataset_report: Mapping[str, Any] = field(default_factory=dict)
    # By candidate, a curve for each trial. Every point is drawn.
    losses: Mapping[str, Sequence[charts.LossCurve]] = field(default_factory=dict)
    samples: Mapping[str, ImageBatch] = field(default_factory=dict)  # Augmented images, by candidate.
    # From dataset indices to images, with None for an image that is no longer readable.
    read_images: Callable[[Indices], Iterable[Image | None]] | None = None
    published: Mapping[str, float] = field(default_factory=dict)  # Accuracies in per cent, by row name.
    # From the names of an ensemble's members to its seconds per image and its size in bytes.
    estimate_cost: Callable[[Sequence[str]], tuple[float, int]] | None = None


def render_charts(result: AnalysisResult, context: ReportContext) -> dict[str, str]:
    """Return an SVG document by chart name, for each chart that `result` and `context.losses` have data for."""
    documents = {
        "gains": charts.render_gains(result),
        "ensemble_size": charts.render_ensemble_sizes(result),
        "shared_errors": charts.render_error_overlaps(result),
        "confusion": charts.render_confusion_matrix(result),
        "training_loss": charts.render_loss_curves(context.losses),
    }
    return {name: svg for name, svg in documents.items() if svg}


def write_report(path: Path, result: AnalysisResult, context: ReportContext) -> None:
    """Render the report of `result` and `context`, and write it atomically to the file `path`."""
    shipped = result.get_row("shipped")
    confusion_matrix = compute_confusion_matrix(shipped, result.data)
    supports = confusion_matrix.sum(axis=1)
    errors = find_confident_errors(shipped, result.data, MAX_ERROR_COUNT)
    error_images: Iterable[Image | None] = [None] * len(errors)
    if errors and context.read_images:
        error_images = context.read_images(np.array([error.image_index for error in errors]))
    page = render_template(
        "report.html",
        result=result,
        data=result.data,
        context=context,
        shipped=shipped,
        metric=result.get_metric(),
        answer=summary_text.format_answer(result),
        methods_paragraph=summary_text.format_methods_paragraph(result),
        ship_rule=summary_text.describe_ship_rule(result.ship),
        contributions=compute_contributions(result) if result.search else [],
        round_outcomes=search_text.split_rounds(result),
        charts=render_charts(result, context),
        ranked_columns=build_ranked_columns(result, context.published),
        other_metric_columns=[
            build_score_column(result, name)
            for name in shipped.scores
            if name in METRICS and name not in ("accuracy", result.metric)
        ],
        group_metric_columns=[build_score_column(result, name) for name in shipped.scores if name not in METRICS],
        confusion_matrix=confusion_matrix,
        error_counts=confusion_matrix - np.diag(confusion_matrix.diagonal()),
        recalls=confusion_matrix.diagonal() / np.where(supports, supports, np.nan),
        errors=list(zip(errors, error_images, strict=True)),
    )
    write_text(path, page)
