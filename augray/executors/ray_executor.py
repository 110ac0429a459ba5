"""The executor of `augray run`. It imports and starts Ray only at the first task that the store lacks."""

import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from augray.config.resources import ONE_CPU, Node, ResourceRequest, Resources
from augray.executors.environment import configure_ray_environment
from augray.executors.local_node import detect_local_node
from augray.executors.progress import Progress
from augray.planning.resources import check_feasible
from augray.storage.artifact_store import ArtifactStore
from augray.storage.tasks import Errors, Executor, OnDone, Task

if TYPE_CHECKING:
    from augray.executors.cluster import Cluster


class RayExecutor(Executor, ExitStack):
    """A context manager. Every node must be able to reach `store` and `data_location`."""

    def __init__(
        self,
        store: ArtifactStore,
        progress: Progress,
        resources: Resources,
        address: str | None = None,
        data_location: str | None = None,
    ) -> None:
        super().__init__()
        self.store = self._scratch_store = store
        self.progress = progress
        self.resources = resources
        self._address = address or os.environ.get("RAY_ADDRESS")
        self._data_location = data_location
        is_connected = "ray" in sys.modules and sys.modules["ray"].is_initialized()
        self._is_embedded = self._address in (None, "local") and not is_connected

    @cached_property
    def nodes(self) -> list[Node]:
        """The nodes that exist or that an autoscaler can add."""
        return [detect_local_node(self.resources.cpus)] if self._is_embedded else self._cluster.list_nodes()

    def run_tasks(self, stage: str, tasks: Sequence[Task], request: ResourceRequest = ONE_CPU) -> Errors:
        if not (tasks := self._find_missing(tasks)):
            return {}
        cluster = self._connect_cluster(request)
        from augray.executors import ray_data

        with self.progress.track_stage(stage, tasks, request.count_slots(self.nodes)) as progress:
            ray_data.run_tasks(tasks, self.store, request, progress, cluster)
        return progress.errors

    def run_trials(self, stage: str, tasks: Sequence[Task], request: ResourceRequest, on_done: OnDone) -> Errors:
        """The longest trials start first."""
        if not (tasks := sorted(self._find_missing(tasks), key=lambda task: -task.image_count)):
            return {}
        cluster = self._connect_cluster(request)
        from augray.executors import ray_tune

        # Ray allocates CPUs and GPUs itself, also on nodes that join later. Only the limit of memory is set here.
        slot_count = request.count_slots(self.nodes)
        limit = slot_count if slot_count < replace(request, memory=0).count_slots(self.nodes) else None
        with self.progress.track_stage(stage, tasks, slot_count, on_done) as progress:
            ray_tune.run_trials(
                tasks,
                self.store,
                request,
                progress,
                cluster,
                scratch_store=self._scratch_store,
                max_concurrent_trials=limit,
            )
        return progress.errors

    def _find_missing(self, tasks: Sequence[Task]) -> list[Task]:
        tasks_by_key = {task.key: task for task in tasks}
        return [tasks_by_key[key] for key in self.store.find_missing(tasks_by_key)]

    def _connect_cluster(self, request: ResourceRequest) -> Cluster:
        """Also raise at the first task, and not after hours of augmenting, if no node could ever run a trial."""
        trial_request = ResourceRequest(self.resources.cpus_per_trial or 1, self.resources.gpus_per_trial or 0)
        check_feasible(trial_request, self.nodes, self.resources)
        check_feasible(request, self.nodes, self.resources)
        return self._cluster

    @cached_property
    def _cluster(self) -> Cluster:
        with self.progress.show_spinner("Starting Ray" if self._is_embedded else "Connecting to Ray"):
            self.enter_context(configure_ray_environment(embedded=self._is_embedded))
            from augray.executors import cluster, connection

            if self._is_embedded:
                self._scratch_store = ArtifactStore(self.enter_context(connection.start_embedded_ray(self.nodes[0])))
                return cluster.Cluster(self.resources, self.progress)
            self.enter_context(connection.attach_to_cluster(self._address))
            attached_cluster = cluster.Cluster(self.resources, self.progress, self.store, self._data_location)
            attached_cluster.check_new_nodes()
            return attached_cluster
