"""Run training tasks as Ray Tune trials, each with its hyperparameters as its config and its loss as a metric."""

import logging
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from ray import cloudpickle, tune
from ray.tune.experiment import Trial

from augray.common.environment import override_environment
from augray.config.resources import ResourceRequest
from augray.executors.cluster import Cluster
from augray.executors.progress import StageProgress, TaskResult
from augray.executors.worker import MAX_RETRIES, WORKER_LOST_MESSAGE, run_task
from augray.storage.artifact_store import ArtifactStore
from augray.storage.tasks import METRIC_REPORTER, Task

REPORT_INTERVAL_SECONDS = 10  # A report blocks the trial until the driver has processed it.


def run_trials(
    tasks: Sequence[Task],
    store: ArtifactStore,
    request: ResourceRequest,
    progress: StageProgress,
    cluster: Cluster,
    *,
    scratch_store: ArtifactStore,
    max_concurrent_trials: int | None,
) -> None:
    """Tune's own files go to `scratch_store`, which every node must be able to write to."""
    # As arrays, the tasks reach a worker through shared memory, and it unpickles only its own.
    serialized_tasks = {task.key: np.frombuffer(cloudpickle.dumps(task), np.uint8) for task in tasks}
    trainable = tune.with_parameters(_run_trial, serialized_tasks=serialized_tasks, store=store, request=request)
    experiment_name, storage_path = uuid.uuid4().hex, f"{scratch_store.root}/tune"
    tuner = tune.Tuner(
        tune.with_resources(trainable, {"cpu": request.cpus, "gpu": request.gpus}),
        param_space={
            "trial": tune.grid_search([{**task.config, "name": task.name, "key": task.key} for task in tasks])
        },
        tune_config=tune.TuneConfig(
            reuse_actors=True,
            max_concurrent_trials=max_concurrent_trials,
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name=experiment_name,
            storage_path=storage_path,
            storage_filesystem=scratch_store.filesystem,
            failure_config=tune.FailureConfig(max_failures=MAX_RETRIES),
            callbacks=[ProgressCallback(request, progress, cluster)],
            verbose=0,
        ),
    )
    logging.getLogger("ray.tune.analysis").setLevel(logging.ERROR)  # It warns that the disabled loggers wrote no file.
    try:
        with override_environment({"TUNE_MAX_PENDING_TRIALS_PG": str(progress.stage.slots or len(tasks))}):
            tuner.fit()
    finally:
        with suppress(OSError):
            scratch_store.filesystem.delete_dir(f"{storage_path}/{experiment_name}")


def _run_trial(
    config: Mapping[str, Any],
    serialized_tasks: Mapping[str, np.ndarray],
    store: ArtifactStore,
    request: ResourceRequest,
) -> dict[str, Any]:
    latest_metrics, last_report_time = {}, time.monotonic()

    def report_metrics(metrics: dict[str, float]) -> None:
        nonlocal last_report_time
        latest_metrics.update(metrics)
        if time.monotonic() - last_report_time >= REPORT_INTERVAL_SECONDS:
            tune.report(metrics)
            last_report_time = time.monotonic()

    METRIC_REPORTER.set(report_metrics)
    result = run_task(cloudpickle.loads(serialized_tasks[config["trial"]["key"]]), store, request)
    return {**latest_metrics, "result": asdict(result), "done": True}


@dataclass(eq=False, repr=False)
class ProgressCallback(tune.Callback):
    request: ResourceRequest
    progress: StageProgress
    cluster: Cluster

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its callbacks for `Tuner.restore`, which is never called.

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        self.cluster.poll_nodes(self.request)

    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self.progress.record_start(trial.config["trial"]["key"])

    def on_trial_complete(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self.progress.record_result(TaskResult(**trial.last_result["result"]))

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        key = trial.config["trial"]["key"]
        self.progress.record_result(TaskResult(key, error=WORKER_LOST_MESSAGE, traceback=str(trial.get_error())))
