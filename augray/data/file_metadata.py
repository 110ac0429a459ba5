"""Read the digest, header fields and value statistics of every file. They are cached, so a rerun opens no file."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import batched, groupby

import numpy as np

from augray.common.hashing import make_key
from augray.config.data import DataSpec
from augray.data import files, formats, headers, transparency
from augray.data.codec_output import suppress_codec_output
from augray.data.decoding import DECODER_VERSION, compute_content_digest, convert_to_8_bits
from augray.data.formats import SourceImage
from augray.data.intensity import ValueStatistics, compute_value_statistics
from augray.data.raw_image import BANDS_ADVICE, RawImage
from augray.data.tiff import TIFF_SIGNATURES
from augray.errors import InputError
from augray.storage.artifact_store import Artifact, ArtifactStore
from augray.storage.tasks import Executor, Task

SURVEY_VERSION = 2
FILES_PER_TASK = 512
_GREY_TOLERANCE = 2  # Lossy formats make the channels of a grey image differ by up to this many levels.


@dataclass(frozen=True)
class FileMetadata:
    """One row per file. Except for `patient_ids`, the field names are the array names of the `survey` artifact."""

    digests: np.ndarray  # (files, 16) uint8
    sizes: np.ndarray  # (files, 2): width and height, before the EXIF orientation is applied
    statistics: np.ndarray  # (files, 5): the `ValueStatistics` of a 16-bit or float image, else NaN
    colour: np.ndarray  # (files,) bool. The test needs a decode, so a task sets all rows from its first color image on.
    is_hidden: np.ndarray  # (files, transparency.BACKGROUNDS) bool
    patient_ids: np.ndarray  # (files,) of str: "" unless the file is DICOM

    def select_rows(self, row_mask: Sequence[bool] | np.ndarray) -> FileMetadata:
        row_mask = np.asarray(row_mask, bool)
        return FileMetadata(**{name: array[row_mask] for name, array in vars(self).items()})


def partition_rows(roles: Sequence[str], max_length: int) -> list[slice]:
    """Return consecutive slices of at most `max_length` rows. All rows of a slice have the same role."""
    runs = (rows for _, rows in groupby(range(len(roles)), key=roles.__getitem__))
    return [slice(chunk[0], chunk[-1] + 1) for rows in runs for chunk in batched(rows, max_length)]


def read_file_metadata(
    root: str, paths: Sequence[str], roles: Sequence[str], spec: DataSpec, executor: Executor
) -> tuple[FileMetadata, dict[str, str]]:
    """Return the metadata of `paths`, and the error message of each unreadable file by path."""
    fingerprints = files.compute_fingerprints([files.join_path(root, path) for path in paths])
    chunks, options = partition_rows(roles, FILES_PER_TASK), (spec.min_side or 0, spec.bands)
    tasks = [
        Task(
            make_key("survey", DECODER_VERSION, SURVEY_VERSION, root, paths[chunk], fingerprints[chunk], *options),
            partial(_read_files, root, paths[chunk], fingerprints[chunk], *options),
            chunk.stop - chunk.start,
        )
        for chunk in chunks
    ]
    executor.complete_tasks("Reading files", tasks)
    artifacts = [_get_verified_artifact(task, executor.store) for task in tasks]
    arrays = {name: np.concatenate([artifact.arrays[name] for artifact in artifacts]) for name in artifacts[0].arrays}
    patient_ids = [patient_id for artifact in artifacts for patient_id in artifact.metadata["patient_ids"]]
    errors = {path: message for artifact in artifacts for path, message in artifact.metadata["bad"].items()}
    return FileMetadata(**arrays, patient_ids=np.array(patient_ids, object)), errors


def _get_verified_artifact(task: Task, store: ArtifactStore) -> Artifact:
    """Return the artifact of `task` if it describes the files that its key names. Otherwise read them again.

    The second read is on the driver, because a worker with its own copy of the files sees other inodes and times.
    """
    artifact = store.get(task.key)
    if not artifact.metadata["changed"] and not artifact.metadata["unopened"]:
        return artifact
    store.delete(task.key)
    artifact = task.function(store)
    if changed_locations := artifact.metadata["changed"]:
        raise InputError(f"{changed_locations[0]} was modified or replaced during the run. Rerun the sweep.")
    if not artifact.metadata["unopened"]:  # The cause may be transient, so it is not cached.
        store.put(task.key, artifact)
    return artifact


def _read_files(
    root: str,
    paths: Sequence[str],
    fingerprints: Sequence[str],
    min_side: int,
    bands: tuple[int, ...] | None,
    store: ArtifactStore,
) -> Artifact:
    metadata = FileMetadata(
        digests=np.zeros((len(paths), 16), np.uint8),
        sizes=np.zeros((len(paths), 2), np.int32),
        statistics=np.full((len(paths), len(ValueStatistics._fields)), np.nan),
        colour=np.zeros(len(paths), bool),
        is_hidden=np.zeros((len(paths), len(transparency.BACKGROUNDS)), bool),
        patient_ids=np.full(len(paths), "", object),
    )
    errors, changed_locations, unopened_paths, has_color = {}, [], [], False
    with suppress_codec_output():
        for row, (path, expected_fingerprint) in enumerate(zip(paths, fingerprints, strict=True)):
            location = files.join_path(root, path)
            try:
                content, fingerprint = files.read_bytes_and_fingerprint(location)
            except InputError as error:
                errors[path] = str(error)
                if expected_fingerprint:
                    unopened_paths.append(path)
                    if not files.is_remote(location) and files.compute_fingerprints([location]) == [""]:
                        changed_locations.append(location)
                continue
            if fingerprint not in (None, expected_fingerprint):
                changed_locations.append(location)
            metadata.digests[row] = np.frombuffer(bytes.fromhex(compute_content_digest(content)), np.uint8)
            metadata.colour[row] = has_color
            try:
                _inspect_image(content, min_side, bands, metadata, row)
            except InputError as error:
                errors[path] = str(error)
            has_color = bool(metadata.colour[row])
    arrays = dict(vars(metadata))
    patient_ids = arrays.pop("patient_ids").tolist()
    return Artifact(
        arrays, {"bad": errors, "changed": changed_locations, "unopened": unopened_paths, "patient_ids": patient_ids}
    )


def _inspect_image(
    content: bytes, min_side: int, bands: tuple[int, ...] | None, metadata: FileMetadata, row: int
) -> None:
    """Fill in row `row` of `metadata`, whose `colour` is already set if an earlier image has color."""
    if metadata.colour[row] and (size := headers.read_jpeg_size(content) or headers.read_minimal_png_size(content)):
        metadata.sizes[row] = size
        return
    with formats.translate_codec_errors():
        image = formats.open_image(content, bands)
        metadata.sizes[row] = image.size
        if min(image.size) < min_side:  # An ignored file must not set `colour` for the rows after it.
            return
        if _has_extra_band(image, is_tiff=content.startswith(TIFF_SIGNATURES)):
            raise InputError(f"it has a band besides its colors that holds data and not transparency. {BANDS_ADVICE}")
        if isinstance(image, RawImage):
            metadata.patient_ids[row] = image.patient_id
            if image.is_high_depth:
                metadata.statistics[row] = compute_value_statistics(image)
        if image.alpha is not None if isinstance(image, RawImage) else image.has_transparency_data:
            maximum = max(metadata.statistics[row, 1], 1)  # The intensity range is not known yet.
            metadata.is_hidden[row] = transparency.find_hiding_backgrounds(convert_to_8_bits(image, (0, maximum)))
        metadata.colour[row] = metadata.colour[row] or _has_color(image)


def _has_extra_band(image: SourceImage, *, is_tiff: bool) -> bool:
    if isinstance(image, RawImage):
        if image.alpha is None:
            return image.has_extra_band
        return transparency.is_data_band(image.alpha, image.values, is_tiff=is_tiff)
    if image.mode not in ("LA", "RGBA"):
        return False
    pixels = np.asarray(image)
    return transparency.is_data_band(pixels[..., -1], pixels[..., :-1], is_tiff=is_tiff)


def _has_color(image: SourceImage) -> bool:
    if isinstance(image, RawImage):
        return not np.array_equal(image.values.max(axis=2), image.values.min(axis=2), equal_nan=True)
    if image.mode in ("1", "L", "LA"):
        return False
    image.draft(None, (256, 256))
    red, green, blue = (np.asarray(band, np.int16) for band in transparency.remove_transparency(image).split())
    return bool(max(np.abs(red - green).max(), np.abs(blue - green).max()) > _GREY_TOLERANCE)
