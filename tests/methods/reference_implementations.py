"""Direct implementations of the papers' formulas: one image and channel at a time, in float64, without augray.

The tests check augray against these, and benchmarks/methods.py times it against them.
"""

import math
from functools import cache

import numpy as np
import pywt
from scipy import fft, ndimage, signal


def round_to_uint8(values):
    return np.clip(np.floor(values + 0.5), 0, 255).astype(np.uint8)


class Dct:
    def forward(self, plane, channel=0):
        return fft.dctn(plane.astype(float), norm="ortho")

    def inverse(self, coefficients, shape, channel=0):
        return fft.idctn(coefficients, norm="ortho")


class Dwt:
    def __init__(self, wavelet="haar"):
        self.wavelet = wavelet

    def forward(self, plane, channel=0):
        approximation, details = pywt.dwt2(plane.astype(float), self.wavelet)
        return np.array([approximation, *details])

    def inverse(self, coefficients, shape, channel=0):
        return pywt.idwt2((coefficients[0], tuple(coefficients[1:])), self.wavelet)[: shape[0], : shape[1]]


class Cqt:
    """Coefficients are (band, time, column)."""

    def forward(self, plane, channel=0):
        bands, time_count = make_cqt_bands(len(plane))
        spectrum = fft.fft(plane.astype(float), axis=0)
        windowed = np.zeros((len(bands), time_count, plane.shape[1]), complex)
        for band, (offsets, window, bins) in enumerate(bands):
            windowed[band, offsets % time_count] = window[:, None] * spectrum[bins]
        return fft.ifft(windowed, axis=1) * (2 * time_count / len(plane))

    def inverse(self, coefficients, shape, channel=0):
        length = shape[0]
        bands, time_count = make_cqt_bands(length)
        spectrum, overlap = np.zeros(shape, complex), np.zeros(length)
        for windowed, (offsets, window, bins) in zip(fft.fft(coefficients, axis=1), bands, strict=True):
            spectrum[bins] += window[:, None] * windowed[offsets % time_count]
            overlap[bins] += window**2
        return fft.irfft((spectrum / overlap[:, None])[: length // 2 + 1], length, axis=0) * length / (2 * time_count)


@cache
def make_cqt_bands(length):
    frequencies = [2 ** (k / 12) for k in range(200) if 2 ** (k / 12) < length / 2]
    q = 2 ** (1 / 12) - 2 ** (-1 / 12)
    centres_and_widths = [(0, 2)] + [(int(f), q * f) for f in frequencies]
    centres_and_widths += [(length // 2, length - 2 * frequencies[-1])]
    centres_and_widths += [(length - int(f), q * f) for f in frequencies[::-1]]
    bands = []
    for centre, width in centres_and_widths:
        size = max(4, round(width))
        offsets = np.arange(-(size // 2), math.ceil(size / 2))
        bands.append((offsets, 0.5 + 0.5 * np.cos(2 * np.pi * offsets / size), (centre + offsets) % length))
    return bands, max(len(offsets) for offsets, _, _ in bands)


class Pca:
    def __init__(self, images):
        self.means, self.axes = [], []
        for channel in range(images.shape[3]):
            rows = images[..., channel].reshape(len(images), -1).astype(float)
            self.means.append(rows.mean(axis=0))
            rows -= self.means[-1]
            values, vectors = np.linalg.eigh(rows @ rows.T)
            order = np.argsort(-values)[: int(0.95 * len(images))]
            self.axes.append((vectors[:, order] / np.sqrt(values[order])).T @ rows)

    def forward(self, plane, channel=0):
        return self.axes[channel] @ (plane.ravel() - self.means[channel])

    def inverse(self, coefficients, shape, channel=0):
        return (self.means[channel] + coefficients @ self.axes[channel]).reshape(shape)


def perturb_image(transform, perturbation, image, references, rng):
    """Apply App4, App5, App10 or App11, for timing only: no coefficient is skipped."""
    planes = []
    for channel in range(image.shape[2]):
        coefficients = transform.forward(image[..., channel], channel)
        # The sub-bands of a wavelet transform share the draws of noise and swap.
        shape = coefficients.shape[1:] if isinstance(transform, Dwt) and perturbation != "drop" else coefficients.shape
        if perturbation == "drop":
            coefficients *= rng.random(shape) >= 0.5
        elif perturbation == "noise":
            std = coefficients.std(ddof=1) if isinstance(transform, Dct | Pca) else image[..., channel].std(ddof=1)
            coefficients += std / 2 * (rng.random(shape) - 0.5)
        else:
            for index in rng.choice(len(references), 5, replace=False):
                reference_coefficients = transform.forward(references[index, ..., channel], channel)
                coefficients = np.where(rng.random(shape) < 0.05, reference_coefficients, coefficients)
        planes.append(transform.inverse(coefficients, image.shape[:2], channel))
    return round_to_uint8(np.dstack(planes))


@cache
def make_elastic_kernels():
    """Return the kernel, alpha and number of noise planes per axis of each App9 operation."""

    def make_gaussian(size, sigma):
        y, x = np.mgrid[:size, :size] - (size - 1) / 2
        weights = np.exp(-(x**2 + y**2) / (2 * sigma**2))
        return weights / weights.sum(), x**2 + y**2

    y, x = (np.mgrid[: 161 * 8, : 161 * 8] + 0.5) / 8 - 80.5
    disk = (x**2 + y**2 <= 80**2).reshape(161, 8, 161, 8).mean(axis=(1, 3))
    gaussian, squares = make_gaussian(150, 3)
    log = gaussian * (squares - 2 * 3**2) / 3**4
    fine = [(make_gaussian(7, 4)[0], alpha, 1) for alpha in (7000, 10000, 13000)]
    return fine + [(kernel, 3000, 3) for kernel in (make_gaussian(150, 900)[0], disk / disk.sum(), log - log.mean())]


def compute_elastic_fields(noise, kernel, alpha):
    """Return the x and y displacement fields for planes of U(−1, 1) noise at 224 px."""
    start = len(kernel) // 2  # MATLAB's imfilter centres an even kernel on the earlier pixel.
    fields = np.array([signal.fftconvolve(plane, kernel)[start : start + 224, start : start + 224] for plane in noise])
    return alpha * fields[:2] / (fields**2).sum()


def displace_pixels(image, fields):
    height, width, channels = image.shape
    x_field, y_field = fields
    if x_field.shape != (height, width):
        x_field, y_field = (
            ndimage.zoom(plane, (height / 224, width / 224), order=1, grid_mode=True, mode="nearest")
            for plane in fields
        )
    y, x = np.mgrid[:height, :width]
    coordinates = [y + y_field * height / 224, x + x_field * width / 224]
    planes = [image[..., channel].astype(float) for channel in range(channels)]
    return round_to_uint8(
        np.dstack([ndimage.map_coordinates(plane, coordinates, order=1, mode="grid-constant") for plane in planes])
    )


def apply_elastic(image, operation_index, rng):
    kernel, alpha, plane_count = make_elastic_kernels()[operation_index]
    return displace_pixels(
        image, compute_elastic_fields(rng.uniform(-1, 1, (2 * plane_count, 224, 224)), kernel, alpha)
    )
