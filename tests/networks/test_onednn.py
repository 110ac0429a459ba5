"""These fail when a release of PyTorch removes or changes a private operator."""

import platform
from unittest.mock import patch

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from augray.networks import onednn

pytestmark = pytest.mark.skipif(platform.machine().lower() not in {"x86_64", "amd64"}, reason="oneDNN is used on x86")


def assert_packing_preserves_outputs(layer, inputs):
    expected = layer.requires_grad_(False)(inputs)
    onednn.pack_weights(layer)
    for batch_size in (1, len(inputs)):
        torch.testing.assert_close(layer(inputs[:batch_size]), expected[:batch_size], atol=1e-5, rtol=1e-5)
    assert layer.weight.is_mkldnn


def test_pytorch_has_the_private_operators_and_the_capability_names():
    assert onednn.is_available()
    assert {"avx512_f", "avx512_bf16"} <= torch.cpu.get_capabilities().keys()


def test_missing_operator_disables_packing(monkeypatch):
    monkeypatch.setattr(onednn, "PRIVATE_OPERATORS", ("_removed_operator",))
    assert not onednn.is_available()


@given(st.integers(1, 4), st.integers(1, 2), st.booleans())
def test_packed_convolution_matches_plain_convolution(size, stride, bias):
    assert_packing_preserves_outputs(nn.Conv2d(5, 7, 3, stride, 1, bias=bias), torch.randn(3, 5, size, size))


@pytest.mark.parametrize("bias", [True, False])
def test_packed_linear_layer_matches_plain_linear_layer(bias):
    with patch("torch.cpu.get_capabilities", return_value={"avx512_f": True}):
        assert_packing_preserves_outputs(nn.Linear(5, 7, bias=bias), torch.randn(3, 4, 5))
