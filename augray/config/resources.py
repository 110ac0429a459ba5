"""The sweep file's `resources`, and the records that describe nodes and the needs of a task."""

from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import Field, field_validator

from augray.config.base import Settings

USABLE_MEMORY_FRACTION = 0.8


class Resources(Settings):
    """No field is part of a store key. Unset fields are chosen for the hardware at each run."""

    cpus: int | None = Field(None, ge=1)  # Of an embedded Ray.
    cpus_per_trial: int | None = Field(None, ge=1)
    gpus_per_trial: float | None = Field(None, ge=0, le=1)
    wait_minutes: float | None = Field(None, gt=0)  # For nodes that an autoscaler has yet to start.
    checkpoint_seconds: float = Field(120, ge=0)

    @field_validator("gpus_per_trial")
    @classmethod
    def _check_ray_precision(cls, fraction: float | None) -> float | None:
        if fraction and fraction < 0.01:
            raise ValueError("a fraction of a GPU must be 0, or at least 0.01")
        return fraction

    def uses_gpu(self, nodes: Sequence[Node]) -> bool:
        return any(node.gpus for node in nodes) if self.gpus_per_trial is None else self.gpus_per_trial > 0


@dataclass(frozen=True)
class Node:
    """`count` machines of one type. Memory is in bytes, and 0 if it is unknown."""

    cpus: float
    gpus: float = 0
    memory: float = 0
    gpu_memory: float = 0
    count: int = 1


@dataclass(frozen=True)
class ResourceRequest:
    """The CPUs, the fraction of a GPU and the bytes of host memory that one task holds while it runs."""

    cpus: int = 1
    gpus: float = 0
    memory: float = 0

    def count_slots(self, nodes: Sequence[Node]) -> int:
        """Return how many tasks with this request can run at once on `nodes`."""
        slot_count = 0
        for node in nodes:
            limits = [node.cpus // self.cpus]
            if self.gpus:
                limits.append(node.gpus * int(1 / self.gpus))
            if self.memory and node.memory:  # It is an estimate, so it limits concurrency but never rejects a task.
                limits.append(max(1, node.memory * USABLE_MEMORY_FRACTION // self.memory))
            slot_count += node.count * int(min(limits))
        return slot_count

    def __str__(self) -> str:
        cpus = f"{self.cpus} CPUs" if self.cpus > 1 else "1 CPU"
        return f"{cpus} and {self.gpus:g} GPU" if self.gpus else cpus


ONE_CPU = ResourceRequest()
