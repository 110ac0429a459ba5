"""Time the augmentation methods on one core, in CPU time.

    python -m benchmarks.methods all              every method, at 64 and 224 px
    python -m benchmarks.methods plain            against tests/methods/reference_implementations.py
    python -m benchmarks.methods albumentations   against albumentations==2.0.8, which must be installed
    python -m benchmarks.methods pca-memory       peak memory of PCA on 20,000 images of 224 px; needs 4 GB of disk

The images are RGB crops of scikit-image's photographs: 600, in three classes, augmented a shard at a time.
"""

import argparse
import itertools
import os
import resource
import tempfile
import threading
import time
from collections.abc import Callable
from functools import cache, partial

import cv2
import numpy as np
import psutil
import skimage.data
from threadpoolctl import threadpool_limits

from augray.common.arrays import ImageBatch, ShardedArray
from augray.methods import Method, ReferenceSet, apply_operation, describe, resolve_method
from augray.methods.operation import run_fit
from augray.storage.artifact_store import Artifact, ArtifactStore
from tests.methods import reference_implementations

SIZES = (64, 224)
REFERENCE_COUNT, CLASS_COUNT = 600, 3
BATCH_SIZES = {64: 256, 224: 55}  # Images per shard in a sweep, by image size.


def make_crops(count: int, size: int, seed: int = 0) -> ImageBatch:
    rng = np.random.default_rng(seed)
    photos = load_photographs()
    images = np.empty((count, size, size, 3), np.uint8)
    for row in range(count):
        photo = photos[row % len(photos)]
        side = rng.integers(150, 290)
        top, left = (rng.integers(length - side) for length in photo.shape[:2])
        images[row] = cv2.resize(
            photo[top : top + side, left : left + side], (size, size), interpolation=cv2.INTER_AREA
        )
    return images


@cache
def load_photographs() -> list[np.ndarray]:
    return [skimage.data.astronaut(), skimage.data.chelsea(), skimage.data.coffee(), skimage.data.rocket()]


@cache
def get_references(size: int) -> ReferenceSet:
    return ReferenceSet(
        ShardedArray([make_crops(REFERENCE_COUNT, size)]),
        np.arange(REFERENCE_COUNT) * CLASS_COUNT // REFERENCE_COUNT,
        CLASS_COUNT,
    )


def measure_milliseconds(function: Callable[[], object], image_count: int, min_seconds: float = 0.1) -> float:
    """Return the CPU time per image of the fastest of several runs, which total at least `min_seconds`."""
    times: list[float] = []
    while len(times) < 3 or sum(times) < min_seconds:
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
    return 1000 * min(times) / image_count


def make_batch_runner(
    method: Method, operation_index: int, references: ReferenceSet, fitted: dict[str, np.ndarray] | None
) -> Callable[[], object]:
    count = BATCH_SIZES[references.images.shape[1]]
    names = [f"{row:064}" for row in range(count)]
    context = {
        "digests": names,
        "paths": names,
        "references": references,
        "reference_indices": np.arange(count),
        "fitted": fitted,
    }
    return partial(apply_operation, method, operation_index, references.images[:count], seed=0, replicate=0, **context)


@cache
def time_method(name: str, size: int, operation_name: str | None = None) -> float:
    """Return the milliseconds per output image of `operation_name`, or the mean over all operations."""
    method, references = resolve_method(name, {}, copies=1), get_references(size)
    fitted = run_fit(method, references)
    runners = [
        make_batch_runner(method, operation_index, references, fitted)
        for operation_index, operation in enumerate(method.operations)
        if operation_name in (None, operation.name)
    ]
    return float(np.mean([measure_milliseconds(runner, BATCH_SIZES[size]) for runner in runners]))


def time_all_methods() -> None:
    print("| method | ms an image, 64 px | 224 px |\n|---|---|---|")
    for name in (row.name for row in describe() if row.name != "none"):
        print(f"| {name} | {' | '.join(f'{time_method(name, size):.3f}' for size in SIZES)} |")


def compare_with_reference_implementations() -> None:
    print("| method | px | plain, ms | augray, ms | times as fast |\n|---|---|---|---|---|")
    rng = np.random.default_rng(0)
    for name, size in itertools.product(("dwt", "dct", "cqt", "pca", "elastic"), SIZES):
        images = get_references(size).images[:]
        if name == "elastic":
            outputs = [
                partial(reference_implementations.apply_elastic, operation_index=index, rng=rng) for index in range(6)
            ]
        else:
            transform = {
                "dwt": reference_implementations.Dwt,
                "dct": reference_implementations.Dct,
                "cqt": reference_implementations.Cqt,
                "pca": partial(reference_implementations.Pca, images),
            }[name]()
            context = {"references": images[: REFERENCE_COUNT // CLASS_COUNT], "rng": rng}
            outputs = [
                partial(reference_implementations.perturb_image, transform, perturbation, **context)
                for perturbation in ("drop", "noise", "swap")
            ]
        subset = images[: 4 if name in ("cqt", "pca", "elastic") else 32]
        baseline_ms = np.mean(
            [measure_milliseconds(partial(map_images, output, subset), len(subset)) for output in outputs]
        )
        augray_ms = time_method(name, size)
        print(f"| {name} | {size} | {baseline_ms:.2f} | {augray_ms:.2f} | {baseline_ms / augray_ms:.1f} |")


def map_images(transform: Callable[[np.ndarray], np.ndarray], images: ImageBatch) -> None:
    """Collect the outputs in one array, as augray does."""
    outputs = np.empty_like(images)
    for row, image in enumerate(images):
        outputs[row] = transform(image)


def compare_with_albumentations() -> None:
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    import albumentations as a  # Deferred: it is optional, and reads the variable above on import.

    def make_hsv_transform(hue: float = 0, saturation: float = 0, value: float = 0) -> object:
        return a.HueSaturationValue((hue / 2, hue), (saturation, saturation / 2), (value, value / 2), p=1)

    print("* Albumentations has only a cheaper approximation: whole-pixel shifts, RGB contrast, RGB sharpening.\n")
    approximate_baselines = {("affine", "shift"), ("colour_jitter", "contrast"), ("enhance", "sharpen")}
    print("| operation | px | Albumentations, ms | augray, ms | times as fast |\n|---|---|---|---|---|")
    for size in SIZES:
        images, scale = get_references(size).images[: BATCH_SIZES[size]], size / 224
        baselines = {
            ("dihedral", "mirror"): a.HorizontalFlip(p=1),
            ("dihedral", "flip"): a.VerticalFlip(p=1),
            ("dihedral", "transpose"): a.Transpose(p=1),
            ("dihedral", None): a.D4(p=1),
            ("affine", "zoom"): a.Affine(scale=(1, 1.2), keep_ratio=True, p=1),
            ("affine", "rotate"): a.Rotate(10, p=1),
            ("affine", "shift"): a.Affine(translate_px=(-5, 5), p=1),
            ("affine", "shear"): a.Affine(shear=(0, 30), p=1),
            ("rotation", None): a.Rotate(180, border_mode=cv2.BORDER_REFLECT, p=1),
            ("resized_crop", None): a.RandomResizedCrop((size, size), scale=(0.35, 1), p=1),
            ("random_erasing", None): a.Erasing(p=1),
            ("enhance", "contrast"): a.RandomBrightnessContrast((-0.75, -0.75), (1.5, 1.5), p=1),
            ("enhance", "sharpen"): a.UnsharpMask((5, 5), (scale, scale), p=1),
            ("enhance", "colour_shift"): a.RGBShift(p=1),
            ("colour_jitter", "hue"): make_hsv_transform(hue=27),
            ("colour_jitter", "saturation"): make_hsv_transform(saturation=-100),
            ("colour_jitter", "brightness"): make_hsv_transform(value=-75),
            ("colour_jitter", "contrast"): a.ColorJitter((1, 1), (1.2, 1.4), (1, 1), (0, 0), p=1),
            ("colour_jitter", "blur"): a.GaussianBlur(sigma_limit=(scale, 6 * scale), p=1),
            ("colour_transfer", "histogram"): a.HistogramMatching(blend_ratio=(1, 1), p=1),
            ("colour_transfer", "reinhard"): a.PixelDistributionAdaptation(
                blend_ratio=(1, 1), transform_type="standard", p=1
            ),
            ("elastic", "fine_1"): a.ElasticTransform(alpha=10, sigma=4 * scale + 1, p=1),
        }
        for (name, operation), transform in baselines.items():
            targets = {transform.metadata_key: [images[-1]]} if name == "colour_transfer" else {}
            transform = partial(
                lambda image, baseline, **kwargs: baseline(image=image, **kwargs)["image"],
                baseline=transform,
                **targets,
            )
            baseline_ms, augray_ms = (
                measure_milliseconds(partial(map_images, transform, images), len(images)),
                time_method(name, size, operation),
            )
            label = f"{name} {operation or ''}{'*' * ((name, operation) in approximate_baselines)}"
            print(f"| {label} | {size} | {baseline_ms:.3f} | {augray_ms:.3f} | {baseline_ms / augray_ms:.1f} |")


def measure_pca_memory(count: int = 20_000, shard_size: int = 50) -> None:
    """Measure one worker that fits, stores the fit, and runs a batch of each operation from memory-mapped shards."""
    peak_private_bytes = [0]

    def poll_memory() -> None:
        while True:
            memory = psutil.Process().memory_info()
            peak_private_bytes[0] = max(peak_private_bytes[0], memory.rss - memory.shared)
            time.sleep(0.01)

    threading.Thread(target=poll_memory, daemon=True).start()
    method = resolve_method("pca", {}, copies=1)
    with tempfile.TemporaryDirectory() as directory:
        store = ArtifactStore(directory)
        keys = [f"pixels/{index}" for index in range(count // shard_size)]
        for seed, key in enumerate(keys):
            store.put(key, Artifact({"images": make_crops(shard_size, 224, seed)}))

        def open_references() -> ReferenceSet:
            return ReferenceSet(
                ShardedArray([store.get(key).arrays["images"] for key in keys]), np.arange(count) * 10 // count, 10
            )

        start = time.process_time()
        store.put("fit", Artifact(run_fit(method, open_references()) or {}))
        print(
            f"fit and save: {time.process_time() - start:.0f} s, {store.fetch_file('fit').stat().st_size / 1e9:.2f} GB"
        )
        for operation_index, operation in enumerate(method.operations):
            function = make_batch_runner(method, operation_index, open_references(), dict(store.get("fit").arrays))
            print(f"{operation.name}: {measure_milliseconds(function, BATCH_SIZES[224]):.1f} ms an image")
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(f"peak: {peak_private_bytes[0] / 1e9:.2f} GB private, {resident / 1e9:.2f} GB with the mapped shards")


if __name__ == "__main__":
    benchmarks = {
        "all": time_all_methods,
        "plain": compare_with_reference_implementations,
        "albumentations": compare_with_albumentations,
        "pca-memory": measure_pca_memory,
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("benchmarks", nargs="+", choices=benchmarks)
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        for name in parser.parse_args().benchmarks:
            benchmarks[name]()
