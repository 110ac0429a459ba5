"""Run tasks as a Ray Data pipeline. A row in is a task's key and name, and a row out is its `TaskResult`."""

import logging
import queue
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache, partial
from typing import Any

import pyarrow as pa
import ray.data
from ray.util.annotations import RayDeprecationWarning

from augray.config.resources import ResourceRequest
from augray.executors.cluster import Cluster
from augray.executors.progress import StageProgress, TaskResult
from augray.executors.worker import MAX_RETRIES, WORKER_LOST_MESSAGE, run_task
from augray.storage.artifact_store import ArtifactStore
from augray.storage.tasks import Task

MIN_BLOCKS_PER_SLOT = 4
MAX_WORK_PER_BLOCK = 1024  # Progress is reported only when a block ends.
Row = dict[str, Any]


def run_tasks(
    tasks: Sequence[Task], store: ArtifactStore, request: ResourceRequest, progress: StageProgress, cluster: Cluster
) -> None:
    def run_blocks(blocks: list[list[Task]]) -> None:
        rows = [
            [{"block": index, "key": task.key, "name": task.name, "image_count": task.image_count} for task in block]
            for index, block in enumerate(blocks)
        ]
        # One object for each block, so that a worker unpickles only the tasks that it runs.
        function = partial(_run_rows, [ray.put(block) for block in blocks], store, request)
        for row in map_blocks(function, rows, request, progress.stage.slots, cluster, batch_size=1):
            progress.record_result(TaskResult(**row))

    blocks = list(_split_into_blocks(tasks, max(1, progress.stage.slots)))
    run_blocks(blocks)
    # A task that kills its worker fails its whole block. In blocks of one task, the others succeed.
    if retries := [
        [task] for block in blocks if len(block) > 1 for task in block if task.key in progress.pending_tasks
    ]:
        run_blocks(retries)
    for key in list(progress.pending_tasks):
        progress.record_result(TaskResult(key, error=WORKER_LOST_MESSAGE))


def map_blocks(
    function: Callable[[list[Row]], list[Row]],
    blocks: Sequence[list[Row]],
    request: ResourceRequest,
    slot_count: int,
    cluster: Cluster,
    *,
    batch_size: int,
    preserve_order: bool = False,
) -> Iterator[Row]:
    """Yield the rows that `function` returns for each batch. A block that keeps killing its worker yields none.

    Ray Data requires a `batch_size` on GPUs, and merges the blocks that have fewer rows than that.
    """
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    dataset: ray.data.Dataset = ray.data.from_blocks([pa.Table.from_pylist(block) for block in blocks])
    dataset.context.enable_progress_bars = dataset.context.print_on_execution_start = False
    dataset.context.max_errored_blocks = -1
    dataset.context.execution_options.preserve_order = preserve_order
    options: dict[str, Any] = {"batch_size": batch_size, "batch_format": "pyarrow", "num_cpus": request.cpus}
    with warnings.catch_warnings(action="ignore", category=RayDeprecationWarning):  # Retries have no other option.
        if request.gpus:  # Ray starts a new process for every GPU task, while actors keep their network on the GPU.
            dataset = dataset.map_batches(
                _BlockMapper,
                fn_constructor_args=(function,),
                compute=ray.data.ActorPoolStrategy(min_size=1, max_size=min(slot_count or len(blocks), len(blocks))),
                num_gpus=request.gpus,
                max_restarts=-1,
                max_task_retries=MAX_RETRIES,
                # Their own environment keeps them out of processes in which a CPU task has hidden the GPUs.
                runtime_env={"env_vars": {"AUGRAY_WORKER": "gpu"}},
                **options,
            )
        else:
            dataset = dataset.map_batches(_BlockMapper(function).__call__, max_retries=MAX_RETRIES, **options)

    # Ray Data blocks without a timeout, so another thread reads it while this one polls the cluster.
    outputs: queue.SimpleQueue[pa.Table | Exception | None] = queue.SimpleQueue()
    threading.Thread(target=_enqueue_blocks, args=(dataset, outputs), daemon=True).start()
    while True:
        cluster.poll_nodes(request)
        try:
            output = outputs.get(timeout=0.5)
        except queue.Empty:
            continue
        if output is None:
            return
        if isinstance(output, Exception):
            raise output
        yield from output.to_pylist()


@dataclass(frozen=True)
class _BlockMapper:
    function: Callable[[list[Row]], list[Row]]

    def __call__(self, block: pa.Table) -> pa.Table:
        return pa.Table.from_pylist(self.function(block.to_pylist()))


def _run_rows(
    task_refs: Sequence[ray.ObjectRef], store: ArtifactStore, request: ResourceRequest, rows: list[Row]
) -> list[Row]:
    return [asdict(run_task(_load_tasks(task_refs[row["block"]])[row["key"]], store, request)) for row in rows]


@lru_cache(maxsize=1)
def _load_tasks(block_ref: ray.ObjectRef) -> dict[str, Task]:
    return {task.key: task for task in ray.get(block_ref)}


def _split_into_blocks(tasks: Sequence[Task], slot_count: int) -> Iterator[list[Task]]:
    """Yield runs of consecutive tasks, which share their inputs.

    A slot idles briefly between blocks, so they start large. They shrink so that all slots finish together.
    """
    remaining_work, block_work = sum(task.work for task in tasks), 0.0
    block: list[Task] = []
    for task in tasks:
        limit = min(remaining_work / (slot_count * MIN_BLOCKS_PER_SLOT), MAX_WORK_PER_BLOCK)
        if block and block_work + task.work > limit:
            yield block
            remaining_work, block, block_work = remaining_work - block_work, [], 0
        block.append(task)
        block_work += task.work
    yield block


def _enqueue_blocks(dataset: ray.data.Dataset, outputs: queue.SimpleQueue[pa.Table | Exception | None]) -> None:
    try:
        for block in dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
            outputs.put(block)
    except Exception as error:
        outputs.put(error)
    else:
        outputs.put(None)
