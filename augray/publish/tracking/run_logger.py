"""Log a sweep as a parent run with a child run for each trial, method and ensemble.

A child run counts as logged only once it is FINISHED. Any other was interrupted, and is deleted and logged again.
"""

import itertools
import os
import socket
import time
from collections.abc import Callable, Mapping
from functools import partial

from mlflow import MlflowClient
from mlflow.entities import LoggedModel, Metric, Param, Run, RunTag

from augray.analysis import METRICS
from augray.publish.tracking.database import TABLE_LAYOUT_TAG, create_database, format_table_layout, relocate_database
from augray.publish.tracking.destination import DIRECTORY_TAG, HOST_TAG, KEY_TAG, SWEEP_TAG, Destination, sanitize_name
from augray.publish.tracking.models import CONTENT_DIRECTORY, bundle_ensemble, stage_model
from augray.publish.tracking.records import ResultsRecord, RunContent, TrialRecord, format_metrics
from augray.publish.tracking.reference import write_reference
from augray.publish.tracking.registry import register_model
from augray.storage.artifact_store import ArtifactStore

PARENT_KEY = "sweep"
RESULTS_TAG = "augray.outcome"
SETTING_TAG_PREFIX = "setting."
RUNS_PER_PAGE = 250


class RunLogger:
    """Idempotent logging of one sweep. The constructor resumes or creates its parent run and deletes partial runs."""

    def __init__(self, destination: Destination, settings: Mapping[str, str], store: ArtifactStore) -> None:
        if destination.database and not destination.database.exists():
            create_database(destination.database)
        self._client = MlflowClient(destination.uri, registry_uri=destination.uri)
        if destination.is_embedded:
            relocate_database(self._client, destination.directory)
        self._destination = destination
        self._store = store
        self.registered_name: str | None = None
        self._sweep_id = destination.ensure_sweep_id()
        self._experiment_id = self._ensure_experiment()

        runs = self._search_runs()
        parent = next((run for run in runs if run.data.tags[KEY_TAG] == PARENT_KEY), None)
        if parent is None or destination.is_missing_artifacts:  # Under a new parent, every child is logged again.
            parent = self._create_run(PARENT_KEY, destination.directory.name, {})
        self._parent_id = parent.info.run_id
        self._logged_results_key = parent.data.tags.get(RESULTS_TAG)
        self._child_ids_by_key: dict[str, str] = {}
        for run in runs:
            if run.info.status == "FINISHED" and run.data.tags.get("mlflow.parentRunId") == self._parent_id:
                self._child_ids_by_key[run.data.tags[KEY_TAG]] = run.info.run_id
            elif run is not parent:
                self._delete_run(run.info.run_id)

        # The settings are tags, since a rerun may change them and params are immutable.
        tags = {f"{SETTING_TAG_PREFIX}{key}": value for key, value in settings.items()}
        tags |= {DIRECTORY_TAG: str(destination.directory), HOST_TAG: socket.gethostname()}
        for key in parent.data.tags:
            if key.startswith(SETTING_TAG_PREFIX) and key not in tags:
                self._client.delete_tag(self._parent_id, key)
        changed_tags = [RunTag(key, value) for key, value in tags.items() if parent.data.tags.get(key) != value]
        self._client.log_batch(self._parent_id, params=[Param("kind", "sweep")], tags=changed_tags)
        self._client.update_run(self._parent_id, status="RUNNING")

    def log_trial(self, key: str, build_record: Callable[[], TrialRecord]) -> None:
        if key not in self._child_ids_by_key:
            trial = build_record()
            self._log_child(key, trial.to_run_content(), trial)

    def log_results(self, results: ResultsRecord) -> None:
        """Replace the outdated method and ensemble runs, and log the shipped model, the charts and the report."""
        for key in self._child_ids_by_key.keys() - results.summaries.keys():
            if key.startswith("summary/"):
                self._delete_run(self._child_ids_by_key.pop(key))
        for key, content in results.summaries.items():
            if key not in self._child_ids_by_key:
                self._log_child(key, content)
        model = self._ensure_shipped_model(results)
        self.registered_name = register_model(self._client, model, self._destination, results.analysis.data.classes)

        results_key = f"{results.key}/{self._destination.accepts_images}"
        if results_key == self._logged_results_key:
            return
        scores = format_metrics({**results.analysis.get_row("shipped").scores, **results.contributions})
        self._client.log_batch(self._parent_id, _build_metrics(scores, model.model_id))
        for name, svg in results.charts.items():
            self._client.log_text(self._parent_id, svg, f"charts/{sanitize_name(name)}.svg")
        if self._destination.accepts_images:
            self._client.log_artifact(self._parent_id, str(results.report_file))
        if self._destination.is_embedded:
            metric = results.analysis.metric
            layout = format_table_layout(self._parent_id, metric, ascending=METRICS[metric].sign < 0)
            self._client.set_experiment_tag(self._experiment_id, TABLE_LAYOUT_TAG, layout)
        self._client.set_tag(self._parent_id, RESULTS_TAG, results_key)

    def terminate_parent(self, status: str) -> None:
        self._client.set_terminated(self._parent_id, status)

    def _ensure_experiment(self) -> str:
        base_name = self._destination.experiment_name
        # The name of a deleted experiment stays reserved.
        names = itertools.chain([base_name], (f"{base_name} ({number})" for number in itertools.count(2)))
        while experiment := self._client.get_experiment_by_name(name := next(names)):
            if experiment.lifecycle_stage == "active":
                return experiment.experiment_id
        # Without the tag, the UI opens its pages for language models.
        tags = {"mlflow.experimentKind": "custom_model_development"}
        return self._client.create_experiment(name, self._destination.artifact_location, tags)

    def _search_runs(self) -> list[Run]:
        run_filter = f"tags.`{SWEEP_TAG}` = '{self._sweep_id}'"
        fetch_page = partial(self._client.search_runs, [self._experiment_id], run_filter, max_results=RUNS_PER_PAGE)
        pages = [fetch_page()]
        while pages[-1].token:
            pages.append(fetch_page(page_token=pages[-1].token))
        return [run for page in pages for run in page]

    def _search_models(self, run_id: str) -> list[LoggedModel]:
        return self._client.search_logged_models([self._experiment_id], f"source_run_id = '{run_id}'")

    def _create_run(self, key: str, name: str, tags: Mapping[str, str], elapsed_seconds: float = 0) -> Run:
        tags = {**tags, SWEEP_TAG: self._sweep_id, KEY_TAG: key, "mlflow.source.name": "augray"}
        tags["mlflow.user"] = os.environ.get("USER", "unknown")
        start_time = _get_timestamp() - round(1000 * elapsed_seconds)
        return self._client.create_run(self._experiment_id, start_time, tags, name[:250])

    def _delete_run(self, run_id: str) -> None:
        for model in self._search_models(run_id):
            self._client.delete_logged_model(model.model_id)
        if self._client.get_run(run_id).info.status == "RUNNING":
            self._client.set_terminated(run_id, "KILLED")
        self._client.delete_run(run_id)

    def _log_child(self, key: str, content: RunContent, trial: TrialRecord | None = None) -> None:
        run = self._create_run(key, content.name, {"mlflow.parentRunId": self._parent_id}, content.seconds)
        run_id, model = run.info.run_id, None
        if trial:
            name = sanitize_name(content.name).replace(".", "_")
            model = self._client.create_logged_model(self._experiment_id, name, run_id, params=dict(content.params))
            with stage_model(self._client, model, trial.classes) as root:
                write_reference(root / CONTENT_DIRECTORY, trial.member, trial.classes, self._store)
        metrics = _build_metrics(content.metrics, model.model_id if model else None)
        metrics += [Metric("training_loss", loss, _get_timestamp(), step) for step, loss in content.curve]
        self._client.log_batch(run_id, metrics, [Param(*item) for item in content.params.items()])
        self._client.set_terminated(run_id)
        self._child_ids_by_key[key] = run_id

    def _ensure_shipped_model(self, results: ResultsRecord) -> LoggedModel:
        for model in self._search_models(self._parent_id):  # Earlier models stay, since versions refer to them.
            if model.status != "READY":
                self._client.delete_logged_model(model.model_id)
            elif model.tags.get(KEY_TAG) == results.model_key:
                return model
        model = self._client.create_logged_model(
            self._experiment_id, "shipped", self._parent_id, {KEY_TAG: results.model_key}
        )
        with stage_model(self._client, model, results.analysis.data.classes) as root:
            bundle_ensemble(results.model_directory, root)
        return model


def _build_metrics(scores: Mapping[str, float], model_id: str | None) -> list[Metric]:
    return [Metric(name, score, _get_timestamp(), step=0, model_id=model_id) for name, score in scores.items()]


def _get_timestamp() -> int:
    return time.time_ns() // 1_000_000  # MLflow counts in milliseconds.
