"""A training step replayed as one CUDA graph. On small batches, launching kernels costs more than running them."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

Step = Callable[[Tensor, Tensor], Tensor]  # From images and targets to the loss.

WARMUP_STEPS = 3


class CapturedStep:
    """Behaves as `step` does. The loss that it returns is overwritten by the next call.

    The first calls run eagerly, so that cuDNN chooses its kernels and the optimizer creates its state. They are real
    steps on real batches, and capturing runs nothing, so there is nothing to undo afterwards.
    """

    def __init__(self, step: Step) -> None:
        self._step = step
        self._eager_call_count = 0
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, images: Tensor, targets: Tensor) -> Tensor:
        if self._eager_call_count < WARMUP_STEPS:
            self._eager_call_count += 1
            return self._run_warmup_step(images, targets)
        if self._graph is None:
            self._graph = self._capture_graph(images, targets)
        self._images.copy_(images)
        self._targets.copy_(targets)
        self._graph.replay()
        return self._loss

    def _run_warmup_step(self, images: Tensor, targets: Tensor) -> Tensor:
        # Synchronizing before and after keeps either stream from reusing memory that the other still reads.
        torch.cuda.synchronize()
        with torch.cuda.stream(_get_side_stream()):
            loss = self._step(images, targets)
        torch.cuda.synchronize()
        return loss

    def _capture_graph(self, images: Tensor, targets: Tensor) -> torch.cuda.CUDAGraph:
        self._images, self._targets = images.clone(), targets.clone()
        graph = torch.cuda.CUDAGraph()
        # The step begins by dropping its gradients, so the new ones come from the graph's own memory and each replay
        # overwrites them. "thread_local" lets a worker's other threads use CUDA during the capture.
        with torch.cuda.graph(graph, stream=_get_side_stream(), capture_error_mode="thread_local"):
            self._loss = self._step(self._images, self._targets)
        return graph


@cache
def _get_side_stream() -> torch.cuda.Stream:
    """Return one stream per process, as cuBLAS keeps a workspace for every stream that it has used."""
    return torch.cuda.Stream()
