"""The tracker against a real MLflow server, the shipped model behind `mlflow models serve`, and the UI."""

import base64
import logging
import signal
import socket
import sys
from dataclasses import replace

import psutil
import pytest
import requests

from augray.config.tracking import TrackingSpec
from augray.errors import InputError
from augray.publish.tracking.lookup import find_sweep_directory
from augray.publish.tracking.server import serve_ui
from tests.publish.tracking.tracked_sweep import METHODS, MODEL_INPUT, TrackedSweep, get_expected_labels
from tests.servers import find_free_port, is_responding, start_mlflow_server, start_server


@pytest.fixture(scope="module")
def server_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("server")


@pytest.fixture(scope="module")
def server(server_directory):
    with start_mlflow_server(server_directory) as uri:
        yield uri


@pytest.fixture(scope="module")
def logged_sweep(server, tmp_path_factory):
    sweep = TrackedSweep(tmp_path_factory.mktemp("logged") / "leaves", TrackingSpec(uri=server, experiment="a'b/50%"))
    assert sweep.log_sweep() == []
    return sweep


@pytest.fixture
def sweep(server, tmp_path):
    return TrackedSweep(tmp_path / "sweep", TrackingSpec(uri=server, experiment=tmp_path.name))


def list_artifact_paths(sweep):
    return {file.path for file in sweep.client.list_artifacts(sweep.get_parent_run().info.run_id)}


def test_rerun_adds_no_duplicate_runs_to_server(logged_sweep, capfd):
    assert logged_sweep.log_sweep() == []
    assert capfd.readouterr() == ("", "")
    logged_sweep.assert_logged_once()
    assert len(logged_sweep.client.search_model_versions("name = 'a_b_50-leaves'")) == 1
    assert not (logged_sweep.directory / "mlflow.db").exists()


def test_only_shipped_weights_are_uploaded_and_trial_models_load(logged_sweep, server_directory):
    uploaded = (server_directory / "artifacts" / logged_sweep.get_parent_run().info.experiment_id).rglob(
        "*.safetensors"
    )
    shipped = (logged_sweep.directory / "model").rglob("*.safetensors")
    assert sorted(file.name for file in uploaded) == sorted(file.name for file in shipped)
    assert list(logged_sweep.predict_images(logged_sweep.get_trial_model_uri("none"))["label"]) == get_expected_labels(
        "none"
    )


def test_report_is_uploaded_only_with_upload_images(sweep, server_directory):
    sweep.publish_results(sweep.create_tracker())
    (sweep.directory / "model" / "user_file.png").write_bytes(MODEL_INPUT["image"][0])
    assert sweep.log_sweep() == []
    assert not list(server_directory.rglob("*.png"))
    assert list_artifact_paths(sweep) == {"charts"}
    replace(sweep, spec=sweep.spec.model_copy(update={"upload_images": True})).log_sweep()
    assert list_artifact_paths(sweep) == {"charts", "report.html"}


def test_sweeps_share_experiment_on_server_from_environment(sweep, server, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server)
    directories = [sweep.directory, sweep.directory.with_name("other")]
    for directory in directories:
        with TrackedSweep(directory, TrackingSpec(experiment=sweep.spec.experiment)).create_tracker() as tracker:
            tracker.log_trial(*next(iter(sweep.build_trials().items())))
    assert {
        find_sweep_directory(f"runs:/{run.info.run_id}") for run in sweep.search_runs("params.kind = 'trial'")
    } == set(directories)


def test_lookup_of_moved_sweep_reports_its_original_path_and_host(sweep, server):
    with sweep.create_tracker():
        pass
    page = f"{server}/#/experiments/1/runs/{sweep.get_parent_run().info.run_id}/artifacts"
    assert find_sweep_directory(page) == sweep.directory
    sweep.directory.rename(sweep.directory.with_name("moved"))
    with pytest.raises(InputError, match=f"{sweep.directory} on {socket.gethostname()}"):
        find_sweep_directory(page)


def test_unreachable_server_gives_one_warning_without_credentials(sweep, server, caplog):
    caplog.set_level(logging.DEBUG)
    unreachable_spec = sweep.spec.model_copy(update={"uri": f"http://me:hunter2@127.0.0.1:{find_free_port()}"})
    (warning,) = replace(sweep, spec=unreachable_spec).log_sweep()
    assert "Connection refused" in warning
    assert "\n" not in warning

    reachable_spec = sweep.spec.model_copy(update={"uri": server.replace("//", "//me:hunter2@")})
    assert replace(sweep, spec=reachable_spec).log_sweep() == []
    sweep.assert_logged_once()
    assert "Connection refused" in caplog.text
    assert "hunter2" not in warning + caplog.text + str(sweep.get_parent_run().data.tags)


def test_server_timeout_gives_warning_and_rerun_logs_missing_runs(sweep, server, monkeypatch):
    port = int(server.rpartition(":")[2])
    children = psutil.Process().children(recursive=True)
    (listener,) = [
        child for child in children if any(connection.laddr.port == port for connection in child.net_connections())
    ]
    (first_key, build_record), *other_trials = sweep.build_trials().items()

    def suspend_server():
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "1")
        listener.suspend()
        return build_record()

    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "60")
    try:
        with sweep.create_tracker() as tracker:
            tracker.log_trial(first_key, suspend_server)
            for trial in other_trials:
                tracker.log_trial(*trial)
    finally:
        listener.resume()
    assert "timed out" in tracker.warnings[0]
    monkeypatch.delenv("MLFLOW_HTTP_REQUEST_TIMEOUT")
    assert sweep.log_sweep() == []
    sweep.assert_logged_once()


def test_registered_model_serves_encoded_images(logged_sweep, server, tmp_path):
    port = find_free_port()
    command = [sys.executable, "-m", "mlflow", "models", "serve", "-m", "models:/a_b_50-leaves/latest"]
    command += ["--env-manager", "local", "--host", "127.0.0.1", "--port", str(port)]

    def post_images(images):
        records = [{"image": base64.b64encode(image).decode()} for image in images]
        return requests.post(f"http://127.0.0.1:{port}/invocations", json={"dataframe_records": records}, timeout=60)

    with start_server(command, f"http://127.0.0.1:{port}/ping", cwd=tmp_path, env={"MLFLOW_TRACKING_URI": server}):
        assert [row["label"] for row in post_images(MODEL_INPUT["image"]).json()["predictions"]] == get_expected_labels(
            METHODS[1]
        )
        assert post_images([b"not an image"]).status_code == 400


def test_ui_serves_moved_sweep_on_loopback_and_stops_on_interrupt(tmp_path):
    TrackedSweep(tmp_path / "sweep").log_sweep()
    moved = TrackedSweep((tmp_path / "sweep").rename(tmp_path / "50%25 moved"))
    port = find_free_port()
    url = f"http://127.0.0.1:{port}"
    script = "import pathlib, augray.publish.tracking.server as server"
    script += f"; server.serve_ui(pathlib.Path({str(moved.directory)!r}), {port})"
    with start_server([sys.executable, "-c", script], f"{url}/health", cwd=tmp_path) as process:
        chart = {"path": "charts/gains.svg", "run_uuid": moved.get_parent_run().info.run_id}
        assert requests.get(f"{url}/get-artifact", chart, timeout=60).text.startswith("<svg")
        children = psutil.Process(process.pid).children(recursive=True)
        assert {connection.laddr.ip for child in children for connection in child.net_connections()} == {"127.0.0.1"}
        with pytest.raises(InputError, match="Choose another with --port"):
            serve_ui(moved.directory, port)
        process.send_signal(signal.SIGINT)
        process.wait(60)
        psutil.wait_procs(children, timeout=60)
        assert not is_responding(f"{url}/health")
    assert list(tmp_path.iterdir()) == [moved.directory]


def test_ui_rejects_directory_without_database(tmp_path):
    with pytest.raises(InputError, match=r"has no mlflow\.db"):
        serve_ui(tmp_path, find_free_port())


def test_unrelated_sweeps_share_a_registered_model_only_if_it_is_named(sweep, tmp_path):
    def count_versions(name):
        return len(sweep.client.search_model_versions(f"name = '{name}'"))

    first, second = (replace(sweep, directory=tmp_path / user / "leaves") for user in ("first", "second"))
    name = f"{sweep.spec.experiment}-leaves"
    assert first.log_sweep() == []
    (warning,) = second.log_sweep()
    assert f'"{name}-2"' in warning
    assert replace(first, temperature=2.0).log_sweep() == []
    assert (count_versions(name), count_versions(f"{name}-2")) == (2, 1)
    assert replace(second, spec=sweep.spec.model_copy(update={"registered_model": name})).log_sweep() == []
    assert count_versions(name) == 3
