import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from augray.networks.architectures import build_scaler
from tests.networks.examples import make_striped_images


@given(st.integers(1, 70), st.integers(1, 70), st.sampled_from([1, 3]))
def test_scaler_matches_antialiased_bilinear_resizing_and_normalization(source_size, size, channels):
    images = torch.from_numpy(make_striped_images(2, size=source_size, channels=channels)[0])
    pixels = images.permute(0, 3, 1, 2).expand(-1, 3, -1, -1) / 255
    resized = nn.functional.interpolate(pixels, size, mode="bilinear", antialias=True)
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    scaler = build_scaler("resnet50.tv_in1k", source_size, size)
    assert torch.allclose(scaler(images), (resized - mean) / std, atol=1e-4)
