"""Choose the resource request of a trial for the available nodes."""

from collections.abc import Sequence
from math import ceil

from augray.config.resources import USABLE_MEMORY_FRACTION, Node, ResourceRequest, Resources
from augray.errors import InputError

MAX_TRIALS_PER_GPU = 4
MAX_CPUS_PER_TRIAL = 8


def choose_request(
    resources: Resources, nodes: Sequence[Node], *, trial_count: int, memory: float, can_use_gpu: bool = True
) -> ResourceRequest:
    """Return the request for each of `trial_count` trials that need about `memory` bytes."""
    gpus = resources.gpus_per_trial if can_use_gpu else 0
    gpu_nodes = [node for node in nodes if node.gpus]
    if gpus is None and gpu_nodes:
        fitting_count = min(node.gpu_memory for node in gpu_nodes) * USABLE_MEMORY_FRACTION // memory
        needed_count = ceil(trial_count / sum(node.gpus * node.count for node in gpu_nodes))
        gpus = 100 // max(1, min(fitting_count, needed_count, MAX_TRIALS_PER_GPU)) / 100
    if gpus:
        request = ResourceRequest(resources.cpus_per_trial or 1, gpus)
    else:
        even_share = sum(node.cpus * node.count for node in nodes) // trial_count
        cpus = min(even_share, max((node.cpus for node in nodes), default=1), MAX_CPUS_PER_TRIAL)
        request = ResourceRequest(resources.cpus_per_trial or int(max(1, cpus)), memory=memory)
    check_feasible(request, nodes, resources)
    return request


def check_feasible(request: ResourceRequest, nodes: Sequence[Node], resources: Resources) -> None:
    if request.count_slots(nodes) or resources.wait_minutes:
        return
    available = "; ".join(sorted({f"{node.cpus:g} CPUs and {node.gpus:g} GPUs" for node in nodes}))
    raise InputError(
        f"A task needs {request} on one node, and the nodes have {available}. Lower resources.cpus_per_trial or "
        "resources.gpus_per_trial, or set resources.wait_minutes if an autoscaler will add such a node."
    )
