"""What prediction costs: a cold start, more probes, a fine-tuned ensemble, and memory over 10,000 images.

OMP_NUM_THREADS=1 python -m benchmarks.predict IMAGE_DIRECTORY [--only cold probes tuned memory]

The members' heads are random, which takes as long to run as trained ones.
"""

import argparse
import itertools
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import torch
from safetensors.torch import save_file

from augray.config.preprocessing import Preprocessing
from augray.data.decoding import decode
from augray.data.files import find_images
from augray.model import Ensemble, EnsembleMember
from augray.networks import devices
from augray.networks.architectures import build_classifier, build_feature_extractor, build_scaler
from augray.networks.backbones import PAPER_MODEL, find_backbone
from augray.recipes import create_recipe
from benchmarks.training import measure_interleaved
from tests.sweeps import save_model

CLASSES = tuple("abcdefghij")


def create_members(
    directory: Path, recipe: str, count: int, size: int, model: str = PAPER_MODEL
) -> list[EnsembleMember]:
    backbone, settings = find_backbone(model), create_recipe(recipe)
    if recipe == "probe":
        network = head = torch.nn.Linear(
            sum(build_feature_extractor(model, size, settings.feature_spec, backbone.file).widths), len(CLASSES)
        )
    else:
        network = build_classifier(model, size, len(CLASSES), backbone.file)
        head = network.head
    files = [directory / f"{recipe}-{number}.safetensors" for number in range(count)]
    for file in files:
        head.reset_parameters()
        save_file(network.state_dict(), file)
    preprocessing = Preprocessing(size=size, channels=3)
    return [
        EnsembleMember(file.stem, settings, backbone, size, preprocessing, "none", 1 / count, file) for file in files
    ]


def measure_cold(directory: Path, files: list[str]) -> None:
    model = directory / "model"
    for recipe, count, size in [("probe", 10, 112), ("fast", 11, 224)]:
        members = create_members(directory, recipe, count, size)
        save_model(model, classes=CLASSES, members=members, temperature=1, card={}, training_digests=[])
        start_time, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
        command = [Path(sys.executable).with_name("augray"), "predict", model, files[0]]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        seconds, after = time.perf_counter() - start_time, resource.getrusage(resource.RUSAGE_CHILDREN)
        cpu_seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        print(
            f"cold, one image, {count} {recipe} ResNet-50s at {size} px: {seconds:.1f} s ({cpu_seconds:.1f} s of CPU)"
        )


def measure_probes(directory: Path, files: list[str]) -> None:
    ten_probes = Ensemble(CLASSES, create_members(directory, "probe", 10, 112))
    single_probe = Ensemble(CLASSES, ten_probes.members[:1])
    single_seconds, ten_seconds = measure_interleaved(
        lambda: single_probe.predict(files[:48]), lambda: ten_probes.predict(files[:48]), round_count=4
    )
    print(f"ten probes cost {ten_seconds / single_seconds:.2f}x one")


def measure_tuned(directory: Path, files: list[str]) -> None:
    for model, size, count in [("resnet18.tv_in1k", 64, 128), (PAPER_MODEL, 224, 16)]:
        _compare_with_plain_loop(create_members(directory, "fast", 2, size, model), files[:count])


def _compare_with_plain_loop(members: list[EnsembleMember], files: list[str]) -> None:
    backbone, size, preprocessing = members[0].backbone, members[0].size, members[0].preprocessing
    networks = [build_classifier(backbone.name, size, len(CLASSES), backbone.file) for _ in members]
    scaler = build_scaler(backbone.name, size, size)

    @torch.inference_mode()
    def run_plain_loop() -> None:
        for batch in torch.tensor(np.stack([decode(file, preprocessing) for file in files])).split(32):
            pixels = scaler(batch).contiguous()
            sum(network(pixels).softmax(dim=1) for network in networks)

    ensemble = Ensemble(CLASSES, members)
    low_precision_ensemble = replace(ensemble, low_precision=True)
    plain, exact, inexact = measure_interleaved(
        run_plain_loop, lambda: ensemble.predict(files), lambda: low_precision_ensemble.predict(files)
    )
    print(
        f"{len(members)} of {backbone.name} at {size} px: plain fp32 loop {len(files) / plain:.1f} images/s, "
        f"augray {plain / exact:.2f}x, in {devices.get_fast_dtype()} {plain / inexact:.2f}x"
    )


def measure_memory(directory: Path, files: list[str]) -> None:
    ensemble = Ensemble(CLASSES, create_members(directory, "probe", 10, 32, "resnet18.tv_in1k"))
    for count, _ in enumerate(ensemble.stream(itertools.islice(itertools.cycle(files), 10_000)), 1):
        if count in (1000, 10_000):
            print(f"memory after {count:,} images: {psutil.Process().memory_info().rss / 1e6:.0f} MB")


def main() -> None:
    benchmarks = {"cold": measure_cold, "probes": measure_probes, "tuned": measure_tuned, "memory": measure_memory}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images")
    parser.add_argument("--only", nargs="+", choices=benchmarks, default=list(benchmarks))
    options = parser.parse_args()
    for name in options.only:
        with tempfile.TemporaryDirectory() as directory:
            benchmarks[name](Path(directory), find_images([options.images]))


if __name__ == "__main__":
    main()
