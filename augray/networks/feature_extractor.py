"""A backbone's pooled outputs at several depths."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from augray.networks.backbones import DEPTHS, FeatureSpec
from augray.networks.pooling import VARIANCE_EPSILON, pool_center, pool_layout, pool_mean, pool_std

LAYOUT_DEPTHS = (2, 3)  # Depth 1 adds nothing, and depth 4 has too few positions.
LAYOUT_SCALE = 0.25  # There are eight coefficients for each channel.
LAST_DEPTH_SCALE = 0.5  # A convolutional network's last stage is its widest, and the most specific to pretraining.


class FeatureExtractor(nn.Module):
    """Returns a list of blocks for each depth, each shaped (images, features). The first block holds the means.

    Attributes:
        widths: The number of features in each block, in order.
        scales: The weight that a head should give each block, once it is standardized.
    """

    def __init__(self, body: Any, example_input: Tensor, spec: FeatureSpec) -> None:
        super().__init__()
        self.body, self.spec = body, spec
        strides = [stage["reduction"] for stage in body.feature_info]
        is_isotropic = len(set(strides)) == 1
        if is_isotropic:
            layers = [max(len(strides) * depth // len(DEPTHS) - 1, 0) for depth in spec.depths]
        else:
            layers = [max(len(strides) - len(DEPTHS) + depth - 1, 0) for depth in spec.depths]
        unique_layers = sorted(set(layers))  # In a shallow network, two depths can be the same layer.
        self.output_indices = [unique_layers.index(layer) for layer in layers]
        self.options = {"indices": unique_layers, "norm": is_isotropic, "stop_early": True, "intermediates_only": True}
        returns_tokens = "return_prefix_tokens" in inspect.signature(body.forward_intermediates).parameters
        if returns_tokens and getattr(body, "num_prefix_tokens", None):
            self.options["return_prefix_tokens"] = True

        self.is_rectified = [False] * len(layers)
        with torch.no_grad():
            outputs = self(example_input)
        self.is_rectified = [bool(blocks[0].min() >= 0) for blocks in outputs]
        self.widths = tuple(block.shape[1] for blocks in outputs for block in blocks)
        self.scales = tuple(
            scale * (LAST_DEPTH_SCALE if depth == DEPTHS[-1] and not is_isotropic else 1)
            for depth, blocks in zip(spec.depths, outputs, strict=True)
            for scale in (1, 1, 1, LAYOUT_SCALE)[: len(blocks)]
        )

    def forward(self, pixels: Tensor) -> list[list[Tensor]]:
        outputs = self.body.forward_intermediates(pixels, **self.options)
        with torch.autocast(pixels.device.type, enabled=False):
            return [
                self._pool_output(outputs[index], depth, is_rectified)
                for index, depth, is_rectified in zip(
                    self.output_indices, self.spec.depths, self.is_rectified, strict=True
                )
            ]

    def _pool_output(self, output: Any, depth: int, is_rectified: bool) -> list[Tensor]:
        maps, tokens = output if "return_prefix_tokens" in self.options else (output, None)
        maps = maps.float()
        blocks = [pool_mean(maps) if tokens is None else torch.cat([pool_mean(maps), tokens[:, 0].float()], dim=1)]
        if self.spec.is_rich:
            blocks += [pool_std(maps), pool_center(maps)]
        if is_rectified:  # Such channels are heavily skewed, and a linear head does better on their square roots.
            blocks = [block.clamp(min=VARIANCE_EPSILON if self.spec.is_rich else 0).sqrt() for block in blocks]
        return [*blocks, pool_layout(maps)] if self.spec.is_rich and depth in LAYOUT_DEPTHS else blocks


def join_blocks(outputs: Sequence[Sequence[Tensor]]) -> Tensor:
    return torch.cat([block for blocks in outputs for block in blocks], dim=1)
