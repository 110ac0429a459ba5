import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from augray.networks.small_convolutions import optimize_small_convolutions


@given(st.integers(1, 9), st.integers(1, 8), st.integers(1, 2), st.booleans(), st.booleans())
def test_optimized_convolution_preserves_outputs_and_gradients(height, width, stride, bias, is_depthwise):
    geometry = (256, 7, stride, 3, 1, 256) if is_depthwise else (4, 3, stride, 1)
    layer = nn.Conv2d(256, *geometry, bias=bias).double()
    maps = torch.randn(2, 256, height, width, dtype=torch.float64, requires_grad=True)

    def compute_output_and_gradients():
        output = layer(maps)
        return output, *torch.autograd.grad(output.square().sum(), [maps, layer.weight])

    expected = compute_output_and_gradients()
    optimize_small_convolutions(layer)
    assert all(map(torch.allclose, compute_output_and_gradients(), expected, strict=True))
