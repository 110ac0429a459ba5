"""Decode the inputs of a model as its training images were decoded."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from io import BufferedIOBase, RawIOBase

import numpy as np
import PIL.Image

from augray.common.arrays import Image
from augray.config.preprocessing import Preprocessing
from augray.data import files
from augray.data.decoding import compute_content_digest, decode
from augray.errors import InputError

type Source = str | bytes | PIL.Image.Image | np.ndarray
type Inputs = Source | os.PathLike[str] | Iterable[Inputs]

MAX_CHANNELS = 4
MAX_THREADS = 8


@dataclass(frozen=True)
class DecodedImage:
    path: str  # For an image in memory, its index among the inputs: "<image 0>".
    digest: str | None  # Of the file, if there was one.
    images: list[Image]  # One for each preprocessing.


@dataclass(frozen=True)
class Unreadable:
    path: str
    cause: str


def decode_inputs(
    inputs: Inputs, preprocessings: Sequence[Preprocessing], *, prefetch_count: int
) -> Iterator[DecodedImage | Unreadable]:
    """Yield the images in order, while threads decode up to `prefetch_count` of the next ones."""
    with ThreadPoolExecutor(min(MAX_THREADS, os.cpu_count() or 1)) as threads:
        futures: deque[Future[DecodedImage | Unreadable]] = deque()
        for index, source in enumerate(_iterate_sources(inputs)):
            futures.append(threads.submit(_decode_source, preprocessings, index, source))
            if len(futures) > prefetch_count:
                yield futures.popleft().result()
        yield from (future.result() for future in futures)


def require_readable[Result](result: Result | Unreadable) -> Result:
    if isinstance(result, Unreadable):
        raise InputError(f"{result.path}: {result.cause}")
    return result


def _iterate_sources(inputs: Inputs) -> Iterator[Source]:
    if isinstance(inputs, str | os.PathLike):
        yield from files.find_images([os.fspath(inputs)])
    elif isinstance(inputs, bytes | bytearray | memoryview):
        yield bytes(inputs)
    elif isinstance(inputs, PIL.Image.Image):
        with suppress(OSError, ValueError):  # Decoding raises the error again, and explains it.
            inputs.load()  # In this thread, because two threads must not read one open file.
        yield inputs
    elif isinstance(inputs, RawIOBase | BufferedIOBase):
        yield inputs.read()
    elif hasattr(inputs, "__array__") and _is_single_image(array := np.asarray(inputs)):
        yield array
    elif isinstance(inputs, Iterable):
        for item in inputs:
            yield from _iterate_sources(item)
    else:
        raise InputError(f"cannot predict from {type(inputs).__name__}. Give paths, bytes, PIL images or arrays.")


def _is_single_image(array: np.ndarray) -> bool:
    """False for paths, for colour images (four axes) and for grey images (three, the last too long for channels)."""
    if array.ndim > 3 and array.shape[-1] > MAX_CHANNELS:
        raise InputError(f"an array of shape {array.shape} has its channels first. Move them to the last axis.")
    is_numeric = array.dtype.kind in "buif"
    if is_numeric and array.ndim == 3 and len(array) == 3 and array.shape[-1] > MAX_CHANNELS:
        raise InputError(
            f"an array of shape {array.shape} is either one image with its channels first or three grey images. "
            "Pass `np.moveaxis(array, 0, -1)` for one, or `list(array)` for three."
        )
    return array.ndim == 0 or (is_numeric and array.ndim <= (3 if array.shape[-1] <= MAX_CHANNELS else 2))


def _decode_source(preprocessings: Sequence[Preprocessing], index: int, source: Source) -> DecodedImage | Unreadable:
    path = source if isinstance(source, str) else f"<image {index}>"
    try:
        content = files.read_bytes(files.make_absolute(source)) if isinstance(source, str) else source
        images = [decode(content, preprocessing) for preprocessing in preprocessings]
    except InputError as error:
        return Unreadable(path, str(error))
    return DecodedImage(path, compute_content_digest(content) if isinstance(content, bytes) else None, images)
