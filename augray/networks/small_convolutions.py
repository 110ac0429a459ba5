"""Convolutions as matrix products, for faster training on small images on a CPU.

At 64 px a network's last stages have 2×2 and 4×4 maps, on which oneDNN's convolutions are slow.
"""

from functools import cache

import torch
from torch import Tensor, nn

MIN_CHANNELS_PER_POSITION = 32  # With fewer, the ordinary convolution is faster.
MAX_DEPTHWISE_POSITIONS = 64  # The matrices grow with the square of this.


def optimize_small_convolutions(network: nn.Module) -> None:
    for module in network.modules():
        if type(module) is nn.Conv2d and is_plain_3x3(module):
            module.__class__ = _SmallMapConvolution
        elif type(module) is nn.Conv2d and _is_depthwise_7x7(module):
            module.__class__ = _SmallMapDepthwise


def is_plain_3x3(layer: nn.Conv2d) -> bool:
    geometry = (layer.kernel_size, layer.padding, layer.dilation, layer.groups, layer.padding_mode)
    return geometry == ((3, 3), (1, 1), (1, 1), 1, "zeros")


def _is_depthwise_7x7(layer: nn.Conv2d) -> bool:
    geometry = (layer.kernel_size, layer.padding, layer.dilation, layer.stride, layer.padding_mode)
    is_depthwise = layer.groups == layer.in_channels == layer.out_channels
    return is_depthwise and geometry == ((7, 7), (3, 3), (1, 1), (1, 1), "zeros")


class _SmallMapConvolution(nn.Conv2d):
    """Uses the weights in their channels-last layout. oneDNN would spend longer reordering than multiplying them."""

    def forward(self, maps: Tensor) -> Tensor:
        (height, width), (stride_y, stride_x) = maps.shape[2:], self.stride
        if height * width / (stride_y * stride_x) * MIN_CHANNELS_PER_POSITION > self.in_channels:
            return super().forward(maps)
        padded = nn.functional.pad(maps.permute(0, 2, 3, 1), (0, 0, 1, 1, 1, 1))
        shifted = [padded[:, y : y + height : stride_y, x : x + width : stride_x] for y in range(3) for x in range(3)]
        weight = self.weight.permute(0, 2, 3, 1).flatten(1)
        return nn.functional.linear(torch.cat(shifted, dim=3), weight, self.bias).permute(0, 3, 1, 2)


class _SmallMapDepthwise(nn.Conv2d):
    """ConvNeXt's depthwise layer as one (positions, positions) matrix per channel. In oneDNN it takes half a step."""

    def forward(self, maps: Tensor) -> Tensor:
        batch_size, channels, height, width = maps.shape
        positions = height * width
        if positions > MAX_DEPTHWISE_POSITIONS:
            return super().forward(maps)
        matrices = (self.weight.flatten(1) @ _build_kernel_mask(height, width).to(self.weight)).view(
            channels, positions, positions
        )
        rows = maps.permute(0, 2, 3, 1).reshape(-1, channels).T.contiguous().view(channels, batch_size, positions)
        outputs = (rows @ matrices).flatten(1).T.contiguous()
        if self.bias is not None:
            outputs = outputs + self.bias.to(outputs.dtype)
        return outputs.view(batch_size, height, width, channels).permute(0, 3, 1, 2)


@cache
def _build_kernel_mask(height: int, width: int) -> Tensor:
    """Return (49, input positions × output positions), with 1 where that kernel weight connects that pair."""
    impulses = torch.eye(height * width).view(-1, 1, height, width)
    return nn.functional.unfold(impulses, 7, padding=3).transpose(0, 1).flatten(1)
