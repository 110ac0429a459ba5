"""The tracker on a sweep's own SQLite database."""

import json
import logging
import os
import shutil
import subprocess
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from augray import model
from augray.commands.prune import INTERMEDIATE_KINDS
from augray.config.tracking import redact_credentials
from augray.errors import InputError
from augray.publish.tracking.database import find_start_page, relocate_database
from augray.publish.tracking.destination import sanitize_name
from augray.publish.tracking.lookup import find_sweep_directory
from augray.publish.tracking.records import format_params
from augray.publish.tracking.server import serve_ui
from tests.publish.tracking.tracked_sweep import CLASSES, METHODS, MODEL_INPUT, TrackedSweep, get_expected_labels

SPECIAL_CHARACTER_NAME = "50%_x a'b?#Кошка"


@pytest.fixture(scope="module")
def logged_sweep(tmp_path_factory):
    """Shared by the module's tests, which must not modify it."""
    sweep = TrackedSweep(tmp_path_factory.mktemp("finished") / SPECIAL_CHARACTER_NAME)
    assert sweep.log_sweep() == []
    return sweep


@pytest.fixture
def sweep(logged_sweep, tmp_path):
    """A copy, since creating a database takes seconds."""
    return TrackedSweep(shutil.copytree(logged_sweep.directory, tmp_path / SPECIAL_CHARACTER_NAME))


def get_run_ids(sweep, run_filter=""):
    return {run.info.run_id for run in sweep.search_runs(run_filter)}


def get_model_versions(sweep):
    return sorted(int(version.version) for version in sweep.client.search_model_versions())


def test_every_trial_method_and_ensemble_is_one_child_run(logged_sweep):
    logged_sweep.assert_logged_once()
    parent = logged_sweep.get_parent_run().info.run_id
    assert get_run_ids(logged_sweep, f"tags.mlflow.parentRunId = '{parent}'") == get_run_ids(logged_sweep) - {parent}


def test_tag_and_file_names_match_release_0_2(logged_sweep):
    tags = {key for key in logged_sweep.get_parent_run().data.tags if key.startswith("augray.")}
    assert tags == {"augray.sweep", "augray.key", "augray.folder", "augray.host", "augray.outcome"}
    assert set(json.loads((logged_sweep.directory / ".mlflow-receipt").read_text())) == {"state", "keys"}


def test_trial_run_has_settings_scores_and_loss_curve(logged_sweep):
    (run,) = logged_sweep.search_runs("params.name = 'dihedral+dwt' and params.fold = '1' and metrics.accuracy > 0.55")
    assert run.data.params["recipe.name"] == "probe"
    assert run.data.params["parameters.a_b"] == '[1, "Кошка"]'
    assert set(run.data.metrics) == {"accuracy", "recall_1_1", "training_loss", "training_seconds"}
    curve = logged_sweep.client.get_metric_history(run.info.run_id, "training_loss")
    assert [point.step for point in curve] == list(range(1, 201))
    assert np.allclose([point.value for point in curve], np.linspace(2, 1, 200))
    (refit,) = logged_sweep.search_runs("params.fold = 'all'")
    assert "accuracy" not in refit.data.metrics


def test_summary_runs_match_result_rows(logged_sweep):
    runs = {run.info.run_name: run.data for run in logged_sweep.search_runs("params.deciding_metric = 'accuracy'")}
    for row in logged_sweep.analyze_candidates().rows:
        assert runs[row.name].params["kind"] == row.kind
        assert runs[row.name].params.get("verdict", "") == row.verdict
        assert runs[row.name].metrics["accuracy"] == row.scores["accuracy"]
        assert runs[row.name].metrics.get("gain") == row.gain


def test_start_page_sorts_result_rows_best_first(logged_sweep):
    experiment = logged_sweep.client.get_experiment_by_name("augray")
    page = find_start_page(logged_sweep.client)
    assert page.startswith(f"/#/experiments/{experiment.experiment_id}/runs?")
    layout = json.loads(experiment.tags[f"mlflow.sharedViewState.{page.rpartition('viewStateShareKey=')[2]}"])
    order = f"{layout['orderByKey']} {'ASC' if layout['orderByAsc'] else 'DESC'}"
    runs = logged_sweep.client.search_runs([experiment.experiment_id], layout["searchFilter"], order_by=[order])
    accuracies = [run.data.metrics["accuracy"] for run in runs if run.data.params["kind"] != "sweep"]
    assert accuracies == [row.scores["accuracy"] for row in logged_sweep.analyze_candidates().rows]


def test_charts_and_report_are_artifacts_of_parent_run(logged_sweep):
    parent = logged_sweep.get_parent_run().info.run_id
    charts = [file.path for file in logged_sweep.client.list_artifacts(parent, "charts")]
    assert charts == ["charts/a_b.svg", "charts/gains.svg"]
    assert "report.html" in [file.path for file in logged_sweep.client.list_artifacts(parent)]


def test_trial_model_predicts_with_its_own_weights(logged_sweep):
    for method in logged_sweep.methods:
        assert list(
            logged_sweep.predict_images(logged_sweep.get_trial_model_uri(method))["label"]
        ) == get_expected_labels(method)


def test_registered_model_matches_model_directory(logged_sweep):
    predictions = logged_sweep.predict_images("models:/augray/latest")
    columns = [f"p:{name}" for name in CLASSES]
    assert list(predictions) == ["label", "confidence", *columns]
    assert np.allclose(
        predictions[columns], model.load(logged_sweep.directory / "model").predict_proba(list(MODEL_INPUT["image"]))
    )
    with logged_sweep.configure_mlflow() as mlflow:
        assert mlflow.models.get_model_info("models:/augray/1").signature.outputs.input_names() == list(predictions)


def test_models_contain_no_pickle_and_no_copied_weights(logged_sweep):
    def get_weight_inodes(directory):
        return {file.stat().st_ino for file in (logged_sweep.directory / directory).rglob("*.safetensors")}

    assert get_weight_inodes("mlartifacts") == get_weight_inodes("model") != set()
    assert not list((logged_sweep.directory / "mlartifacts").rglob("*.pkl"))


def test_trial_model_reports_missing_weights(sweep):
    sweep = replace(sweep, methods=METHODS[:3])
    sweep.log_sweep()
    shutil.rmtree(sweep.directory / "store")
    with pytest.raises(InputError, match="run its sweep again"):
        sweep.predict_images(sweep.get_trial_model_uri(METHODS[2]))


def test_rerun_builds_no_record_and_adds_no_run(sweep):
    before = get_run_ids(sweep)
    with sweep.create_tracker() as tracker:
        for trial in sweep.build_trials():
            tracker.log_trial(trial, lambda: 1 / 0)
        sweep.publish_results(tracker)
    assert tracker.warnings == []
    assert get_run_ids(sweep) == before
    assert get_model_versions(sweep) == [1]


def test_rerun_imports_mlflow_only_if_database_changed(sweep, monkeypatch):
    sweep.log_sweep()
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "mlflow", None)
        assert sweep.log_sweep() == []
    sweep.client.delete_run(sweep.search_runs("params.name = 'all'")[0].info.run_id)
    assert sweep.log_sweep() == []
    sweep.assert_logged_once()


def test_added_methods_keep_trial_runs_and_replace_ensemble_runs(sweep):
    trials, (old,) = get_run_ids(sweep, "params.kind = 'trial'"), get_run_ids(sweep, "params.name = 'all'")
    sweep = replace(sweep, methods=METHODS)
    assert sweep.log_sweep() == []
    sweep.assert_logged_once()
    assert trials < get_run_ids(sweep)
    assert old not in get_run_ids(sweep)
    assert METHODS[2] in sweep.get_parent_run().data.tags["setting.methods"]
    assert list(sweep.predict_images(sweep.get_trial_model_uri(METHODS[3]))["label"]) == get_expected_labels(METHODS[3])


def test_changed_model_adds_version_and_earlier_versions_load(sweep):
    sweep.log_sweep()
    first = sweep.predict_images("models:/augray/1")
    replace(sweep, temperature=3.0).log_sweep()
    assert get_model_versions(sweep) == [1, 2]
    assert (sweep.predict_images("models:/augray/latest")["confidence"] < first["confidence"]).all()
    assert sweep.predict_images("models:/augray/1").equals(first)
    sweep.log_sweep()
    assert sweep.predict_images("models:/augray/latest").equals(first)


class SimulatedKill(BaseException):
    """Ends the tracker's thread without cleanup, as SIGKILL would."""


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize("step", ["create_logged_model", "finalize_logged_model", "set_terminated", "log_text"])
def test_kill_during_logging_leaves_no_duplicates(sweep, monkeypatch, step):
    def kill_thread(*_, **__):
        raise SimulatedKill

    sweep = replace(sweep, methods=METHODS[:3], temperature=2.0)
    with monkeypatch.context() as patch:
        patch.setattr(f"mlflow.MlflowClient.{step}", kill_thread)
        sweep.log_sweep()
    assert sweep.get_parent_run().info.status == "RUNNING"
    assert sweep.log_sweep() == []
    sweep.assert_logged_once()
    assert get_model_versions(sweep) == [1, 2]


def test_unreadable_trial_is_reported_and_blocks_no_other_trial(sweep):
    sweep = replace(sweep, methods=METHODS[:3])
    with sweep.create_tracker() as tracker:
        tracker.log_trial("trial/broken", lambda: 1 / 0)
        for key, build_record in sweep.build_trials().items():
            tracker.log_trial(key, build_record)
        sweep.publish_results(tracker)
    (warning,) = tracker.warnings
    assert "division by zero" in warning
    sweep.assert_logged_once()


def test_failed_sweep_keeps_trial_runs_and_is_marked_failed(sweep):
    sweep = replace(sweep, methods=METHODS[:3])
    with pytest.raises(RuntimeError, match="no memory"), sweep.create_tracker() as tracker:
        for key, build_record in sweep.build_trials().items():
            tracker.log_trial(key, build_record)
        raise RuntimeError("no memory")
    assert sweep.get_parent_run().info.status == "FAILED"
    assert len(sweep.search_runs("params.kind = 'trial'")) == len(sweep.build_trials())


def test_interrupt_does_not_wait_for_pending_or_blocked_requests(sweep):
    sweep = replace(sweep, methods=METHODS[:3])
    blocked, released = threading.Event(), threading.Event()
    *_, (first_key, build_first), (second_key, build_second), _ = sweep.build_trials().items()

    def build_blocking_record():
        blocked.set()
        released.wait(60)
        return build_first()

    with pytest.raises(KeyboardInterrupt), sweep.create_tracker() as tracker:
        tracker.log_trial(first_key, build_blocking_record)
        tracker.log_trial(second_key, build_second)
        assert blocked.wait(60)
        raise KeyboardInterrupt
    assert sweep.get_parent_run().info.status == "RUNNING"
    released.set()
    while any(thread.name == "augray-mlflow" for thread in threading.enumerate()):
        time.sleep(0.05)
    assert sweep.get_parent_run().info.status == "KILLED"
    assert not sweep.search_runs(f"tags.`augray.key` = '{second_key}'")


@pytest.mark.parametrize(("name", "delete"), [("mlflow.db", Path.unlink), ("mlartifacts", shutil.rmtree)])
def test_deleted_database_or_artifacts_are_rebuilt(sweep, name, delete):
    sweep.log_sweep()
    delete(sweep.directory / name)
    assert sweep.log_sweep() == []
    sweep.assert_logged_once()
    assert list(sweep.predict_images("models:/augray/latest")["label"]) == get_expected_labels(METHODS[1])


def test_damaged_database_is_reported_with_remedy(sweep):
    (sweep.directory / "mlflow.db").write_text("not a database" * 100)
    (warning,) = sweep.log_sweep()
    assert "delete that file" in warning
    with pytest.raises(InputError, match="Delete it"):
        serve_ui(sweep.directory, 0)


def test_deleted_experiment_is_replaced_with_numbered_name(sweep):
    sweep.client.delete_experiment(sweep.get_parent_run().info.experiment_id)
    assert sweep.log_sweep() == sweep.log_sweep() == []
    sweep.assert_logged_once("augray (2)")
    assert list(sweep.predict_images("models:/augray/latest")["label"]) == get_expected_labels(METHODS[1])


def test_moved_sweep_keeps_runs_and_models(sweep):
    sweep = replace(sweep, methods=METHODS[:3])
    sweep.log_sweep()
    before = get_run_ids(sweep)
    moved = replace(sweep, directory=sweep.directory.rename(sweep.directory.with_name("moved")))
    assert moved.log_sweep() == []
    assert get_run_ids(moved) == before
    assert list(moved.predict_images(moved.get_trial_model_uri(METHODS[2]))["label"]) == get_expected_labels(METHODS[2])
    assert list(moved.predict_images("models:/augray/latest")["label"]) == get_expected_labels(METHODS[1])
    assert not sweep.directory.exists()


def test_relocation_updates_directory_tag(sweep):
    relocate_database(sweep.client, sweep.directory)
    assert sweep.get_parent_run().data.tags["augray.folder"] == str(sweep.directory)


def test_trial_model_loads_after_prune(sweep):
    sweep = replace(sweep, methods=METHODS[:3])
    sweep.log_sweep()
    sweep.store.delete_kinds(INTERMEDIATE_KINDS)
    assert list(sweep.predict_images(sweep.get_trial_model_uri(METHODS[2]))["label"]) == get_expected_labels(METHODS[2])


def test_copied_sweep_does_not_modify_original(logged_sweep, sweep):
    before = set(logged_sweep.directory.rglob("*"))
    replace(sweep, methods=METHODS[:3], temperature=2.0).log_sweep()
    assert set(logged_sweep.directory.rglob("*")) == before


def test_global_mlflow_state_is_restored(sweep):
    import mlflow

    def get_global_state():
        logger = logging.getLogger("mlflow")
        return dict(os.environ), mlflow.get_tracking_uri(), mlflow.active_run(), [*logger.handlers], logger.propagate

    before = get_global_state()
    replace(sweep, methods=METHODS[:3]).log_sweep()
    assert get_global_state() == before


def test_first_sweep_prints_nothing_and_leaves_working_directory_empty(tmp_path):
    script = f"""
import pathlib, sys
from tests.publish.tracking.tracked_sweep import TrackedSweep
assert "mlflow" not in sys.modules
assert TrackedSweep(pathlib.Path({str(tmp_path / "sweep")!r})).log_sweep() == []
"""
    working_directory = tmp_path / "cwd"
    working_directory.mkdir()
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[3])}
    process = subprocess.run(
        [sys.executable, "-c", script], cwd=working_directory, env=environment, capture_output=True, text=True
    )
    assert (process.returncode, process.stdout, process.stderr) == (0, "", "")
    assert not list(working_directory.iterdir())


def test_any_run_resolves_to_sweep_directory(logged_sweep):
    with logged_sweep.configure_mlflow():
        for run in (logged_sweep.get_parent_run(), logged_sweep.search_runs("params.fold = 'all'")[0]):
            assert find_sweep_directory(f"runs:/{run.info.run_id}") == logged_sweep.directory
        with pytest.raises(InputError, match="Check the run ID"):
            find_sweep_directory(f"runs:/{'0' * 32}")
        with pytest.raises(InputError, match="not an MLflow run"):
            find_sweep_directory("runs:/' or 1=1")
    with pytest.raises(InputError, match="MLFLOW_TRACKING_URI is not set"):
        find_sweep_directory(f"runs:/{'0' * 32}")


@pytest.fixture(scope="module")
def scratch_run(logged_sweep, tmp_path_factory):
    sweep = TrackedSweep(tmp_path_factory.mktemp("scratch"))
    shutil.copy(logged_sweep.directory / "mlflow.db", sweep.directory)
    return sweep.client, sweep.get_parent_run().info


@given(st.text(max_size=300) | st.sampled_from([*METHODS, *CLASSES, "..", "../x", "a" * 300]))
def test_sanitized_name_is_valid_key_and_param_value_is_unchanged(scratch_run, name):
    client, run = scratch_run
    client.log_metric(run.run_id, sanitize_name(name), 1)
    client.create_logged_model(run.experiment_id, sanitize_name(name).replace(".", "_"))
    assert format_params({"name": name}) == {"name": name}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("at https://me:hunter2@host:5000/api failed", "at https://host:5000/api failed"),
        ("https://hunter2@host", "https://host"),
        ("s3://key:hun/t@er2@bucket/store", "s3://bucket/store"),
        ("postgresql://host/db?user=me&password=hunter2&x=1", "postgresql://host/db?user=me&password=***&x=1"),
        ("s3://bucket/me@work/images", "s3://bucket/me@work/images"),
    ],
)
def test_credentials_are_redacted_from_uris(text, expected):
    assert redact_credentials(text) == expected
