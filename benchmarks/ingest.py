"""Compare the speed of ingestion with torchvision's, and measure how it scales with the number of images.

    python benchmarks/ingest.py speed DIRECTORY_OF_CLASS_DIRECTORIES [--size 224]
    python benchmarks/ingest.py scale DIRECTORY [--size 224]

Times are CPU seconds on one thread. Ingestion starts from an empty store and includes listing, hashing, decoding,
writing the shards and duplicate detection.
"""

import argparse
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import psutil

from augray.config.data import DataSpec
from augray.data.files import find_images
from augray.data.ingest import ingest_dataset
from augray.storage.artifact_store import ArtifactStore
from augray.storage.tasks import Task

ROUND_COUNT = 5


@dataclass(frozen=True)
class SerialExecutor:
    store: ArtifactStore

    def complete_tasks(self, stage: str, tasks: Sequence[Task]) -> None:
        for task in tasks:
            task.run(self.store)


def measure_cpu_seconds(function: Callable[[], object]) -> float:
    start = time.process_time()
    function()
    return time.process_time() - start


def time_ingestion(directory: Path, size: int) -> float:
    with tempfile.TemporaryDirectory() as store:
        return measure_cpu_seconds(
            lambda: ingest_dataset(DataSpec(path=str(directory)), SerialExecutor(ArtifactStore(store)), size=size)
        )


def measure_medians(*timers: Callable[[], float]) -> list[float]:
    """Interleave `timers`, so that background load affects them equally. The first round is a warm-up."""
    rounds = [[timer() for timer in timers] for _ in range(ROUND_COUNT + 1)]
    return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]


def measure_speed(directory: Path, size: int) -> None:
    from torchvision import datasets, transforms  # Deferred, so that `measure_scaling` does not count PyTorch's memory.

    def read_with_torchvision() -> None:
        images = datasets.ImageFolder(directory, transforms.Resize((size, size)))
        for index in range(len(images)):
            images[index]

    image_count = len(find_images([directory]))
    baseline_seconds, ingest_seconds = measure_medians(
        partial(measure_cpu_seconds, read_with_torchvision), partial(time_ingestion, directory, size)
    )
    print(f"{image_count:,} images to {size} px, in images per core-second")
    print(
        f"ImageFolder with Resize {image_count / baseline_seconds:,.0f}, ingest {image_count / ingest_seconds:,.0f}: "
        f"{baseline_seconds / ingest_seconds:.2f}x"
    )


def measure_scaling(directory: Path, size: int) -> None:
    images = [Path(image) for image in find_images([directory])]
    with tempfile.TemporaryDirectory() as temporary_directory:
        subsets = {Path(temporary_directory, "tenth"): images[::10], Path(temporary_directory, "full"): images}
        for root, subset in subsets.items():  # Both consist of symlinks, so both include the cost of following them.
            for image in subset:
                link = root / image.relative_to(directory)
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(image)
        warm = measure_medians(*(partial(time_ingestion, root, size) for root in subsets))
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as processes:
            cold, resident = zip(*processes.map(partial(measure_cold_start, size=size), subsets), strict=True)
    for subset, *results in zip(subsets.values(), warm, cold, resident, strict=True):
        print("{:,} images: {:.2f} s warm; {:.2f} s and {:.0f} MB in a new process".format(len(subset), *results))
    print(f"time grows {warm[1] / warm[0]:.1f}x warm and {cold[1] / cold[0]:.1f}x in a new process")


def measure_cold_start(directory: Path, size: int) -> tuple[float, float]:
    """Return the CPU seconds since the process started, including imports, and its final resident megabytes."""
    time_ingestion(directory, size)
    return time.process_time(), psutil.Process().memory_info().rss / 1e6


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=["speed", "scale"])
    parser.add_argument("directory", type=Path)
    parser.add_argument("--size", type=int, default=224)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    run_benchmark = measure_speed if arguments.measure == "speed" else measure_scaling
    run_benchmark(arguments.directory.resolve(), arguments.size)
