"""Frozen networks from uint8 images to features or logits, for both trials and prediction."""

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from augray.common.arrays import Floats, ImageBatch, ShardedArray
from augray.networks import devices, onednn
from augray.networks.architectures import (
    Classifier,
    build_classifier,
    build_feature_extractor,
    build_scaler,
    make_example_input,
)
from augray.networks.backbones import Backbone, FeatureSpec
from augray.networks.batch_norm_folding import LayerPairs, find_foldable_pairs, fold_batch_norm
from augray.networks.scaling import Scaler

# A CPU is fastest if a batch's activations fit in its cache, and a GPU if a batch occupies all its cores.
PIXELS_PER_BATCH = {"cpu": 16 * 112 * 112, "cuda": 128 * 224 * 224}
MAX_BATCH_SIZE = {"cpu": 64, "cuda": 256}


@dataclass(frozen=True)
class Runtime:
    """Where and how a frozen network runs. The default is plain PyTorch on the CPU, which can be exported."""

    device: str = "cpu"
    dtype: torch.dtype = torch.float32
    uses_onednn: bool = False

    @staticmethod
    def detect(*, exact: bool) -> Runtime:
        """Return the fastest runtime of this machine, in float32 if `exact`."""
        device = devices.get_device().type
        dtype = torch.float32 if exact else devices.get_fast_dtype()
        return Runtime(device, dtype, uses_onednn=device == "cpu" and onednn.is_available())

    def get_batch_size(self, size: int) -> int:
        """Return a power of two, which divides a full shard and so needs no padding."""
        limit = min(max(PIXELS_PER_BATCH[self.device] // size**2, 1), MAX_BATCH_SIZE[self.device])
        return 2 ** (limit.bit_length() - 1)


class InferenceModel(nn.Module):
    """`scaler` and then `network`, which is optimized in place for `runtime`."""

    def __init__(self, scaler: Scaler, network: nn.Module, foldable_pairs: LayerPairs, runtime: Runtime) -> None:
        super().__init__()
        fold_batch_norm(network.requires_grad_(False), foldable_pairs)
        self.scaler = scaler.to(runtime.device)
        self.network = network.to(runtime.device, runtime.dtype)
        self.runtime = runtime
        if runtime.uses_onednn:
            onednn.pack_weights(network)
        elif runtime.device == "cuda":
            network.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Any:
        return self.network(self.scaler(images).to(self.runtime.dtype, memory_format=torch.channels_last))


def build_frozen_extractor(
    backbone: Backbone, source_size: int, size: int, spec: FeatureSpec, runtime: Runtime
) -> InferenceModel:
    """Return a model from images of `source_size` to the blocks of features of each depth."""
    extractor = build_feature_extractor(backbone.name, size, spec, backbone.file)
    foldable_pairs = find_foldable_pairs(extractor, make_example_input(backbone.name, size))
    return InferenceModel(build_scaler(backbone.name, source_size, size), extractor, foldable_pairs, runtime)


def build_frozen_classifier(
    name: str, source_size: int, size: int, weights: Mapping[str, Tensor], runtime: Runtime
) -> InferenceModel:
    """Return a model from images of `source_size` to the logits of the `Classifier` with `weights`."""
    template, foldable_pairs = _build_classifier_template(
        name, size, len(weights["head.bias"]), "body.gains" in weights
    )
    # The copy shares the template's parameters until `weights` replace them.
    classifier = copy.deepcopy(template, {id(parameter): parameter for parameter in template.parameters()})
    classifier.load_state_dict(weights, assign=True)
    return InferenceModel(build_scaler(name, source_size, size), classifier, foldable_pairs, runtime)


@lru_cache(maxsize=2)  # Building takes longer than loading, so the members of an ensemble copy one network.
def _build_classifier_template(
    name: str, size: int, class_count: int, has_probe_head: bool
) -> tuple[Classifier, LayerPairs]:
    classifier = build_classifier(name, size, class_count, has_probe_head=has_probe_head)
    return classifier, find_foldable_pairs(classifier, make_example_input(name, size))


@contextmanager
def enter_inference_mode() -> Iterator[None]:
    """Disable gradients, and cuDNN's rounding of float32 to ten bits, for which PyTorch has no per-call option."""
    convolutions = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    original_precision, convolutions.fp32_precision = convolutions.fp32_precision, "ieee"
    try:
        with torch.inference_mode():
            yield
    finally:
        convolutions.fp32_precision = original_precision


def run_in_batches(
    model: Callable[[Tensor], Tensor], images: ShardedArray | ImageBatch, size: int, runtime: Runtime
) -> Floats:
    """Kernels are chosen by shape, so the last batch is padded: an image's output then depends on no other image."""
    batch_size = runtime.get_batch_size(size)
    padded_batch = np.zeros((batch_size, *images.shape[1:]), np.uint8)
    outputs = []
    with enter_inference_mode():
        for start in range(0, max(len(images), 1), batch_size):
            batch = images[start : start + batch_size]
            padded_batch[: len(batch)] = batch
            outputs.append(model(torch.from_numpy(padded_batch).to(runtime.device))[: len(batch)].cpu().numpy())
    return np.concatenate(outputs)
