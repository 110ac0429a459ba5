"""These tests share one embedded Ray with one CPU and one logical GPU."""

import io
import ipaddress
import os
import resource
import shutil
import signal
import sys
import tempfile
from dataclasses import replace
from functools import partial
from importlib import import_module
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from pandas.testing import assert_frame_equal
from rich.console import Console

import augray
from augray.config.resources import Node, ResourceRequest, Resources
from augray.config.sweep_file import read_sweep
from augray.errors import IncompleteError, InputError
from augray.executors.progress import Progress
from augray.executors.ray_executor import RayExecutor
from augray.executors.scheduler import find_missing_work, store_backbones
from augray.executors.threads import ThreadExecutor
from augray.pipeline import ingest_and_plan
from augray.storage.artifact_store import Artifact, ArtifactStore
from augray.storage.task_graph import Stage
from augray.storage.tasks import Task
from tests.executors.fault_injection import (
    SweepProcess,
    TrialMonitor,
    count_mlflow_runs,
    get_descendant_processes,
    kill_processes,
)
from tests.sweeps import QUICK_SETTINGS, load_digit_images, read_predictions, to_flags, write_image_directory

pytestmark = pytest.mark.xdist_group("executors")
SETTINGS = QUICK_SETTINGS | {"methods": "dihedral", "folds": 2}
STOP_TIMEOUT_SECONDS = 30  # The workers are suspended, so a driver that waited for them would never exit.


@pytest.fixture(scope="module")
def executor(tmp_path_factory):
    store = ArtifactStore(tmp_path_factory.mktemp("store"))
    with RayExecutor(store, Progress(Console(quiet=True)), Resources()) as executor:
        executor.nodes = [Node(cpus=1, gpus=1)]
        executor.complete_tasks("Starting", [Task("tasks/start", lambda store: Artifact(), 1)])
        # Workers cannot import test modules. Ray is imported only now, after the executor has set its variables.
        import_module("ray.cloudpickle").register_pickle_by_value(sys.modules[__name__])
        yield executor


@pytest.fixture(scope="module")
def image_directory(tmp_path_factory):
    return write_image_directory(tmp_path_factory.mktemp("digits"), *load_digit_images())


def describe_worker(store):
    return Artifact(metadata={"pid": os.getpid(), "gpus": os.environ.get("CUDA_VISIBLE_DEVICES")})


def kill_worker(store=None):
    os.kill(os.getpid(), signal.SIGKILL)


def kill_worker_once(marker_file, store):
    if not marker_file.exists():
        marker_file.touch()
        kill_worker()
    return Artifact()


def raise_error(error, store):
    raise error


def test_ray_listens_only_on_loopback_and_has_no_dashboard(executor):
    commands = {process: " ".join(process.cmdline()) for process in get_descendant_processes(psutil.Process())}
    assert any("gcs_server" in command for command in commands.values())
    assert not [command for command in commands.values() if "dashboard.py" in command]
    sockets = [socket for process in commands if "ray" in commands[process] for socket in process.net_connections()]
    addresses = {ipaddress.ip_address(socket.laddr.ip.removeprefix("::ffff:")) for socket in sockets}
    assert addresses
    assert all(address.is_loopback for address in addresses)


def test_worker_crash_is_retried_and_fails_only_its_task(executor, tmp_path, monkeypatch):
    monkeypatch.setattr("augray.executors.ray_data.MAX_RETRIES", 1)
    tasks = [
        Task("blocks/crashing", kill_worker, 1),
        Task("blocks/same_block", describe_worker, 1),
        Task("blocks/crashing_once", partial(kill_worker_once, tmp_path / "marker"), 1000),
        Task("blocks/raising", partial(raise_error, InputError("no such colour")), 1000),
    ]
    errors = executor.run_tasks("Augmenting", tasks)
    assert executor.store.find_missing(task.key for task in tasks) == ["blocks/crashing", "blocks/raising"]
    assert errors.keys() == {"blocks/crashing", "blocks/raising"}
    assert "worker died" in errors["blocks/crashing"]
    assert errors["blocks/raising"] == "no such colour"


def test_ray_data_rows_are_plain_columns(executor, monkeypatch):
    from ray.data import Dataset

    map_batches, iter_batches, inputs, outputs = Dataset.map_batches, Dataset.iter_batches, [], []

    def record_inputs(dataset, *arguments, **options):
        inputs.extend(iter_batches(dataset, batch_format="pyarrow"))
        return map_batches(dataset, *arguments, **options)

    def record_outputs(dataset, **options):
        outputs.extend(iter_batches(dataset, **options))
        return outputs

    monkeypatch.setattr(Dataset, "map_batches", record_inputs)
    monkeypatch.setattr(Dataset, "iter_batches", record_outputs)
    executor.run_tasks("Augmenting", [Task("rows/0", partial(raise_error, InputError("no such colour")), 7, "dwt")])

    (input_row,), (output_row,) = (
        [row for table in tables for row in table.to_pylist()] for tables in (inputs, outputs)
    )
    assert input_row == {"block": 0, "key": "rows/0", "name": "dwt", "image_count": 7}
    assert (output_row["key"], output_row["error"]) == ("rows/0", "no such colour")
    assert {type(value) for value in output_row.values()} == {str, float}


def test_only_tasks_that_request_a_gpu_see_one(executor):
    tasks = [Task(f"embeddings/{index}", describe_worker, 1) for index in range(3)]
    assert not executor.run_tasks("Embedding", tasks, ResourceRequest(gpus=0.5))
    workers = [executor.store.get(task.key).metadata for task in tasks]
    assert {worker["gpus"] for worker in workers} == {"0"}
    assert len({worker["pid"] for worker in workers}) == 1
    assert not executor.run_tasks("Decoding", [Task("pixels/0", describe_worker, 1)])
    assert executor.store.get("pixels/0").metadata["gpus"] == ""


def test_trials_run_longest_first_in_one_process_and_a_failure_stops_no_other(executor):
    tasks = [Task(f"sized/{size}", describe_worker, size) for size in (2, 9, 1, 5)]
    tasks.append(Task("sized/diverged", partial(raise_error, FloatingPointError("non-finite loss")), 7, "dwt (fold 1)"))
    done_keys = []
    errors = executor.run_trials("Training", tasks, ResourceRequest(gpus=0.5), done_keys.append)
    assert done_keys == ["sized/9", "sized/5", "sized/2", "sized/1"]
    assert len({executor.store.get(key).metadata["pid"] for key in done_keys}) == 1
    assert errors == {"sized/diverged": "FloatingPointError: non-finite loss"}
    assert executor.progress.status.failures["dwt (fold 1)"] == errors["sized/diverged"]


def test_wait_for_a_node_is_reported_and_times_out(executor, tmp_path):
    progress = Progress(Console(file=(output := io.StringIO())))
    with (
        RayExecutor(ArtifactStore(tmp_path), progress, Resources(wait_minutes=0.001)) as attached_executor,
        pytest.raises(IncompleteError, match="No node with 64 CPUs came within"),
    ):
        tasks = [Task("trials/0", describe_worker, 1)]
        attached_executor.run_trials("Training", tasks, ResourceRequest(cpus=64), lambda key: None)
    assert "No node has 64 CPUs. Waiting" in output.getvalue()


def measure_page_faults(store):
    """Allocate and free as training steps do, and record the fewest minor page faults of a step."""

    def count_step_faults():
        initial_count = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
        np.ones(50 * 2**20, np.uint8)
        return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - initial_count

    return Artifact(metadata={"fault_count": min(count_step_faults() for _ in range(4))})


@pytest.fixture(scope="module")
def tune_round(executor, image_directory, tmp_path_factory):
    """One Tune round for several tests: a fine-tune that is killed at step 20, the same without a fault, and more."""
    from augray.executors import ray_tune

    store, step_log = executor.store, tmp_path_factory.mktemp("checkpoints") / "steps"
    sweep = read_sweep(
        image_directory, SETTINGS | {"recipe": "fast", "steps": 40, "resources": {"checkpoint_seconds": 0}}
    )
    trials = ingest_and_plan(sweep, ThreadExecutor(store), [Node(cpus=1)]).comparison_trials[:1]
    store_backbones(trials, store)
    nodes = find_missing_work(trials, store)
    ThreadExecutor(store).complete_tasks("Decoding", [node.task for node in nodes[Stage.DECODE]])
    (task,) = (node.task for node in nodes[Stage.TRAIN])

    class CrashingStore(ArtifactStore):
        def put(self, key, artifact):
            super().put(key, artifact)
            if key.startswith("checkpoints/"):
                with step_log.open("a") as file:
                    print(len(artifact.arrays["losses"]), file=file)
                if step_log.read_text().split() == ["10", "20"]:
                    kill_worker()

    def train_with_unthrottled_reports(store):
        ray_tune.REPORT_INTERVAL_SECONDS = 0  # In the worker, which ends with the round.
        return task.function(store, checkpoint_key="checkpoints/reference")

    tasks = [
        replace(task, function=lambda store: task.function(CrashingStore(store.location))),
        replace(task, key="trials/reference", function=train_with_unthrottled_reports, image_count=0),
        Task("trials/page_faults", measure_page_faults, 1),
    ]
    results = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ray_tune.ProgressCallback, "on_trial_result", lambda _, result, **info: results.append(result))
        assert not executor.run_trials("Training", tasks, ResourceRequest(), lambda key: None)
    return SimpleNamespace(task=task, checkpoint_steps=step_log.read_text().split(), results=results)


def test_killed_trial_resumes_from_its_checkpoint_with_the_same_result(executor, tune_round):
    actual, expected = executor.store.get(tune_round.task.key), executor.store.get("trials/reference")
    assert tune_round.checkpoint_steps == ["10", "20", "30"]
    assert actual.metadata["weights"] == expected.metadata["weights"]
    np.testing.assert_array_equal(actual.arrays["probabilities"], expected.arrays["probabilities"])
    assert not executor.store.has(tune_round.task.function.keywords["checkpoint_key"])


def test_tune_receives_the_config_and_the_losses_of_a_trial(executor, tune_round):
    results = [result for result in tune_round.results if result["config"]["trial"]["key"] == "trials/reference"]
    expected_config = SETTINGS | {"recipe": "fast", "steps": 40, "method": "none", "repeat": 0, "replicate": 0}
    del expected_config["methods"], expected_config["folds"]
    assert expected_config.items() <= results[-1]["config"]["trial"].items()
    assert {"learning_rate", "fold", "name"} <= results[-1]["config"]["trial"].keys()
    assert {result["step"] for result in results} == {10, 20, 30, 40}
    assert results[-1]["loss"] == executor.store.get("trials/reference").arrays["losses"][-1]


def test_trial_reuses_its_memory_between_steps(executor, tune_round):
    assert executor.store.get("trials/page_faults").metadata["fault_count"] < 10  # 50 MB is 25 huge pages.


@pytest.mark.skipif(shutil.which("nvidia-smi") is not None, reason="this machine may have a usable GPU")
def test_gpu_that_pytorch_cannot_use_fails_the_sweep(executor, image_directory, tmp_path):
    methods = ["none", {"none": {"name": "fine_tuned", "recipe": "fast", "steps": 4}}]  # Embedding, and training.
    with pytest.raises(IncompleteError, match=r"4 of 4 trials failed.*\n.* and 3 more: .*GPU that PyTorch cannot use"):
        augray.run(image_directory, out=tmp_path, quiet=True, **SETTINGS | {"methods": methods})
    assert not list(tmp_path.glob("store/features/*"))


@pytest.fixture
def environment():
    """The environment with a private TMPDIR, as a killed driver cannot remove Ray's temporary directory."""
    with tempfile.TemporaryDirectory(prefix="", dir="/tmp", ignore_cleanup_errors=True) as directory:
        yield os.environ | {"TMPDIR": directory}


def assert_graceful_shutdown(sweep_process, stage, send_signal):
    for worker in sweep_process.wait_for_workers(stage):
        worker.suspend()
    send_signal()
    assert sweep_process.wait_for_exit(STOP_TIMEOUT_SECONDS) == 130, sweep_process.output
    psutil.wait_procs(sweep_process.list_descendants(), timeout=2)
    assert not sweep_process.list_descendants()
    assert "Traceback" not in sweep_process.output
    assert augray.status(sweep_process.directory).state == "interrupted"


def test_interrupted_and_killed_sweep_resumes_to_the_same_result(executor, image_directory, tmp_path, environment):
    reference, directory, sweep_file = tmp_path / "reference", tmp_path / "resumed", tmp_path / "digits.yaml"
    store_directory = tmp_path / "store"
    sweep_file.write_text("resources: {cpus: 1, gpus_per_trial: 0}")
    augray.run(sweep_file, data=image_directory, out=reference, quiet=True, **SETTINGS)
    # With the timings stored, the first run reaches the Augmenting stage without importing PyTorch.
    shutil.copytree(reference / "store/timings", store_directory / "timings")
    settings, monitor = SETTINGS | {"data": image_directory, "store": store_directory}, TrialMonitor(store_directory)
    start_sweep = partial(SweepProcess, directory, sweep_file, *to_flags(**settings), env=environment)

    with start_sweep() as sweep_process:  # Ctrl-C signals the whole process group.
        press_ctrl_c = partial(os.killpg, sweep_process.process.pid, signal.SIGINT)
        assert_graceful_shutdown(sweep_process, "Augmenting", press_ctrl_c)
    with start_sweep() as sweep_process:
        sweep_process.wait_until(monitor.check_trials)
        assert_graceful_shutdown(sweep_process, "Training", sweep_process.process.terminate)
    with start_sweep() as sweep_process:
        kill_processes(sweep_process.wait_for_workers("Training to ship"))
        sweep_process.wait_until(lambda: sweep_process.get_stage() == "Publishing")
        sweep_process.list_descendants()  # Records them for cleanup, before they are orphaned.
        sweep_process.process.kill()
        sweep_process.wait_for_exit()
        assert augray.status(directory).state == "killed"
    trial_count = monitor.check_trials()
    augray.run(sweep_file, out=directory, quiet=True, **settings)

    assert monitor.check_trials() == trial_count
    assert_frame_equal(read_predictions(directory), read_predictions(reference), check_exact=True)
    assert count_mlflow_runs(directory) == count_mlflow_runs(reference)
