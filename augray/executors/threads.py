"""An executor for commands that must answer sooner than Ray could start."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from augray.config.resources import ONE_CPU, ResourceRequest
from augray.storage.artifact_store import ArtifactStore
from augray.storage.tasks import Errors, Executor, Task


@dataclass
class ThreadExecutor(Executor):
    store: ArtifactStore

    def run_tasks(self, stage: str, tasks: Sequence[Task], request: ResourceRequest = ONE_CPU) -> Errors:
        """A task's exception propagates, so no error is returned."""
        with ThreadPoolExecutor(os.cpu_count()) as threads:
            list(threads.map(lambda task: task.run(self.store), tasks))
        return {}
