"""Matrix products that are bitwise identical for any batch size and thread count."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from augray.common.arrays import Floats
from augray.methods.pixels import make_chunks

_BLOCK_SIZE = 32

_get_thread_controller = cache(ThreadpoolController)  # Constructing it scans every loaded library.
_blas_limit = ExitStack()
_blas_limit_lock = threading.Lock()
_blas_limit_count = 0


class BandedMatrix:
    """A matrix that is zero outside a few diagonals, stored as dense blocks so that BLAS multiplies them."""

    def __init__(self, matrix: np.ndarray) -> None:
        self._row_count = len(matrix)
        self._blocks = []
        for rows in make_chunks(len(matrix), _BLOCK_SIZE):
            nonzero = np.flatnonzero(matrix[rows].any(axis=0))
            gaps = np.flatnonzero(np.diff(nonzero) > _BLOCK_SIZE) + 1
            spans = [slice(run[0], run[-1] + 1) for run in np.split(nonzero, gaps)] if len(nonzero) else [slice(1)]
            self._blocks.append((rows, [(span, matrix[rows, span].astype(np.float32)) for span in spans]))

    def multiply_columns(self, planes: Floats, out: Floats | None = None) -> Floats:
        """Return `matrix @ plane` for each of the (planes, height, width) `planes`."""
        product = np.empty((len(planes), self._row_count, planes.shape[2]), np.float32) if out is None else out
        for rows, ((span, block), *remaining_blocks) in self._blocks:
            row_sums = np.matmul(block, planes[..., span, :], out=product[..., rows, :])
            for span, block in remaining_blocks:
                row_sums += np.matmul(block, planes[..., span, :], out=np.empty_like(row_sums))
        return product

    def multiply_rows(self, planes: Floats) -> Floats:
        """Return `plane @ matrix.T` for each of the (planes, height, width) `planes`."""
        product = np.empty((*planes.shape[:2], self._row_count), np.float32)
        return self.multiply_columns(planes.mT, out=product.mT).mT


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread, as its summation order depends on the thread count.

    The limit is process-wide, so it is reference-counted: threadpoolctl's own context manager would restore it while
    another thread still depends on it.
    """
    global _blas_limit_count
    with _blas_limit_lock:
        if not _blas_limit_count:
            _blas_limit.enter_context(_get_thread_controller().limit(limits=1, user_api="blas"))
        _blas_limit_count += 1
    try:
        yield
    finally:
        with _blas_limit_lock:
            _blas_limit_count -= 1
            if not _blas_limit_count:
                _blas_limit.close()
