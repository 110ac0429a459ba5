"""Resize and normalize stored pixels, identically in training, prediction and ONNX."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class Scaler(nn.Module):
    """From uint8 (images, height, width, 1 or 3 channels) to a backbone's input.

    Antialiased bilinear resizing is written as two matrix products, which every runtime computes identically,
    unlike their resize operators.
    """

    resize: Tensor | None
    gain: Tensor
    offset: Tensor

    def __init__(self, source_size: int, size: int, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        identity = torch.eye(source_size)[None, None]
        resize = nn.functional.interpolate(identity, (size, source_size), mode="bilinear", antialias=True)[0, 0]
        channel_mean, channel_std = (torch.tensor(values).view(-1, 1, 1) for values in (mean, std))
        self.register_buffer("resize", None if size == source_size else resize)
        self.register_buffer("gain", 1 / (255 * channel_std))
        self.register_buffer("offset", -channel_mean / channel_std)

    def forward(self, images: Tensor) -> Tensor:
        pixels = images.permute(0, 3, 1, 2).float()
        if self.resize is not None:
            pixels = self.resize @ (pixels.contiguous() @ self.resize.T)
        return pixels * self.gain + self.offset  # Grey broadcasts to three channels here.
