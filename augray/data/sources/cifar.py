"""Layout: the name "cifar10". torchvision downloads and verifies the dataset once, and it is cached as PNG files."""

from pathlib import Path

import numpy as np

from augray.common.environment import get_cache_directory
from augray.config.data import CIFAR_NAMES
from augray.data.sources.arrays import write_arrays
from augray.data.sources.label_table import read_label_table
from augray.data.sources.sample_index import TEST, TRAIN, DataSource, SampleIndex
from augray.errors import InputError


def read_cifar_layout(source: DataSource) -> SampleIndex | None:
    if source.path_type != "missing" or source.spec.path.lower() not in CIFAR_NAMES:
        return None
    directory = get_cache_directory() / "cifar10"
    table_path = min(directory.glob("*/labels.csv"), default=None) or _download_cifar10(directory)
    return read_label_table(str(table_path), source.spec)


def _download_cifar10(directory: Path) -> str:
    from torchvision import datasets  # Deferred: it imports PyTorch.

    try:  # torchvision verifies the checksum of each batch before it unpickles it.
        subsets = {role: datasets.CIFAR10(directory, train=role == TRAIN, download=True) for role in (TRAIN, TEST)}
    except (OSError, RuntimeError) as error:
        raise InputError(
            f"CIFAR-10 could not be downloaded ({error}). Put cifar-10-python.tar.gz in {directory}, "
            "or specify the path of a copy with train/ and test/ directories."
        ) from None
    images = np.concatenate([subset.data for subset in subsets.values()])
    labels = [subset.classes[target] for subset in subsets.values() for target in subset.targets]
    roles = [role for role, subset in subsets.items() for _ in subset.targets]
    return write_arrays(images, labels, None, directory, roles).path
