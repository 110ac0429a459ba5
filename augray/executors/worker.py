"""Run one task on a Ray worker, under Ray Data or Ray Tune."""

import os
import sys
import time
import traceback
from functools import lru_cache

import cv2
import ray
from threadpoolctl import threadpool_limits

from augray.common.environment import raise_gc_threshold
from augray.config.resources import ResourceRequest
from augray.errors import InputError
from augray.executors.progress import TaskResult
from augray.storage.artifact_store import ArtifactStore
from augray.storage.tasks import Task

MAX_RETRIES = 5  # After a lost worker or node. A task that raises would raise again, and is not retried.
WORKER_LOST_MESSAGE = (
    f"its worker died {MAX_RETRIES + 1} times, most likely out of memory, or could not load it. "
    "See augray.log, or try a smaller size or batch"
)


@raise_gc_threshold()
def run_task(task: Task, store: ArtifactStore, request: ResourceRequest) -> TaskResult:
    start_time, message, details = time.perf_counter(), "", ""
    try:
        apply_resource_limits(request)
        task.run(store)
    except Exception as error:
        message = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        details = traceback.format_exc()
    node_id = ray.get_runtime_context().get_node_id()
    return TaskResult(task.key, time.perf_counter() - start_time, node_id, message, details)


def apply_resource_limits(request: ResourceRequest) -> None:
    """Restrict this process to the threads and device of `request`, whatever it ran before."""
    os.environ["OMP_NUM_THREADS"] = str(request.cpus)  # For libraries that are not loaded yet.
    _limit_threads(request.cpus)
    if not request.gpus:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    if "torch" in sys.modules:  # Its setting is per thread, and Tune starts a thread for each trial.
        sys.modules["torch"].set_num_threads(request.cpus)


@lru_cache(maxsize=1)  # Finding the loaded libraries takes longer than a small task.
def _limit_threads(thread_count: int) -> None:
    threadpool_limits(thread_count)
    cv2.setNumThreads(thread_count)
