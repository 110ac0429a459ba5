"""The last test kills the second node, so the tests must run in file order."""

import io
import os
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from pyarrow import fs

from tests.cluster.nodes import ADDRESS, write_sweep_file
from tests.executors.fault_injection import (
    SweepProcess,
    TrialMonitor,
    count_mlflow_runs,
    find_busy_workers,
    read_stages,
)
from tests.servers import find_free_port, start_server
from tests.sweeps import QUICK_SETTINGS, read_predictions, run_cli, to_flags

pytestmark = [pytest.mark.cluster, pytest.mark.usefixtures("second_node")]
HEAD_TRACKING_URI = "http://127.0.0.1:5000"


def assert_same_predictions(directory, reference):
    assert_frame_equal(read_predictions(directory), read_predictions(reference), check_exact=True)


def assert_both_nodes_ran_tasks(directory):
    nodes = [(stage["name"], len(stage["nodes"])) for stage in read_stages(directory)]
    assert {("Augmenting", 2), ("Embedding", 2), ("Training", 2)} <= set(nodes), nodes


def test_ray_submit_runs_a_sweep_from_s3_on_both_nodes_and_logs_it_on_the_head(
    client, get_s3_uri, image_directory, reference
):
    filesystem, root = fs.FileSystem.from_uri(get_s3_uri("digits"))
    fs.copy_files(str(image_directory), root, destination_filesystem=filesystem)
    write_sweep_file(client.directory / "leaves", data=get_s3_uri("digits"), store=get_s3_uri("store"))

    client.run_documented_command("ray rsync-up")
    client.run_documented_command("ray submit")
    assert "Finished" in client.run_documented_command("ray exec")
    client.run_documented_command("ray rsync-down")

    downloaded_directory = client.directory / "runs/leaves"
    assert (downloaded_directory / "report.html").exists()
    assert not {"store", "mlflow.db"} & {path.name for path in downloaded_directory.iterdir()}
    assert_both_nodes_ran_tasks(downloaded_directory)
    assert_same_predictions(downloaded_directory, reference)
    assert count_mlflow_runs(downloaded_directory, HEAD_TRACKING_URI) == count_mlflow_runs(reference)


def test_ray_job_submit_runs_a_sweep_through_the_tunnel(client, image_directory, reference, tmp_path):
    output_directory = Path.home() / "runs/leaves"
    shutil.rmtree(output_directory, ignore_errors=True)
    # With the reference's features in the store, no worker has to import PyTorch.
    shutil.copytree(reference / "store", tmp_path / "store", ignore=shutil.ignore_patterns("trials"))
    write_sweep_file(
        client.directory / "leaves", data=str(image_directory), store=str(tmp_path / "store"), methods=["pca"]
    )

    tunnel_command = shlex.split(client.find_documented_command("ray dashboard"))
    with start_server(tunnel_command, "http://127.0.0.1:8266/api/gcs_healthz", cwd=client.directory):
        client.run_documented_command("ray job submit")

    assert (output_directory / "report.html").exists()
    assert not (output_directory / "mlflow.db").exists()
    # One node may run all of these few tasks. Only a run on a cluster writes `reach`, to check its nodes' access.
    assert (tmp_path / "store" / "reach").is_dir() and not (reference / "store" / "reach").exists()
    actual, expected = (
        read_predictions(directory).query("name == 'pca'").reset_index(drop=True)
        for directory in (output_directory, reference)
    )
    assert_frame_equal(actual, expected, check_exact=True)


@pytest.mark.parametrize("unshared", ["store", "data"])
def test_node_without_file_access_is_reported_before_any_task(image_directory, head_only_directory, tmp_path, unshared):
    paths = {"data": image_directory, "store": tmp_path / "store"}
    paths[unshared] = shutil.copytree(image_directory, head_only_directory / unshared)
    process = run_cli(
        "run", paths["data"], *to_flags(store=paths["store"], out=tmp_path / "out", address="auto", **QUICK_SETTINGS)
    )
    assert process.returncode == 2
    assert f"node 127.0.0.2 does not see the {unshared} {paths[unshared]}" in process.stderr
    assert not read_stages(tmp_path / "out")


@pytest.mark.parametrize(("address", "cause"), [("127.0.0.1:{}", "refused"), ("ray://127.0.0.1:{}", "on a node")])
def test_unusable_address_is_rejected(image_directory, tmp_path, address, cause):
    process = run_cli(
        "run", image_directory, *to_flags(out=tmp_path, address=address.format(find_free_port()), **QUICK_SETTINGS)
    )
    assert process.returncode == 2
    assert cause in process.stderr


def test_batch_inference_returns_the_local_predictions_in_order(image_directory, reference, tmp_path):
    # The name is not UTF-8. Ray rejects that in the command line, so the argument is its directory.
    unreadable_file = tmp_path / os.fsdecode(b"latin-1 \xe9.png")
    unreadable_file.write_text("not an image")
    paths = [*[image_directory] * 8, tmp_path, image_directory]
    arguments = ["predict", reference / "model", *paths, "--probabilities"]
    local, distributed = run_cli(*arguments), run_cli(*arguments, "--address", ADDRESS)
    assert (distributed.returncode, local.returncode) == (1, 1), distributed.stderr
    assert distributed.stderr.endswith(local.stderr), distributed.stderr
    assert_frame_equal(*(pd.read_csv(io.StringIO(process.stdout)) for process in (distributed, local)), atol=1e-5)


def test_sweep_in_a_shared_directory_uses_both_nodes_and_tolerates_node_loss(
    second_node, image_directory, head_only_directory, reference, tmp_path
):
    # The second node cannot import the user's method.
    sweep_file = write_sweep_file(head_only_directory / "sweep", data=str(image_directory))
    directory = tmp_path / "out"
    monitor = TrialMonitor(directory / "store")
    with SweepProcess(directory, sweep_file, "--address", ADDRESS) as sweep_process:
        sweep_process.wait_until(
            lambda: (
                sweep_process.get_stage() == "Training to ship" and find_busy_workers(second_node.list_descendants())
            )
        )
        monitor.check_trials()
        second_node.kill()
        assert sweep_process.wait_for_exit() == 0, sweep_process.output
    monitor.check_trials()
    assert_both_nodes_ran_tasks(directory)
    assert_same_predictions(directory, reference)
    assert count_mlflow_runs(directory) == count_mlflow_runs(reference)
