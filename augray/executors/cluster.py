"""The nodes of a running Ray, and whether they can reach the store and the data."""

import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ray
import yaml
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from augray.config.resources import Node, ResourceRequest, Resources
from augray.data import files
from augray.errors import IncompleteError, InputError
from augray.executors.local_node import get_gpu_memories
from augray.executors.progress import Progress
from augray.storage.artifact_store import Artifact, ArtifactStore

LAUNCHER_CONFIG = Path("~/ray_bootstrap_config.yaml")  # `ray up` copies cluster.yaml to this path on the head.
DEFAULT_WAIT_MINUTES = 30
POLL_INTERVAL_SECONDS = 2
RayNode = dict[str, Any]  # An item of `ray.nodes()`.


@dataclass
class Cluster:
    resources: Resources
    progress: Progress
    store: ArtifactStore | None = None  # Every node must be able to reach this and `data_location`.
    data_location: str | None = None
    _checked_node_ids: set[str] = field(default_factory=set, init=False)
    _last_poll_time: float = field(default=0, init=False)
    _wait_start_time: float | None = field(default=None, init=False)

    def list_nodes(self) -> list[Node]:
        """Return the nodes that the launcher's autoscaler may start, or else the live ones."""
        live_nodes = _list_live_nodes()
        results = _run_on_nodes(
            [node for node in live_nodes if node["Resources"].get("GPU")], get_gpu_memories, max_calls=1
        )
        gpu_memory = min((memory for _, memories in results for memory in memories), default=0)
        return read_launcher_nodes(gpu_memory) or [_to_node(node["Resources"], gpu_memory) for node in live_nodes]

    def poll_nodes(self, request: ResourceRequest) -> None:
        """Check new nodes, and raise `IncompleteError` if none satisfies `request` within `resources.wait_minutes`."""
        now = time.monotonic()
        if now - self._last_poll_time < POLL_INTERVAL_SECONDS:
            return
        self._last_poll_time = now
        self.check_new_nodes()
        minutes = self.resources.wait_minutes or DEFAULT_WAIT_MINUTES
        if request.count_slots([_to_node(node["Resources"]) for node in _list_live_nodes()]):
            self._wait_start_time = None
        elif self._wait_start_time is None:
            self._wait_start_time = now
            self.progress.print_line(
                f"No node has {request}. Waiting up to {minutes:g} minutes for the autoscaler to add one."
            )
        elif now - self._wait_start_time > 60 * minutes:
            raise IncompleteError(
                f"No node with {request} came within {minutes:g} minutes. See `ray status`, then run the same command."
            )

    def check_new_nodes(self) -> None:
        new_nodes = [node for node in _list_live_nodes() if node["NodeID"] not in self._checked_node_ids]
        if not new_nodes or not (self.store or self.data_location):
            return
        self._checked_node_ids |= {node["NodeID"] for node in new_nodes}
        # Data that the driver cannot find either are reported by ingestion.
        has_data = self.data_location and files.get_path_type(self.data_location) != "missing"
        key = f"reach/{uuid.uuid4().hex}"
        with ExitStack() as cleanup:
            if self.store:
                self.store.put(key, Artifact())
                cleanup.callback(self.store.delete, key)
            errors = _run_on_nodes(new_nodes, _find_access_error, self.store, key, has_data and self.data_location)
        for node, error in errors:
            if error:
                raise InputError(
                    f"node {node['NodeManagerAddress']} {error}. "
                    "Put the data and the store (--store) in a directory that all nodes share, or on S3."
                )


def read_launcher_nodes(gpu_memory: float) -> list[Node]:
    """Read the autoscaler's node types from the launcher's file, as Ray has no API for them."""
    path = LAUNCHER_CONFIG.expanduser()
    config = (yaml.safe_load(path.read_text()) if path.exists() else None) or {}
    return [
        _to_node(node_type["resources"], gpu_memory, count)
        for name, node_type in config.get("available_node_types", {}).items()
        if node_type.get("resources")
        and (count := node_type.get("max_workers", 0) + int(name == config.get("head_node_type")))
    ]


def _find_access_error(store: ArtifactStore | None, key: str, data_location: str | None) -> str | None:
    try:
        if store:
            if not store.has(key):
                return f"does not see the store {store.location}"
            store.put(key, Artifact())
        if data_location and files.get_path_type(data_location) == "missing":
            return f"does not see the data {data_location}"
    except (OSError, InputError) as error:
        return f"cannot use the store or the data: {error}"
    return None


def _run_on_nodes(
    nodes: list[RayNode], function: Callable[..., Any], *arguments: Any, max_calls: int = 0
) -> list[tuple[RayNode, Any]]:
    """Run `function` on each node, even a busy one. `max_calls=1` ends the worker, which releases its CUDA context."""
    remote_function = ray.remote(num_cpus=0, max_calls=max_calls)(function)
    strategies = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in nodes]
    futures = [remote_function.options(scheduling_strategy=strategy).remote(*arguments) for strategy in strategies]
    results = []
    for node, future in zip(nodes, futures, strict=True):
        try:
            results.append((node, ray.get(future)))
        except RayTaskError as error:
            raise InputError(
                f"node {node['NodeManagerAddress']} cannot run augray ({str(error.cause).strip().splitlines()[-1]}). "
                "Install augray's dependencies on every node."
            ) from error
        except RayError:  # The node died before Ray marked it as dead.
            continue
    return results


def _list_live_nodes() -> list[RayNode]:
    return [node for node in ray.nodes() if node["Alive"]]


def _to_node(resources: dict[str, float], gpu_memory: float = 0, count: int = 1) -> Node:
    gpu_memory = resources.get("gigabytes_per_gpu", 0) * 1e9 or gpu_memory
    return Node(resources.get("CPU", 0), resources.get("GPU", 0), resources.get("memory", 0), gpu_memory, count)
