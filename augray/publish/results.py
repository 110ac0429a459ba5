"""Write the model, the tables, the report and the manifest of an analyzed sweep."""

import shlex
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from rich.table import Table

from augray.analysis import AnalysisResult, add_test_score
from augray.common.arrays import Image
from augray.common.files import stage_outputs
from augray.config.sweep import Sweep
from augray.config.sweep_file import serialize_sweep
from augray.config.yaml_io import write_yaml
from augray.data import files
from augray.data.decoding import decode
from augray.data.shards import read_verified_bytes
from augray.errors import InputError
from augray.model import Ensemble, load
from augray.model.card import Card
from augray.model.members import build_member
from augray.model.serialization import ModelWriter
from augray.publish.inference_costs import create_cost_estimator
from augray.publish.previous_results import choose_backup_directory, is_other_task, read_previous_manifest
from augray.publish.report.html import ReportContext, render_charts, write_report
from augray.publish.report.summary_text import format_answer, format_methods_paragraph
from augray.publish.report.tables import build_ranked_table, write_folds, write_tables
from augray.publish.tracking.tracker import Tracker
from augray.storage.artifact_store import ArtifactStore
from augray.storage.manifest import SweepManifest
from augray.storage.sweep_directory import SweepDirectory

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class SweepResult:
    """A finished sweep in `directory`."""

    directory: Path
    analysis: AnalysisResult
    published: dict[str, float]
    backup_directory: Path | None = None  # Where the previous results went, if they were kept.

    @property
    def answer(self) -> list[str]:
        """The conclusions, as paragraphs."""
        return format_answer(self.analysis)

    @property
    def table(self) -> pd.DataFrame:
        """results.csv, best first."""
        import pandas as pd  # Slow to import, and the command line does not need it.

        return pd.read_csv(self.directory / "results.csv", dtype={"name": str}, keep_default_na=False, na_values="")

    @property
    def model(self) -> Ensemble:
        return load(self.directory)

    def build_summary_table(self) -> Table:
        return build_ranked_table(self.analysis, self.published)

    def format_next_steps(self) -> str:
        directory = SweepDirectory(self.directory)
        backup = (
            f"The previous results are in {_format_path(self.backup_directory)}.\n" if self.backup_directory else ""
        )
        return f"{backup}Report:  {_format_path(directory.report_file)}\nPredict: {_format_predict_command(directory)}"

    def __repr__(self) -> str:
        return "\n".join([f"Sweep in {self.directory}", *self.answer])


def publish_results(
    manifest: SweepManifest,
    analysis: AnalysisResult,
    directory: SweepDirectory,
    store: ArtifactStore,
    tracker: Tracker,
    sweep: Sweep | None = None,
) -> SweepResult:
    """Replace all the result files of `directory`, or none. `store` holds the timings, and `sweep` is `sweep.yaml`."""
    dataset, refit_split, published = manifest.dataset, manifest.refit_split, manifest.sweep.published
    shipped = [(manifest.get_candidate(name), share) for (name, _), share in analysis.shipped.members]
    if refit_split.test_indices and not refit_split.validation_indices:  # A test set beside cross-validation.
        probabilities = [candidate.load_probabilities(candidate.refit_key) for candidate, _ in shipped]
        is_main_score = manifest.sweep.validation_folds is not None
        analysis = add_test_score(
            analysis, np.array(refit_split.test_indices), probabilities, is_main_score=is_main_score
        )
    model_writer = ModelWriter(
        directory.model_directory,
        classes=dataset.classes,
        members=[build_member(candidate, candidate.refit_key, share) for candidate, share in shipped],
        temperature=analysis.shipped.temperature,
        card=_build_card(manifest, analysis),
        training_digests=[dataset.digests[index] for index in manifest.refit_train_indices],
    )
    context = _build_report_context(manifest, directory, store)
    needs_backup = is_other_task(read_previous_manifest(directory), manifest) or model_writer.needs_backup()
    backup_directory = choose_backup_directory(directory) if needs_backup else None
    with stage_outputs(directory.path, backup_directory=backup_directory) as staging_directory:
        model_writer.write_files(staging_directory)
        labels = [dataset.classes[label] for label in dataset.labels]
        write_folds(staging_directory, dataset.paths, labels, dataset.groups, dataset.assignment)
        write_tables(staging_directory, analysis, published)
        write_report(staging_directory / directory.report_file.name, analysis, context)
        (staging_directory / directory.manifest_file.name).write_bytes(manifest.serialize_for(directory))
        if sweep:
            write_yaml(staging_directory / directory.sweep_file.name, serialize_sweep(sweep))
    charts = render_charts(analysis, context)
    tracker.log_results(analysis, model=directory.model_directory, report=directory.report_file, charts=charts)
    return SweepResult(directory.path, analysis, published, backup_directory)


def _format_predict_command(directory: SweepDirectory) -> str:
    return f"augray predict {shlex.quote(_format_path(directory.model_directory))} IMAGE_OR_DIRECTORY"


def _format_path(path: Path) -> str:
    """Return `path` relative to the working directory, if it lies within it."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _build_card(manifest: SweepManifest, analysis: AnalysisResult) -> Card:
    """After a search, no label of a test image affects `model/`, so its card has only the cross-validated score."""
    shipped = analysis.expected_row
    metric = "accuracy" if analysis.metric == "brier" else analysis.metric  # Readers of a card cannot judge the other.
    card = Card(
        title=f"Classifier for {_get_dataset_name(manifest)}",
        metric=metric,
        score=shipped.scores[metric],
        obtained=format_methods_paragraph(analysis),
        scores={
            name: score for name, score in shipped.scores.items() if np.isfinite(score) and not name.endswith("brier")
        },
        training_images=len(manifest.refit_train_indices),
    )
    if metric == "accuracy":
        card["interval"] = list(analysis.compute_accuracy_interval(shipped))
    if analysis.test and analysis.search:
        card["notes"] = ["The sweep's results also have a score on test images. If it is lower, believe that one."]
    elif analysis.test:
        card["notes"] = [f"On an untouched test set its accuracy is {analysis.test.scores['accuracy']:.4f}."]
    if "sensitivity" in card["scores"]:
        positive_class = analysis.data.classes[analysis.data.positive_label]
        card["notes"] = [*card.get("notes", ()), f'Sensitivity and specificity are for the class "{positive_class}".']
    return card


def _get_dataset_name(manifest: SweepManifest) -> str:
    return files.split_path(manifest.dataset.root)[1].partition("?")[0]


def _build_report_context(manifest: SweepManifest, directory: SweepDirectory, store: ArtifactStore) -> ReportContext:
    dataset, losses, samples, sampled_methods = manifest.dataset, {}, {}, []
    for candidate in manifest.candidates:
        if candidate.views == "none":
            trials = [candidate.load_artifact(key).arrays for key in candidate.trial_keys[0]]
            losses[candidate.name] = [(trial["loss_steps"], trial["losses"]) for trial in trials]
            method = candidate.settings["method"], candidate.parameters
            if not (manifest.sweep.search and method in sampled_methods) and candidate.store.has(candidate.samples_key):
                sampled_methods.append(method)
                samples[candidate.name] = candidate.store.get(candidate.samples_key).arrays["images"]

    def read_image(index: int) -> Image | None:
        try:
            content = read_verified_bytes(files.join_path(dataset.root, dataset.paths[index]), dataset.digests[index])
        except InputError:  # Fusing also works without the images.
            return None
        return decode(content, manifest.candidates[0].preprocessing)

    return ReportContext(
        title=f"Augmentation sweep on {_get_dataset_name(manifest)}",
        directory=_format_path(directory.path),
        predict_command=_format_predict_command(directory),
        settings=manifest.sweep.to_json(),
        dataset_notes=manifest.notes,
        dataset_report=asdict(manifest.dataset_report),
        losses=losses,
        samples=samples,
        read_images=lambda indices: [read_image(index) for index in indices],
        published=manifest.sweep.published,
        estimate_cost=create_cost_estimator(manifest, store),
    )
