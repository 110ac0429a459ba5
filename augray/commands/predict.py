"""`augray predict`."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TextIO

from augray.common.environment import isolate_process_settings
from augray.config.data import DataSpec
from augray.data import files
from augray.data.sources.label_table import read_label_table
from augray.data.sources.tables import TABLE_SUFFIXES
from augray.errors import InputError, escape_control_codes
from augray.executors.environment import configure_ray_environment
from augray.model import Ensemble, Prediction, Unreadable, load
from augray.spreadsheet import guard_cell

MAX_LABELS_SHOWN, MAX_ERRORS_SHOWN = 3, 20


@dataclass
class PredictionSummary:
    predicted_count: int = 0
    labelled_count: int = 0
    correct_count: int = 0
    training_count: int = 0  # Labelled images that the model was trained on.
    correct_training_count: int = 0
    unknown_labels: set[str] = field(default_factory=set)
    unreadable: list[Unreadable] = field(default_factory=list)

    @property
    def accuracy(self) -> float | None:
        return self.correct_count / self.labelled_count if self.labelled_count else None

    def add_prediction(self, prediction: Prediction, label: str) -> None:
        self.predicted_count += 1
        if label:
            self.labelled_count += 1
            self.correct_count += prediction.label == label
            self.training_count += prediction.was_trained_on
            self.correct_training_count += prediction.label == label and prediction.was_trained_on
            self.unknown_labels |= {label} - prediction.probabilities.keys()

    def format_notes(self) -> Iterator[str]:
        if self.unreadable:
            lines = [f"error: {image.path}: {image.cause}" for image in self.unreadable[:MAX_ERRORS_SHOWN]]
            if len(self.unreadable) > MAX_ERRORS_SHOWN:
                lines.append(f"error: {len(self.unreadable):,} images in all have no row in the output.")
            yield "\n".join(lines)
        if self.labelled_count:
            yield f"Accuracy: {self.accuracy:.2%} ({self.correct_count:,} of {self.labelled_count:,} labelled images)."
        if self.unknown_labels:
            examples = ", ".join(sorted(self.unknown_labels)[:MAX_LABELS_SHOWN])
            yield f"warning: the model has no class for some labels, such as {examples}. They count as wrong."
        if self.training_count:
            warning = f"warning: the model was trained on {self.training_count:,} of these images, which inflates it."
            if unseen_count := self.labelled_count - self.training_count:
                warning += (
                    f" On the others it is {(self.correct_count - self.correct_training_count) / unseen_count:.2%}."
                )
            yield warning


@isolate_process_settings()
def predict(
    model: str | Path,
    paths: str | Path | Sequence[str | Path],
    out: TextIO,
    *,
    probabilities: bool = False,
    low_precision: bool = False,
    address: str | None = None,
) -> PredictionSummary:
    """Write `path,label,confidence` to `out` as CSV, one row at a time. An unreadable image is recorded and skipped.

    Args:
        model: A model directory.
        paths: Image files, directories of them, or tables of paths. Labels in them give an accuracy.
        out: An open text file.
        probabilities: Whether to add a column `p:<class>` for each class.
        low_precision: Whether to compute in bfloat16 if the hardware has it.
        address: A Ray cluster to predict on.

    Example:
        >>> augray.predict("runs/leaves/model", "test/", sys.stdout).accuracy
    """
    ensemble, summary = load(model, low_precision=low_precision), PredictionSummary()
    paths = [paths] if isinstance(paths, str | Path) else paths
    samples = [sample for path in paths for sample in _list_samples(str(path), ensemble.classes, summary)]
    writer = csv.writer(out, lineterminator="\n")
    escape = escape_control_codes if out.isatty() else str  # A file gets the exact names.
    writer.writerow(
        ["path", "label", "confidence", *(escape(f"p:{name}") for name in ensemble.classes if probabilities)]
    )
    results = _stream_predictions(ensemble, [image for image, _ in samples], address)
    for result, (_, label) in zip(results, samples, strict=True):
        if isinstance(result, Unreadable):
            summary.unreadable.append(result)
            continue
        values = [result.confidence, *(result.probabilities.values() if probabilities else ())]
        writer.writerow(
            [*(escape(guard_cell(text)) for text in (result.path, result.label)), *(f"{value:.6f}" for value in values)]
        )
        summary.add_prediction(result, label)
    return summary


def _stream_predictions(ensemble: Ensemble, paths: list[str], address: str | None) -> Iterator[Prediction | Unreadable]:
    if address is None or not paths:
        yield from ensemble.stream(paths)
        return
    with configure_ray_environment(embedded=False):
        from augray.executors.batch_inference import predict_on_cluster  # It imports Ray.

        yield from predict_on_cluster(ensemble, paths, address)


def _list_samples(path: str, classes: Sequence[str], summary: PredictionSummary) -> list[tuple[str, str]]:
    """Return each image with its label or "". In a directory, the label is a parent that is named after a class."""
    path_type = files.get_path_type(files.make_absolute(path))
    if path_type == "file" and files.get_suffix(path) in TABLE_SUFFIXES:
        index = read_label_table(files.make_absolute(path), DataSpec(path=path), needs_labels=False)
        summary.unreadable += [Unreadable(row, cause) for row, cause in index.invalid_files.items()]
        return [(files.join_path(index.root, sample.path), sample.label) for sample in index.samples]
    if not (images := files.find_images([path])):
        raise InputError(f"{path} holds no images. Give image files, a directory of them, or a table of paths.")
    parents = [files.split_path(files.split_path(image)[0])[1] if path_type != "file" else "" for image in images]
    return [(image, parent if parent in classes else "") for image, parent in zip(images, parents, strict=True)]
