"""Embedding, the training step and the probe's head on one core, each against a plain implementation.

OMP_NUM_THREADS=1 python -m benchmarks.training CLASS_DIRECTORIES [--only embedding step head large_head]
"""

import argparse
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import timm
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch.utils.flop_counter import FlopCounterMode

from augray.common.arrays import ShardedArray
from augray.data.decoding import Preprocessing, decode
from augray.data.files import find_images
from augray.networks import devices
from augray.networks.architectures import build_classifier, build_scaler
from augray.networks.backbones import DEFAULT_MODEL, PAPER_MODEL, FeatureSpec, find_backbone
from augray.recipes.finetune.network import get_trainer
from augray.recipes.finetune.recipe import FastRecipe
from augray.recipes.probe.network import embed_images
from augray.recipes.ridge.head import fit_ridge_head
from augray.recipes.softmax import predict_with_head
from augray.recipes.training import TrainingSet

PROBE_SIZE, BATCH_SIZE = 112, 30
PROBE_MODELS = (PAPER_MODEL, DEFAULT_MODEL, "vit_small_patch14_dinov2.lvd142m")


def measure_interleaved(*functions: Callable[[], object], round_count: int = 3) -> list[float]:
    """Return the minimum CPU time of each function. They alternate, so that other load slows all of them."""

    def measure_once(function: Callable[[], object]) -> float:
        start_time = time.process_time()
        function()
        return time.process_time() - start_time

    return np.min([[measure_once(function) for function in functions] for _ in range(round_count)], axis=0).tolist()


def measure_embedding(images: np.ndarray, labels: np.ndarray) -> None:
    for name in PROBE_MODELS:
        _measure_backbone(name, images[:32])


def _measure_backbone(name: str, images: np.ndarray) -> None:
    backbone = find_backbone(name)
    network = build_classifier(name, PROBE_SIZE, 2, backbone.file).body
    pixels = build_scaler(name, images.shape[1], PROBE_SIZE)(torch.tensor(images)).contiguous()
    plain, exact, inexact = measure_interleaved(
        torch.inference_mode()(lambda: network(pixels)),
        lambda: embed_images(backbone, PROBE_SIZE, FeatureSpec(), images, exact=True),
        lambda: embed_images(backbone, PROBE_SIZE, FeatureSpec(), images, exact=False),
    )
    print(
        f"embedding, {name} at {PROBE_SIZE} px: plain fp32 {len(images) / plain:.0f} images/s, "
        f"exact {plain / exact:.2f}x, inexact in {devices.get_fast_dtype()} {plain / inexact:.2f}x"
    )


def measure_step(images: np.ndarray, labels: np.ndarray) -> None:
    targets = torch.eye(labels.max() + 1)[labels[:BATCH_SIZE]]
    for name, size in [("resnet18.tv_in1k", 64), (PAPER_MODEL, 112), (DEFAULT_MODEL, 64)]:
        _measure_network_step(name, size, torch.tensor(images[:BATCH_SIZE]), targets)


def _measure_network_step(name: str, size: int, images: torch.Tensor, targets: torch.Tensor) -> None:
    trainer = get_trainer(FastRecipe(), find_backbone(name), size, images.shape[1:], targets.shape[1])
    network, pixels = timm.create_model(name, num_classes=targets.shape[1]), trainer.scaler(images).contiguous()
    optimizer = torch.optim.AdamW(network.parameters())

    def run_plain_step() -> None:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(network(pixels), targets).backward()
        optimizer.step()

    with FlopCounterMode(display=False) as counter:
        network(pixels)
    flops = 3 * counter.get_total_flops()  # PyTorch's own count of a backward pass ignores a convolution's groups.
    matrix = torch.randn(2048, 2048).to(trainer.dtype)
    plain, optimized, product = measure_interleaved(
        run_plain_step, lambda: trainer.train_batch(images, targets), lambda: matrix @ matrix
    )
    peak_flops = 2 * len(matrix) ** 3 / product
    print(
        f"step, {name} at {size} px: {BATCH_SIZE / optimized:.0f} images/s, {plain / optimized:.2f}x plain fp32, "
        f"{flops / optimized / peak_flops:.0%} of a matrix product's {peak_flops / 1e9:.0f} GFLOP/s"
    )


def measure_head(images: np.ndarray, labels: np.ndarray) -> None:
    backbone = find_backbone(DEFAULT_MODEL)
    train, test = train_test_split(np.arange(len(labels)), test_size=0.2, stratify=labels, random_state=0)
    features, widths, scales = embed_images(backbone, PROBE_SIZE, FeatureSpec(), images, exact=True)
    data = TrainingSet(features[train], np.eye(labels.max() + 1, dtype="f4")[labels[train]], len(train), widths, scales)
    heads, reference = [], make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    head_seconds, reference_seconds = measure_interleaved(
        lambda: heads.append(fit_ridge_head(data)), lambda: reference.fit(features[train], labels[train]), round_count=2
    )
    for name, seconds, probabilities in [
        ("augray", head_seconds, predict_with_head(heads[0].weights, features[test])),
        ("scikit-learn", reference_seconds, reference.predict_proba(features[test])),
    ]:
        accuracy, loss = (probabilities.argmax(axis=1) == labels[test]).mean(), log_loss(labels[test], probabilities)
        print(f"head on {data.inputs.shape}, {name}: {seconds:.2f} s, accuracy {accuracy:.2%}, log loss {loss:.4f}")


def measure_large_head(images: np.ndarray, labels: np.ndarray) -> None:
    """On generated features, whose spectrum decays as a backbone's does."""
    rng, class_count, width = np.random.default_rng(0), 100, 8928
    class_means = rng.standard_normal((class_count, 400), np.float32) / 5
    loadings = rng.standard_normal((400, width), np.float32) / np.arange(1, 401, dtype="f4")[:, None] ** 0.6
    for row_count in (10_000, 100_000):
        labels = rng.integers(class_count, size=row_count)
        shards = [
            (
                (rng.standard_normal((len(part), 400), "f4") + class_means[part]) @ loadings
                + rng.random((len(part), width), "f4")
            ).astype("f2")
            for part in np.split(labels, row_count // 250)
        ]
        data = TrainingSet(ShardedArray(shards), np.eye(class_count, dtype=np.float32)[labels], row_count)
        tracemalloc.start()
        (seconds,) = measure_interleaved(partial(fit_ridge_head, data), round_count=1)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"head on {data.inputs.shape}, {class_count} classes: {seconds:.0f} s, {peak_bytes / 1e9:.1f} GB")


def main() -> None:
    functions = (measure_embedding, measure_step, measure_head, measure_large_head)
    benchmarks = {function.__name__.removeprefix("measure_"): function for function in functions}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--only", nargs="+", choices=benchmarks, default=list(benchmarks))
    arguments = parser.parse_args()
    files = np.random.default_rng(0).permutation(find_images([arguments.data])).tolist()
    images = np.stack([decode(file, Preprocessing(size=PROBE_SIZE, channels=3)) for file in files])
    labels = np.unique([Path(file).parent.name for file in files], return_inverse=True)[1]
    for name in arguments.only:
        benchmarks[name](images, labels)


if __name__ == "__main__":
    main()
