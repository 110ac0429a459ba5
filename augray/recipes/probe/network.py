"""The PyTorch side of a probe: embedding for trials, and the shipped network."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import cast

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from augray.common.arrays import ImageBatch
from augray.networks.backbones import Backbone, FeatureSpec
from augray.networks.feature_extractor import FeatureExtractor, join_blocks
from augray.networks.inference import Runtime, build_frozen_extractor, run_in_batches
from augray.networks.views import apply_view
from augray.recipes.training import Embedding


class Embedder(nn.Module):
    """From uint8 images to their features, shaped (images, features)."""

    def __init__(self, backbone: Backbone, source_size: int, size: int, spec: FeatureSpec, runtime: Runtime) -> None:
        super().__init__()
        self.model = build_frozen_extractor(backbone, source_size, size, spec, runtime)

    def forward(self, images: Tensor) -> Tensor:
        return join_blocks(self.model(images))


_get_embedder = lru_cache(maxsize=4)(Embedder)


def embed_images(
    backbone: Backbone, size: int, spec: FeatureSpec, images: ImageBatch, *, exact: bool, view: int = 0
) -> Embedding:
    """Return the features of the `view` of `images`.

    Exact features are float32, as in prediction. Inexact ones, which suffice for training, are computed in bfloat16
    if the hardware has it, and returned as float16 unless that would overflow.
    """
    runtime = Runtime.detect(exact=exact)
    embedder = _get_embedder(backbone, images.shape[1], size, spec, runtime)
    features = run_in_batches(lambda batch: embedder(apply_view(batch, view)), images, size, runtime)
    max_magnitude = np.abs(features).max(initial=0)
    if not np.isfinite(max_magnitude):
        raise FloatingPointError(f'"{backbone.name}" gave features that are not finite. Check its weights.')
    if not exact and max_magnitude <= np.finfo(np.float16).max:
        features = features.astype(np.float16)
    extractor = cast(FeatureExtractor, embedder.model.network)
    return Embedding(features, extractor.widths, extractor.scales)


class ProbeNetwork(nn.Module):
    """One feature extractor, and a linear head for each of `heads`: the features that it reads and its weights file."""

    def __init__(
        self,
        backbone: Backbone,
        source_size: int,
        size: int,
        heads: Sequence[tuple[FeatureSpec, Path]],
        runtime: Runtime,
    ) -> None:
        super().__init__()
        self.specs = [spec for spec, _ in heads]
        self.depths = tuple(sorted({depth for spec in self.specs for depth in spec.depths}))
        union = FeatureSpec(self.depths, any(spec.is_rich for spec in self.specs))
        self.extractor = build_frozen_extractor(backbone, source_size, size, union, runtime)
        self.heads = nn.ModuleList(_load_head(file, runtime.device) for _, file in heads)

    def forward(self, images: Tensor) -> Tensor:
        blocks = dict(zip(self.depths, self.extractor(images), strict=True))
        features = {
            spec: join_blocks([blocks[depth] if spec.is_rich else blocks[depth][:1] for depth in spec.depths])
            for spec in dict.fromkeys(self.specs)
        }
        return torch.stack([head(features[spec]) for head, spec in zip(self.heads, self.specs, strict=True)])


def _load_head(file: Path, device: str) -> nn.Linear:
    weights = load_file(file, device)
    class_count, feature_count = weights["weight"].shape
    head = nn.Linear(feature_count, class_count, device="meta")
    head.load_state_dict(weights, assign=True)
    return head
