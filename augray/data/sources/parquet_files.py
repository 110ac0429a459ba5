"""Read the cells of a Parquet file, with Hugging Face's class numbers replaced by their names."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, BinaryIO

from augray.data.sources.sample_index import UNLABELLED
from augray.errors import InputError

if TYPE_CHECKING:
    from pyarrow import parquet

_BUFFER_BYTES = 2**20
_MAX_CAUSE_LENGTH = 200


@contextmanager
def open_parquet(file: BinaryIO, location: str) -> Iterator[parquet.ParquetFile]:
    """Open `file` for reading in batches. Within the context, pyarrow's errors become `InputError`."""
    from pyarrow import ArrowException, parquet  # Deferred: 0.08 s.

    try:
        yield parquet.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False)
    except (ArrowException, OSError) as error:
        cause = str(error)[:_MAX_CAUSE_LENGTH]
        raise InputError(f"{location} cannot be read as a .parquet file ({cause}). Save it again.") from None


def read_records(file: parquet.ParquetFile, names: Sequence[str]) -> list[dict[str, Any]]:
    """Return the columns `names` of each row."""
    records = file.read(names).to_pylist() if names else [{} for _ in range(file.metadata.num_rows)]
    for name, class_names in _read_class_names(file).items():
        if name in names:
            names_by_number = {-1: UNLABELLED, **dict(enumerate(class_names))}
            for record in records:
                value = record[name]
                numbers = value if isinstance(value, list) else [value]
                record[name] = [names_by_number.get(number, number) for number in numbers]
    return records


def _read_class_names(file: parquet.ParquetFile) -> dict[str, list[str]]:
    """Map each column of type ClassLabel, or of a list of them, to its class names."""
    try:
        features = json.loads(file.schema_arrow.metadata[b"huggingface"])["info"]["features"]
        features = {name: value.get("feature", value) for name, value in features.items() if isinstance(value, dict)}
        return {name: feature["names"] for name, feature in features.items() if feature.get("_type") == "ClassLabel"}
    except AttributeError, KeyError, TypeError, ValueError:  # Hugging Face did not write this file.
        return {}
