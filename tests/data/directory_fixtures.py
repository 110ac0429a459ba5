"""Write small datasets to disk, and inspect ingested ones."""

import csv
import io
from dataclasses import dataclass, field
from zlib import crc32

import numpy as np
from PIL import Image

from augray.data.dataset_report import format_notes
from augray.executors.threads import ThreadExecutor
from augray.storage.artifact_store import ArtifactStore


def make_image(seed, size=(24, 24), channels=3):
    """Return smooth shapes with added noise, which resemble a photograph and differ for each `seed`."""
    rng = np.random.default_rng(crc32(str(seed).encode()))
    smooth = Image.fromarray(rng.integers(30, 225, (5, 5, 3), np.uint8)).resize(size, Image.Resampling.BICUBIC)
    noisy = np.asarray(smooth) + rng.normal(0, 6, (size[1], size[0], 1))
    return Image.fromarray(noisy.clip(0, 255).astype(np.uint8)).convert("L" if channels == 1 else "RGB")


def make_12_bit_array(seed):
    return np.asarray(make_image(seed, channels=1), np.uint16) * 16


def encode_image(image, file_format="PNG", **options):
    buffer = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(buffer, file_format, **options)
    return buffer.getvalue()


def format_csv(rows, delimiter=",", line_terminator="\n"):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter, lineterminator=line_terminator).writerows(rows)
    return buffer.getvalue()


def write_file(path, content, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str | bytes):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    else:
        (Image.fromarray(content) if isinstance(content, np.ndarray) else content).save(path, **options)
    return path


def write_images(root, paths, **options):
    for path in paths:
        write_file(root / path, make_image(path, **options))
    return root


def make_paths(*directories, count=2, suffix="png"):
    return [f"{directory}/{number}.{suffix}" for directory in directories for number in range(count)]


def get_labels(dataset):
    return {path: dataset.classes[label] for path, label in zip(dataset.paths, dataset.labels, strict=True)}


def get_shard_keys(dataset):
    return [shard.key for shard in dataset.get_shards(dataset.preprocessing.size)]


def get_suggested_pattern(dataset):
    (note,) = (note for note in format_notes(dataset.report) if "pattern: " in note)
    return note.split("pattern: '")[1].removesuffix("'.")


def read_pixels(dataset, store):
    return np.concatenate([store.get(key).arrays["images"] for key in get_shard_keys(dataset)])


@dataclass
class RecordingExecutor:
    """Records the keys of the tasks whose artifacts were missing."""

    store: ArtifactStore
    computed_keys: list = field(default_factory=list)

    def complete_tasks(self, stage, tasks):
        self.computed_keys += self.store.find_missing(task.key for task in tasks)
        ThreadExecutor(self.store).complete_tasks(stage, tasks)


def make_texture(seed, side=96):
    """Return a grey image with detail at every scale, as an array."""
    rng = np.random.default_rng(crc32(str(seed).encode()))
    octaves = (Image.fromarray(rng.standard_normal((count, count), np.float32)) for count in (5, 11, 23, 47))
    total = sum(np.asarray(octave.resize((side, side), Image.Resampling.BICUBIC)) for octave in octaves)
    return (128 + 22 * total).clip(0, 255).astype(np.uint8)
