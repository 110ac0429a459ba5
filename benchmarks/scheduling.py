"""Slot utilization under Ray Tune: 500 trials that sleep for 2 seconds each, on 8 logical GPUs.

python benchmarks/scheduling.py [TRIALS]
"""

import sys
import tempfile
import time

from augray.common.hashing import make_key
from augray.config.resources import Node, ResourceRequest, Resources
from augray.executors.progress import report_progress
from augray.executors.ray_executor import RayExecutor
from augray.storage.artifact_store import Artifact, ArtifactStore
from augray.storage.sweep_directory import SweepDirectory
from augray.storage.tasks import Task

GPU_COUNT = 8


def simulate_training(store: ArtifactStore) -> Artifact:
    time.sleep(2)
    return Artifact()


def main(trial_count: int = 500) -> None:
    tasks = [Task(make_key("trials", index), simulate_training, 1) for index in range(trial_count)]
    with (
        tempfile.TemporaryDirectory() as directory,
        report_progress(SweepDirectory(directory), quiet=False) as progress,
        RayExecutor(ArtifactStore(directory), progress, Resources()) as executor,
    ):
        executor.nodes = [Node(cpus=GPU_COUNT, gpus=GPU_COUNT)]
        errors = executor.run_trials("Training", tasks, ResourceRequest(gpus=1), on_done=lambda key: None)
    assert not errors, errors
    print(f"slots busy: {progress.status.compute_utilization(progress.status.stages[0]):.1%}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
