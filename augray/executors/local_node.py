"""The resources of this machine."""

import shutil

import joblib
import psutil

from augray.config.resources import Node
from augray.errors import InputError


def detect_local_node(cpus: int | None = None) -> Node:
    gpu_memories = get_gpu_memories()
    return Node(
        cpus or joblib.cpu_count(), len(gpu_memories), psutil.virtual_memory().total, min(gpu_memories, default=0)
    )


def get_gpu_memories() -> list[int]:
    """Return the bytes of each GPU that PyTorch can use."""
    if not shutil.which("nvidia-smi"):  # A machine without a driver is spared the import of PyTorch.
        return []
    import torch

    return [torch.cuda.get_device_properties(index).total_memory for index in range(torch.cuda.device_count())]


def require_gpu() -> None:
    """Raise where PyTorch would silently fall back to the CPU."""
    import torch

    if not torch.cuda.is_available():
        raise InputError(
            "Ray gave this task a GPU that PyTorch cannot use. Check the node's driver against PyTorch's CUDA version, "
            "or set resources.gpus_per_trial to 0."
        )
