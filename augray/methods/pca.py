"""App4: principal component analysis of whole training images, per channel.

Principal axes of 50,176 float32 pixels each would take four times the memory of the training images. They are never
materialized: each axis is stored as weights on the basis images, the subset of the reference set that was fitted.

Both operands of the large matrix products are integers, small enough for every sum to be exact. The results are
therefore independent of BLAS's summation order, which varies with the batch size.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated

import numpy as np
from numpy.random import Generator
from pydantic import Field

from augray.common.arrays import Floats, ImageBatch, Indices
from augray.methods.frequency_domain import (
    add_noise,
    compute_channel_stds,
    drop_coefficients,
    sample_references_per_channel,
    swap_coefficients,
)
from augray.methods.linear_algebra import limit_blas_threads
from augray.methods.operation import (
    Fit,
    Operation,
    OperationInput,
    OperationOutput,
    ReferenceSet,
    select_stratified_indices,
)
from augray.methods.pixels import make_chunks, to_uint8
from augray.methods.registry import Fraction, Positive, PositiveFraction, register_method

_VERSION = 1
_PIXEL_OFFSET = 128  # Subtracted from the pixels, so it is also their maximum magnitude.
_PIXELS_PER_CHUNK = 1024  # This many products of two signed pixels sum exactly in float32.
_IMAGES_PER_CHUNK = 256
_VECTOR_SCALE = 2**24  # Eigenvectors are stored in fixed point, multiplied by this.


@register_method(version=_VERSION, alias="app4")
def pca(
    components: PositiveFraction = 0.95,
    fit_images: Annotated[int, Field(ge=2, le=2000)] = 1500,
    drop: Fraction = 0.5,
    noise: Positive = 1,
    swap: Fraction = 0.05,
) -> list[Operation]:
    """Principal components dropped, made noisy, or swapped with same-class images'."""

    def apply_drop(coefficients: Floats, rng: Generator, inputs: OperationInput, index: int) -> None:
        drop_coefficients(coefficients, rng, drop)

    def apply_noise(coefficients: Floats, rng: Generator, inputs: OperationInput, index: int) -> None:
        ranks = inputs.fitted["ranks"]
        stds = [compute_channel_stds(coefficients[channel, None, :, :rank]) for channel, rank in enumerate(ranks)]
        add_noise(coefficients, rng, noise * np.array(stds) / 2)

    def apply_swap(coefficients: Floats, rng: Generator, inputs: OperationInput, index: int) -> None:
        indices = sample_references_per_channel(inputs.references, index, rng)
        references = [list(inputs.fitted["coefficients"][rows, channel, None]) for channel, rows in enumerate(indices)]
        swap_coefficients(coefficients, rng, references, swap)

    identity = {"fit": "pca", "version": _VERSION, "components": components, "fit_images": fit_images}
    fit = Fit(identity, partial(_fit_components, component_fraction=components, max_image_count=fit_images))
    return [
        Operation(name, partial(_perturb_images, perturb), needs_references=True, fit=fit)
        for name, perturb in {"drop": apply_drop, "noise": apply_noise, "swap": apply_swap}.items()
    ]


def _fit_components(references: ReferenceSet, component_fraction: float, max_image_count: int) -> dict[str, np.ndarray]:
    """Fit PCA to a stratified subset of at most `max_image_count` images, and project all of `references`."""
    basis_indices = np.sort(select_stratified_indices(references.labels, max_image_count))
    basis = _load_basis(references, basis_indices)
    channel_count, basis_count, pixel_count = basis.shape
    component_count = max(1, min(math.floor(component_fraction * basis_count + 1e-9), pixel_count))
    fitted: dict[str, np.ndarray] = {  # These names are stored in artifacts.
        "chosen": basis_indices,
        "ranks": np.zeros(channel_count, np.int64),
        "vectors": np.zeros((channel_count, basis_count, component_count), np.int32),
        "gains": np.zeros((channel_count, component_count)),
        "mean_products": np.zeros((channel_count, basis_count)),
        "coefficients": np.zeros((len(references.labels), channel_count, component_count), np.float32),
    }
    for channel in range(channel_count):
        _fit_channel(basis[channel], channel, fitted)
    remaining_indices = np.setdiff1d(np.arange(len(references.labels)), basis_indices)
    for chunk in make_chunks(len(remaining_indices), _IMAGES_PER_CHUNK):
        indices = remaining_indices[chunk]
        fitted["coefficients"][indices] = _project_images(references.images[indices], basis, fitted)
    return fitted


def _fit_channel(basis: np.ndarray, channel: int, fitted: Mapping[str, np.ndarray]) -> None:
    """With the centred Gram matrix as U·S²·Uᵀ, the axes are the columns of U/S as weights on the centred images."""
    gram = _compute_inner_products(basis, basis)
    means = fitted["mean_products"][channel] = gram.mean(axis=1)
    with limit_blas_threads():
        eigenvalues, vectors = np.linalg.eigh(gram - means - means[:, None] + means.mean())
    tolerance = len(gram) * np.finfo(np.float64).eps * max(gram.trace(), 1)
    rank = fitted["ranks"][channel] = min((eigenvalues > tolerance).sum(), fitted["gains"].shape[1])
    singular_values, vectors = np.sqrt(eigenvalues[::-1][:rank]), vectors[:, ::-1][:, :rank]
    vectors = vectors * np.where((vectors**3).sum(axis=0) < 0, -1, 1)  # LAPACK's signs differ between builds.
    fitted["vectors"][channel, :, :rank] = np.rint(vectors * _VECTOR_SCALE)
    fitted["gains"][channel, :rank] = 1 / (singular_values * _VECTOR_SCALE)
    fitted["coefficients"][fitted["chosen"], channel, :rank] = vectors * singular_values


def _perturb_images(
    perturb: Callable[[Floats, Generator, OperationInput, int], None], inputs: OperationInput
) -> OperationOutput:
    basis = _load_basis(inputs.references, inputs.fitted["chosen"])
    coefficients = inputs.fitted["coefficients"][inputs.reference_indices]
    # The stored coefficients are stale for an image that an earlier method of a composition has modified.
    modified_rows = [
        row
        for row, index in enumerate(inputs.reference_indices)
        if (inputs.images[row] != inputs.references.get_image(index)).any()
    ]
    if modified_rows:
        coefficients[modified_rows] = _project_images(inputs.images[modified_rows], basis, inputs.fitted)
    for image_coefficients, rng, index in zip(coefficients, inputs.rngs, inputs.reference_indices, strict=True):
        perturb(image_coefficients[:, None], rng, inputs, index)
    images = _reconstruct_images(coefficients, basis, inputs.fitted)
    return OperationOutput(images.reshape(inputs.images.shape), inputs.targets)


def _project_images(images: ImageBatch, basis: np.ndarray, fitted: Mapping[str, np.ndarray]) -> Floats:
    """Return the (images, channels, components) coefficients."""
    coefficients = np.empty((len(images), *fitted["gains"].shape), np.float32)
    for channel, pixels in enumerate(_to_signed_planes(images)):
        centred = _compute_inner_products(pixels, basis[channel]) - fitted["mean_products"][channel]
        centred -= centred.mean(axis=1, keepdims=True)
        projections = _round_for_exact_product(centred, _VECTOR_SCALE) @ fitted["vectors"][channel].astype(np.float64)
        coefficients[:, channel] = projections * fitted["gains"][channel]
    return coefficients


def _reconstruct_images(coefficients: Floats, basis: np.ndarray, fitted: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return mean + axes · coefficients as (images, pixels, channels) uint8, by weighted sums of the basis images."""
    channel_count, basis_count, pixel_count = basis.shape
    images = np.empty((len(coefficients), pixel_count, channel_count), np.uint8)
    for channel in range(channel_count):
        scaled = _round_for_exact_product(coefficients[:, channel] * fitted["gains"][channel], _VECTOR_SCALE)
        weights = scaled @ fitted["vectors"][channel].astype(np.float64).T
        weights += (1 - weights.sum(axis=1, keepdims=True)) / basis_count  # Centres the basis and adds the mean.
        weights = _round_for_exact_product(weights, _PIXEL_OFFSET)
        for chunk in make_chunks(pixel_count, _PIXELS_PER_CHUNK):
            images[:, chunk, channel] = to_uint8(weights @ basis[channel, :, chunk].astype(np.float64) + _PIXEL_OFFSET)
    return images


def _load_basis(references: ReferenceSet, indices: Indices) -> np.ndarray:
    _, height, width, channel_count = references.images.shape
    basis = np.empty((channel_count, len(indices), height * width), np.int8)
    for chunk in make_chunks(len(indices), _IMAGES_PER_CHUNK):
        basis[:, chunk] = _to_signed_planes(references.images[indices[chunk]])
    return basis


def _to_signed_planes(images: ImageBatch) -> np.ndarray:
    """Return `images - _PIXEL_OFFSET` as (channels, images, pixels) int8."""
    return (images ^ _PIXEL_OFFSET).view(np.int8).reshape(len(images), -1, images.shape[3]).transpose(2, 0, 1)


def _compute_inner_products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    products = np.zeros((len(left), len(right)))
    for chunk in make_chunks(left.shape[1], _PIXELS_PER_CHUNK):
        left_chunk = left[:, chunk].astype(np.float32)
        # If both operands are the same array, BLAS computes only half of the symmetric result.
        products += left_chunk @ (left_chunk if right is left else right[:, chunk].astype(np.float32)).T
    return products


def _round_for_exact_product(rows: np.ndarray, max_integer: int) -> np.ndarray:
    """Round each row to the smallest power of two at which its product with integers up to `max_integer` is exact."""
    _, exponents = np.frexp(np.abs(rows).sum(axis=1, keepdims=True) * max_integer)
    return np.ldexp(np.rint(np.ldexp(rows, 52 - exponents)), exponents - 52)
