"""The dataset, methods and reference images of `preview` and `augment`, which need neither Ray nor a backbone."""

import os
import sys
from collections.abc import Callable
from pathlib import Path

from augray.common.arrays import Indices, ShardedArray
from augray.config.data import DataSpec
from augray.config.sweep import Sweep
from augray.data import files
from augray.data.dataset import Dataset
from augray.data.ingest import ingest_dataset
from augray.data.sources.discovery import build_sample_index
from augray.errors import InputError
from augray.methods import Method, ReferenceSet
from augray.methods.pixels import PAPER_SIZE
from augray.planning.candidates import format_skipped_methods, resolve_methods
from augray.storage.tasks import Executor


def load_dataset_and_methods(
    sweep: Sweep, executor: Executor, select_subset: Callable[[Indices], Indices] | None = None
) -> tuple[Dataset, dict[str, Method]]:
    resolve_methods(sweep, native_size=PAPER_SIZE)  # Raises for an invalid method before any image is read.
    size = sweep.augment_size or sweep.size
    dataset = ingest_dataset(
        sweep.get_data_spec(),
        executor,
        size=PAPER_SIZE,
        augment_size=size,
        select_subset=select_subset,
        split_spec=None if select_subset else sweep.get_split_spec(),
    )
    methods = resolve_methods(sweep, native_size=dataset.native_size)
    if skipped_names := [name for name, method in methods.items() if method.needs_colour and dataset.is_grey]:
        print(format_skipped_methods(skipped_names), file=sys.stderr)
    return dataset, {name: method for name, method in methods.items() if name not in skipped_names}


def load_references(dataset: Dataset, image_indices: Indices, executor: Executor) -> ReferenceSet:
    tasks = dataset.build_decode_tasks(dataset.preprocessing.size)
    executor.complete_tasks("Decoding", tasks)
    images = ShardedArray([executor.store.get(task.key).arrays["images"] for task in tasks], image_indices)
    return ReferenceSet(images, dataset.labels[image_indices], len(dataset.classes))


def check_outside_data(output_path: Path, spec: DataSpec) -> None:
    """Raise if writing `output_path` would overwrite an image of the data, or add one to them."""
    output_path = Path(os.path.abspath(output_path))  # noqa: PTH100  (This removes `..` and keeps links.)
    ancestors = {path.resolve() for path in (output_path, *output_path.parents)} | {*output_path.resolve().parents}
    is_inside = any(Path(directory) in ancestors for directory in (spec.path, spec.images) if directory)
    if output_path.is_file() and not is_inside:  # A table can name files anywhere.
        index = build_sample_index(spec)
        paths = (Path(files.join_path(index.root, sample.path)) for sample in index.samples)
        is_inside = any(path.exists() and output_path.samefile(path) for path in paths)
    if is_inside:
        raise InputError(
            f"{output_path} is within the data, where it would replace or add images. Choose another --out."
        )
