"""Apply a view of `augray.common.views` to a batch, identically in trials, prediction and ONNX."""

import torch
from torch import Tensor

from augray.common.views import FLIP, MIRROR, TRANSPOSE, ZOOM, ZOOM_FRACTION


def apply_view(images: Tensor, view: int) -> Tensor:
    """Return the `view` of uint8 `images`, shaped (images, size, size, channels)."""
    reversed_indices = list(reversed(range(images.shape[1])))  # ONNX accepts a list, but no negative step.
    if view & MIRROR:
        images = images[:, :, reversed_indices]
    if view & FLIP:
        images = images[:, reversed_indices]
    if view & ZOOM:
        images = _zoom_rows(_zoom_rows(images.float()).swapaxes(1, 2)).swapaxes(1, 2).round().to(torch.uint8)
    return images.swapaxes(1, 2) if view & TRANSPOSE else images


def _zoom_rows(pixels: Tensor) -> Tensor:
    center = (pixels.shape[1] - 1) / 2
    positions = (torch.arange(pixels.shape[1], device=pixels.device) - center) * ZOOM_FRACTION + center
    above, below = pixels[:, positions.floor().long()], pixels[:, positions.ceil().long()]
    return above + (below - above) * (positions - positions.floor())[:, None, None]
