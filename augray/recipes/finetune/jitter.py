"""Small random zooms and shifts, drawn on the device at every step."""

import torch
from torch import Tensor, nn


def apply_jitter(pixels: Tensor, strength: float) -> Tensor:
    """Zoom the first half of `pixels`, shaped (images, channels, size, size), into random rectangles.

    A rectangle's sides are at least about `1 - strength` of the image's. The other half stays as it is, since
    resampling blurs, and a network that saw only blurred images would misjudge the sharp ones that it is used on.
    """
    moved, kept = pixels.chunk(2)
    zoom, aspect, shift = torch.rand(len(moved), 5, device=pixels.device).split([1, 2, 2], dim=1)
    sides = (1 + strength * (0.2 - zoom)) * torch.exp(strength * (aspect - 0.5) / 2)
    offsets = (2 * shift - 1) * ((1 - sides).abs() + 0.2 * strength)
    transforms = torch.cat([sides.diag_embed(), offsets[..., None]], dim=2)
    grid = nn.functional.affine_grid(transforms, list(moved.shape), align_corners=False)
    return torch.cat([nn.functional.grid_sample(moved, grid, padding_mode="reflection", align_corners=False), kept])
