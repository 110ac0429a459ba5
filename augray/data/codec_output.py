"""Keep the warnings and log records of the image libraries off the terminal. What matters becomes an `InputError`."""

import ctypes
import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache

from PIL import Image

_LIBRARIES = ("PIL", "imagecodecs", "pillow_heif", "pydicom", "tifffile")
_MODULE_PATTERN = rf"({'|'.join(_LIBRARIES)}|augray\.data)\b"  # A library may attribute a warning to its caller.


class _OutputSuppressor:
    """A reentrant context manager for any number of threads, which `warnings.catch_warnings` is not."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._depth = 0
        self._cleanup = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._depth:
                self._cleanup.enter_context(_disable_output())
            self._depth += 1

    def __exit__(self, *exception_info: object) -> None:
        with self._lock:
            self._depth -= 1
            if not self._depth:
                self._cleanup.close()


_SUPPRESSOR = _OutputSuppressor()


def suppress_codec_output() -> _OutputSuppressor:
    """Return the context manager. Entering it within itself is much faster, so a loop should enter it first."""
    return _SUPPRESSOR


@contextmanager
def _disable_output() -> Iterator[None]:
    _disable_libtiff_output()
    warnings.filterwarnings("ignore", module=_MODULE_PATTERN)
    warning_filter = warnings.filters[0]
    states = [(logger, logger.propagate) for logger in _get_loggers()]
    for logger, _ in states:
        logger.propagate = False
    try:
        yield
    finally:
        for logger, propagate in states:
            logger.propagate = propagate
        with suppress(ValueError):  # Another thread may have reset the filters.
            warnings.filters.remove(warning_filter)  # type: ignore[attr-defined]


@cache
def _get_loggers() -> list[logging.Logger]:
    loggers = [logging.getLogger(name) for name in _LIBRARIES]
    for logger in loggers:
        logger.addHandler(logging.NullHandler())  # A record that reaches no handler is written to stderr.
    return loggers


@cache
def _disable_libtiff_output() -> None:
    """Pillow's libtiff writes each error to the stderr descriptor, and Pillow then raises an exception for it."""
    with suppress(OSError, AttributeError):
        ctypes.CDLL(Image.core.__file__).TIFFSetErrorHandler(None)
