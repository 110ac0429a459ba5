"""timm backbones as classifiers and feature extractors, built without access to the hub."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor, nn

from augray.errors import InputError
from augray.networks.backbones import FeatureSpec
from augray.networks.feature_extractor import FeatureExtractor, join_blocks
from augray.networks.scaling import Scaler
from augray.networks.timm_registry import get_pretrained_config

HEAD_INIT_STD = 0.003  # A new head predicts nearly uniformly, so that its first gradients do not disturb the backbone.


class StandardizedFeatures(nn.Module):
    """The features that a probe reads, or the output of a backbone without depths, standardized."""

    def __init__(self, backbone: nn.Module, example_input: Tensor) -> None:
        super().__init__()
        self.extractor = backbone
        self.widths: tuple[int, ...] = ()
        self.scales: tuple[float, ...] = ()
        if hasattr(backbone, "forward_intermediates"):
            extractor = FeatureExtractor(backbone, example_input, FeatureSpec())
            self.extractor, self.widths, self.scales = extractor, extractor.widths, extractor.scales
        with torch.no_grad():
            width = self.compute_features(example_input).shape[1]
        self.mean, self.gains = nn.Buffer(torch.zeros(width)), nn.Buffer(torch.ones(width))

    def compute_features(self, pixels: Tensor) -> Tensor:
        outputs = self.extractor(pixels)
        return outputs.float() if isinstance(outputs, Tensor) else join_blocks(outputs)

    def forward(self, pixels: Tensor) -> Tensor:
        return (self.compute_features(pixels) - self.mean) * self.gains


class Classifier(nn.Module):
    """A backbone or its `StandardizedFeatures`, `body`, with a new linear `head`."""

    def __init__(self, body: nn.Module, example_input: Tensor, class_count: int) -> None:
        super().__init__()
        self.body = body
        with torch.no_grad():  # `num_features` is not the width if hidden layers follow the pooling, as in VGG.
            self.head = nn.Linear(body(example_input).shape[1], class_count)
        nn.init.normal_(self.head.weight, std=HEAD_INIT_STD, generator=torch.Generator().manual_seed(0))
        nn.init.zeros_(self.head.bias)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.head(self.body(pixels))

    def get_backbone(self) -> Any:
        """Return the timm model."""
        return next(module for module in self.modules() if hasattr(module, "pretrained_cfg"))


def round_input_size(name: str, size: int) -> int:
    """Round `size` to a whole number of patches, as a transformer would otherwise ignore the last rows of pixels."""
    match = re.search(r"_patch(\d+)", name)
    patch_size = int(match[1]) if match else 1
    return max(1, round(size / patch_size)) * patch_size


def make_example_input(name: str, size: int) -> Tensor:
    side = round_input_size(name, size)
    return torch.randn(1, 3, side, side, generator=torch.Generator().manual_seed(0))


def build_scaler(name: str, source_size: int, size: int) -> Scaler:
    config = get_pretrained_config(name)
    return Scaler(source_size, round_input_size(name, size), config.mean, config.std)


def build_classifier(
    name: str, size: int, class_count: int, weights_file: Path | None = None, *, has_probe_head: bool = False
) -> Classifier:
    example_input = make_example_input(name, size)
    with _create_body(name, size, weights_file) as backbone:
        body = StandardizedFeatures(backbone, example_input) if has_probe_head else backbone
        return Classifier(body, example_input, class_count).eval()


def build_feature_extractor(name: str, size: int, spec: FeatureSpec, weights_file: Path) -> FeatureExtractor:
    with _create_body(name, size, weights_file) as body:
        if not hasattr(body, "forward_intermediates"):
            raise InputError(f'"{name}" does not expose its inner layers to a probe. Use the recipe "fast".')
        return FeatureExtractor(body, make_example_input(name, size), spec).eval()


@contextmanager
def _create_body(name: str, size: int, weights_file: Path | None) -> Iterator[nn.Module]:
    """Yield the backbone. An error within the context is reported as an unsupported `size`, unless it is timm's own."""
    config = get_pretrained_config(name)
    options: dict[str, Any] = {"img_size": round_input_size(name, size)} if config.fixed_input_size else {}
    if weights_file:
        options["pretrained_cfg_overlay"] = {"file": str(weights_file), "custom_load": False}
    try:
        with torch.random.fork_rng(devices=[]):  # Initializing layers draws from the caller's generator.
            yield timm.create_model(name, pretrained=weights_file is not None, num_classes=0, **options).eval()
    except (RuntimeError, AssertionError, TypeError) as error:
        if size == (native_size := config.input_size[-1]):
            raise
        cause = str(error).partition("\n")[0]
        raise InputError(f'"{name}" does not work at {size} px ({cause}). Try its own size, {native_size}.') from error
