"""The rows that each step of a fine-tune trains on, and their transfer to the device."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from augray.common.arrays import Indices
from augray.recipes.finetune.settings import FineTuneSettings
from augray.recipes.training import TrainingSet

BatchLoader = Callable[[int], tuple[Tensor, Tensor]]  # From a step to its images and targets.

MAX_GPU_MEMORY_FRACTION = 0.2  # Of the free memory. The rest is for activations, and for other trials on the GPU.
UPLOAD_ROWS = 1024


def draw_batch_indices(settings: FineTuneSettings, data: TrainingSet, seed: int) -> Indices:
    """Return row indices shaped (steps, batch size), reshuffled for each epoch.

    Every batch is full: an epoch drops its remainder, and a set smaller than one batch is repeated.
    """
    rng = np.random.default_rng(seed)
    row_count = len(data.targets)
    step_count = settings.count_steps(data.original_count, row_count)
    steps_per_epoch = max(1, row_count // settings.batch_size)
    cumulative = np.cumsum(data.compute_balancing_weights() if settings.balanced else np.ones(row_count), dtype=float)

    def draw_epoch() -> Indices:
        # Systematic sampling draws each row its expected number of times, rounded: once if the weights are equal.
        points = (np.arange(row_count) + rng.random()) * (cumulative[-1] / row_count)
        indices = rng.permutation(np.searchsorted(cumulative[:-1], points, side="right"))
        return np.resize(indices, (steps_per_epoch, settings.batch_size))

    return np.concatenate([draw_epoch() for _ in range(0, step_count, steps_per_epoch)])[:step_count]


def create_batch_loader(data: TrainingSet, batch_indices: Indices, device: torch.device) -> BatchLoader:
    if device.type == "cuda":
        byte_count = len(np.unique(batch_indices)) * np.prod(data.inputs.shape[1:])
        if byte_count < MAX_GPU_MEMORY_FRACTION * torch.cuda.mem_get_info(device)[0]:
            return upload_batches(data, batch_indices, device)

    def to_device(array: np.ndarray) -> Tensor:
        tensor = torch.from_numpy(array)
        return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor

    return lambda step: (to_device(data.inputs[batch_indices[step]]), to_device(data.targets[batch_indices[step]]))


def upload_batches(data: TrainingSet, batch_indices: Indices, device: torch.device) -> BatchLoader:
    """Copy each row of `batch_indices` to the device once, so that no step waits for the host."""
    unique_indices, inverse_indices = np.unique(batch_indices, return_inverse=True)
    images = torch.empty((len(unique_indices), *data.inputs.shape[1:]), dtype=torch.uint8, device=device)
    for start in range(0, len(images), UPLOAD_ROWS):
        rows = slice(start, start + UPLOAD_ROWS)
        images[rows].copy_(torch.from_numpy(data.inputs[unique_indices[rows]]))
    targets, indices = (torch.from_numpy(array).to(device) for array in (data.targets[unique_indices], inverse_indices))
    return lambda step: (images[indices[step]], targets[indices[step]])
