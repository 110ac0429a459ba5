"""App9: elastic warps, whose displacement fields are filtered noise."""

from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Annotated

import cv2
import numpy as np
from numpy.random import Generator
from pydantic import Field

from augray.common.arrays import Floats, Image
from augray.methods.operation import Operation, make_random_operation
from augray.methods.pixels import PAPER_SIZE, get_scale_factors
from augray.methods.randomness import sample_uint16
from augray.methods.registry import Positive, register_method

_Alpha = Annotated[float, Field(gt=0, le=1e6)]
_NOISE_SCALE = 2**15  # U(−1, 1) noise is sampled and filtered as int16, multiplied by this.
_DFT_SIZE = 320  # A fast DFT length, with enough padding to prevent wrap-around for the widest kernel.


@register_method(version=1, alias="app9")
def elastic(
    strength: Positive = 1, fine: tuple[_Alpha, _Alpha, _Alpha] = (7000, 10000, 13000), coarse: _Alpha = 3000
) -> list[Operation]:
    """Six elastic warps, from fine ripples to broad bends."""
    coarse_kernels: dict[str, Callable[[], np.ndarray]] = {
        "gaussian": make_gaussian_kernel,
        "disk": make_disk_kernel,
        "log": make_laplacian_kernel,
    }
    warps = {
        f"fine_{number}": partial(_warp_image, _apply_fine_filter, strength * alpha, plane_count=2)
        for number, alpha in enumerate(fine, 1)
    } | {
        name: partial(_warp_image, partial(_apply_coarse_filter, make_kernel), strength * coarse, plane_count=6)
        for name, make_kernel in coarse_kernels.items()
    }
    return [make_random_operation(name, warp) for name, warp in warps.items()]


def _warp_image(
    filter_noise: Callable[[np.ndarray], np.ndarray], alpha: float, image: Image, rng: Generator, plane_count: int
) -> np.ndarray:
    """Sample `image` bilinearly at each pixel plus its displacement, with zero padding.

    The fields are sampled at PAPER_SIZE and resized, as the formula would displace smaller images further. As in the
    authors' code, they are divided by the energy (not its root) of all `plane_count` planes, of which two are used.
    """
    noise = sample_uint16(rng, (plane_count, PAPER_SIZE, PAPER_SIZE)).view(np.int16)
    fields = [filter_noise(plane) for plane in noise]
    gain = alpha * _NOISE_SCALE / sum(cv2.norm(field, cv2.NORM_L2SQR) for field in fields)
    height, width = image.shape[:2]
    x_map, y_map = (
        cv2.scaleAdd(cv2.resize(field, (width, height)), gain * factor, grid)
        for field, factor, grid in zip(fields[:2], get_scale_factors(image), _make_grid(height, width), strict=True)
    )
    return cv2.remap(image, x_map, y_map, cv2.INTER_LINEAR)


def _apply_fine_filter(noise: np.ndarray) -> np.ndarray:
    kernel = cv2.getGaussianKernel(7, 4, cv2.CV_32F)
    return cv2.sepFilter2D(noise, cv2.CV_32F, kernel, kernel, borderType=cv2.BORDER_CONSTANT)


def _apply_coarse_filter(make_kernel: Callable[[], np.ndarray], noise: np.ndarray) -> np.ndarray:
    """Cross-correlate with zero padding. `cv2.filter2D` is slower, as it transforms the kernel on every call."""
    margin = _DFT_SIZE - PAPER_SIZE
    padded = cv2.copyMakeBorder(noise.astype(np.float32), 0, margin, 0, margin, cv2.BORDER_CONSTANT)
    product = cv2.mulSpectrums(cv2.dft(padded), _compute_kernel_spectrum(make_kernel), 0, conjB=True)
    return cv2.idft(product, flags=cv2.DFT_SCALE | cv2.DFT_REAL_OUTPUT)[:PAPER_SIZE, :PAPER_SIZE]


def make_gaussian_kernel(sigma: float = 900) -> np.ndarray:
    weights = np.exp(-_compute_squared_radii() / (2 * sigma**2))
    return weights / weights.sum()


def make_disk_kernel(radius: int = 80, strip_count: int = 64) -> np.ndarray:
    """Weight each pixel by the area that the disk covers, integrated over `strip_count` vertical strips."""
    centres = np.arange(-radius, radius + 1)
    strip_x = centres[:, None] + (np.arange(strip_count) + 0.5) / strip_count - 0.5
    half_chords = np.sqrt(np.maximum(radius**2 - strip_x**2, 0))
    y_min, y_max = centres[:, None, None] - 0.5, centres[:, None, None] + 0.5
    areas = (half_chords.clip(y_min, y_max) - (-half_chords).clip(y_min, y_max)).sum(axis=2)
    return areas / areas.sum()


def make_laplacian_kernel(sigma: float = 3) -> np.ndarray:
    """Return the Laplacian of a Gaussian, shifted to sum to zero."""
    weights = make_gaussian_kernel(sigma) * (_compute_squared_radii() - 2 * sigma**2) / sigma**4
    return weights - weights.mean()


def _compute_squared_radii(size: int = 150) -> np.ndarray:
    squares = (np.arange(size) - (size - 1) / 2) ** 2
    return squares + squares[:, None]


@cache
def _compute_kernel_spectrum(make_kernel: Callable[[], np.ndarray]) -> np.ndarray:
    kernel = make_kernel().astype(np.float32)
    centre = (len(kernel) - 1) // 2  # MATLAB's convention for an even size.
    return cv2.dft(np.roll(np.pad(kernel, (0, _DFT_SIZE - len(kernel))), -centre, axis=(0, 1)))


@lru_cache(4)
def _make_grid(height: int, width: int) -> tuple[Floats, ...]:
    return np.meshgrid(np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32))
