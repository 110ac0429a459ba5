"""Write augmented images as files, for use in another trainer."""

import csv
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath

import numpy as np

from augray.common.arrays import Indices
from augray.common.files import stage_outputs
from augray.errors import InputError
from augray.methods.image_conversion import to_pil
from augray.methods.operation import Method, OperationOutput, ReferenceSet, apply_operation, run_fit
from augray.methods.pixels import make_chunks
from augray.spreadsheet import guard_cell

_LABELS_FILE = "labels.csv"
_BATCH_SIZE = 128
_MAX_NAME_BYTES = 120  # Well within every file system's limit.
_WINDOWS_DEVICE_PATTERN = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


def write_augmented_images(
    methods: Mapping[str, Method],
    references: ReferenceSet,
    class_names: Sequence[str],
    digests: Sequence[str],
    paths: Sequence[str],
    output_directory: Path,
    seed: int = 0,
    *,
    advance: Callable[[int], object] = lambda image_count: None,
) -> int:
    """Write `<method>/<class>/*.png` and `<method>/labels.csv` for each method, and return the number of images.

    Args:
        methods: The methods by display name. A method without operations writes the original images.
        references: The images to augment, which are also the reference images.
        class_names: The name of each class index.
        digests: The content hash of each image in `references`.
        paths: The path of each image in `references`.
        output_directory: The parent of the methods' directories, which are created all together or not at all.
        seed: The sweep's seed.
        advance: A progress callback, which receives the number of images in each written batch.

    Raises:
        InputError: If a method's directory already exists or cannot be written.
    """
    directories = [output_directory / name for name in sanitize_file_names(methods)]
    for directory in directories:
        if directory.exists(follow_symlinks=False):
            raise InputError(
                f"{directory} already exists, and would be overwritten. Remove it, or choose another --out."
            )
    class_directories = sanitize_file_names(class_names, reserved_names=[_LABELS_FILE])
    stems = sanitize_file_names(PurePosixPath(path).stem for path in paths)

    def write_method_directory(method: Method, directory: Path) -> None:
        for label in np.unique(references.labels):
            (directory / class_directories[label]).mkdir(parents=True)
        with (directory / _LABELS_FILE).open("w", newline="", encoding="utf-8") as file, ThreadPoolExecutor() as pool:
            writer = csv.writer(file)
            writer.writerow(["path", "label", "source", "operation", *(f"p:{name}" for name in class_names)])
            for number, operation_name, rows, output in _iterate_outputs(method, references, digests, paths, seed):
                files = [f"{class_directories[references.labels[row]]}/{stems[row]}-{number}.png" for row in rows]
                list(pool.map(_save_png, output.images, (directory / name for name in files)))
                targets = references.encode_one_hot(rows) if output.targets is None else output.targets
                for name, row, target in zip(files, rows, targets, strict=True):
                    cells = name, class_names[references.labels[row]], paths[row], operation_name
                    writer.writerow([*map(guard_cell, cells), *(f"{probability:.7g}" for probability in target)])
                advance(len(rows))

    try:
        with stage_outputs(output_directory, sync=False) as staging_directory:
            for method, directory in zip(methods.values(), directories, strict=True):
                write_method_directory(method, staging_directory / directory.name)
    except OSError as error:
        raise InputError(f"cannot write to {output_directory}: {error.strerror}. Choose another --out.") from error
    return len(paths) * sum(max(len(method.operations), 1) for method in methods.values())


def sanitize_file_names(names: Iterable[str], reserved_names: Iterable[str] = ()) -> list[str]:
    """Return names that are unique, not hidden, and valid on every file system, with minimal changes."""
    used_names = set(reserved_names)
    last_suffixes: dict[str, int] = {}
    results = []
    for name in names:
        base = re.sub(r'[\x00-\x1f\x7f/\\:*?"<>|]', "_", unicodedata.normalize("NFC", name))
        base = base.encode(errors="ignore")[:_MAX_NAME_BYTES].decode(errors="ignore")
        base = re.sub(r"^[\s.]|[\s.]$|^$", "_", base)  # A leading dot hides a file; Windows strips a trailing one.
        unique_name = base = f"_{base}" if _WINDOWS_DEVICE_PATTERN.match(base) else base
        while unique_name.casefold() in used_names:
            last_suffixes[base] = last_suffixes.get(base, 1) + 1
            unique_name = f"{base}_{last_suffixes[base]}"
        used_names.add(unique_name.casefold())
        results.append(unique_name)
    return results


def _iterate_outputs(
    method: Method, references: ReferenceSet, digests: Sequence[str], paths: Sequence[str], seed: int
) -> Iterator[tuple[int, str, Indices, OperationOutput]]:
    """Yield (operation number, operation name, indices into `references`, output) per batch. Originals are number 0."""
    fitted = run_fit(method, references)
    for batch in make_chunks(len(paths), _BATCH_SIZE):
        indices, images = np.arange(len(paths))[batch], references.images[batch]
        if not method.operations:
            yield 0, "original", indices, OperationOutput(images)
        for operation_index, operation in enumerate(method.operations):
            output = apply_operation(
                method,
                operation_index,
                images,
                seed=seed,
                replicate=0,
                digests=digests[batch],
                paths=paths[batch],
                references=references,
                reference_indices=indices,
                fitted=fitted,
            )
            yield operation_index + 1, operation.name, indices, output


def _save_png(image: np.ndarray, path: Path) -> None:
    to_pil(image).save(path, compress_level=1)
