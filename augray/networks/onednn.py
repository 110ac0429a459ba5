"""The only use of PyTorch's private API: oneDNN operators on weights that are reordered once, not at every call.

Inductor's freezing emits the same operators, but needs a C++ compiler and about 30 seconds for each network in each
worker. ONNX Runtime needs an export, which takes 4 to 7. docs/benchmarks.md compares the three.
"""

import torch
from torch import Tensor, nn

from augray.networks.small_convolutions import is_plain_3x3

PRIVATE_OPERATORS = (
    "_convolution_pointwise",
    "_linear_pointwise",
    "_reorder_convolution_weight",
    "_reorder_linear_weight",
)


def is_available() -> bool:
    """Whether the CPU is x86 and PyTorch has the operators. If a release drops one, plain PyTorch runs instead."""
    is_x86 = torch.cpu.get_capabilities()["architecture"] == "x86_64"
    return is_x86 and all(hasattr(torch.ops.mkldnn, name) for name in PRIVATE_OPERATORS)


def pack_weights(network: nn.Module) -> None:
    """Switch the convolutions and linear layers of `network` to oneDNN, in place. It can then only run inference."""
    # MKL, which runs plain linear layers, does not use AVX-512 on AMD processors. With AVX2 it is the faster one.
    packs_linear_layers = torch.cpu.get_capabilities().get("avx512_f", False)
    for module in network.modules():
        if type(module) is nn.Conv2d and module.padding_mode == "zeros" and not isinstance(module.padding, str):
            module.__class__ = _PackedConvolution
        elif type(module) is nn.Linear and packs_linear_layers:
            module.__class__ = _PackedLinear


class _PackedConvolution(nn.Conv2d):
    def forward(self, maps: Tensor) -> Tensor:
        if maps.shape[2:] == (2, 2) and self.stride == (1, 1) and is_plain_3x3(self):
            return self._convolve_2x2(maps)
        geometry = (self.padding, self.stride, self.dilation, self.groups)
        if not self.weight.is_mkldnn:  # The layout depends on the input's shape, so it is chosen at the first call.
            _replace_weight(self, torch.ops.mkldnn._reorder_convolution_weight(self.weight, *geometry, maps.shape))
        return torch.ops.mkldnn._convolution_pointwise(maps, self.weight, self.bias, *geometry, "none", [], "")

    def _convolve_2x2(self, maps: Tensor) -> Tensor:
        """Convolve as a linear layer on the whole map, which skips the 5/9 of products that are with padding."""
        if not self.weight.is_mkldnn:
            corners = torch.cat([self.weight[:, :, y : y + 2, x : x + 2] for y in (1, 0) for x in (1, 0)])
            matrix = corners.permute(0, 2, 3, 1).flatten(1)
            _replace_weight(self, torch.ops.mkldnn._reorder_linear_weight(matrix, len(maps)))
        bias = None if self.bias is None else self.bias.repeat(4)
        rows = torch.ops.mkldnn._linear_pointwise(
            maps.permute(0, 2, 3, 1).flatten(1), self.weight, bias, "none", [], ""
        )
        return rows.view(len(maps), 2, 2, -1).permute(0, 3, 1, 2)


class _PackedLinear(nn.Linear):
    def forward(self, rows: Tensor) -> Tensor:
        if not self.weight.is_mkldnn:
            _replace_weight(self, torch.ops.mkldnn._reorder_linear_weight(self.weight, rows[..., 0].numel()))
        return torch.ops.mkldnn._linear_pointwise(rows, self.weight, self.bias, "none", [], "")


def _replace_weight(layer: nn.Module, packed: Tensor) -> None:
    del layer.weight  # It stops being a parameter.
    layer.weight = packed
