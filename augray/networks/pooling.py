"""Reduce a layer's maps, shaped (images, channels, height, width), to blocks of features."""

import math

import torch
from torch import Tensor

CENTER_STD = 1 / 3  # Of the Gaussian window, as a fraction of the distance from the centre to an edge.
LAYOUT_FREQUENCY_COUNT = 3  # Along each axis, with the constant.
# The gradient of a square root is infinite at zero. Clamp to this: ONNX export would drop its addition.
VARIANCE_EPSILON = 1e-8


def pool_mean(maps: Tensor) -> Tensor:
    return maps.mean((2, 3))


def pool_std(maps: Tensor) -> Tensor:
    """The spread of each channel, which tells a small defect from a uniform texture."""
    return pool_mean((maps - maps.mean((2, 3), keepdim=True)).square()).clamp(min=VARIANCE_EPSILON).sqrt()


def pool_center(maps: Tensor) -> Tensor:
    """The mean under a Gaussian window, since the subject of an image is usually near its centre."""
    rows, columns = (
        ((2 * _compute_coordinates(maps, axis) - 1) / CENTER_STD).square().div(-2).softmax(0)[None] for axis in (2, 3)
    )
    return _project_maps(maps, rows, columns)


def pool_layout(maps: Tensor) -> Tensor:
    """The lowest cosine coefficients other than the mean, which tell where each channel is active."""
    frequencies = math.pi * torch.arange(LAYOUT_FREQUENCY_COUNT, device=maps.device)[:, None]
    rows, columns = ((frequencies * _compute_coordinates(maps, axis)).cos() / maps.shape[axis] for axis in (2, 3))
    return _project_maps(maps, rows, columns)[:, maps.shape[1] :]


def _compute_coordinates(maps: Tensor, axis: int) -> Tensor:
    """Return the centres of the positions along `axis`, between 0 and 1."""
    return (torch.arange(maps.shape[axis], device=maps.device) + 0.5) / maps.shape[axis]


def _project_maps(maps: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Return the sums of `maps` weighted by each outer product of `rows` and `columns`, with the channels innermost."""
    weights = (rows[:, None, :, None] * columns[None, :, None, :]).flatten(2).flatten(0, 1)
    return (weights @ maps.permute(0, 2, 3, 1).flatten(1, 2)).flatten(1)
