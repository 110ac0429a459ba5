"""Methods, their operations, and the function that applies an operation to a batch of images."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator

from augray.common.arrays import Floats, Image, ImageBatch, Indices, ShardedArray
from augray.common.hashing import compute_digest
from augray.methods.randomness import make_rng


@dataclass(frozen=True)
class ReferenceSet:
    """The images that an operation may sample: one fold's training images, so that no held-out image leaks.

    Attributes:
        images: (images, height, width, channels) uint8.
        labels: (images,) class indices.
        class_count: The number of classes in the dataset, some of which may be absent from `labels`.
    """

    images: ShardedArray | ImageBatch
    labels: Indices
    class_count: int

    def get_image(self, index: int) -> Image:
        return self.images[index : index + 1][0]

    def encode_one_hot(self, indices: Indices) -> Floats:
        return (self.labels[indices, None] == np.arange(self.class_count)).astype(np.float32)

    def sample_same_class(self, index: int, rng: Generator, count: int, *, distinct: bool = False) -> list[int]:
        """Sample `count` indices of image `index`'s class, excluding `index` unless the class has no other image.

        With `distinct`, sample without replacement if the class is large enough.
        """
        class_indices = self._indices_by_class[self.labels[index]]
        candidate_count = len(class_indices) - 1
        if not candidate_count:
            return [index] * count
        samples: list[int] = []
        while len(samples) < count:
            offsets = (int(draw * candidate_count) for draw in rng.random(count - len(samples)).tolist())
            samples += [class_indices[offset + 1 if class_indices[offset] >= index else offset] for offset in offsets]
            if distinct and candidate_count >= count:
                samples = list(dict.fromkeys(samples))
        return samples

    def sample_other_class(self, index: int, rng: Generator) -> int:
        """Sample an index whose label differs from image `index`'s, or any index if all labels are equal."""
        candidates = np.flatnonzero(self.labels != self.labels[index])
        return int(rng.choice(candidates if len(candidates) else len(self.labels)))

    def sample_any_class(self, index: int, rng: Generator) -> int:
        return int(rng.integers(len(self.labels)))

    @cached_property
    def _indices_by_class(self) -> list[list[int]]:
        return [np.flatnonzero(self.labels == label).tolist() for label in range(self.class_count)]


@dataclass(frozen=True)
class Fit:
    """A computation over a whole reference set, such as PCA, that runs once per fold.

    Attributes:
        identity: A JSON value that is hashed into the store key of the result.
        run: Computes the named arrays that `apply_operation` takes as `fitted`.
    """

    identity: Any
    run: Callable[[ReferenceSet], dict[str, np.ndarray]]


@dataclass(frozen=True)
class OperationOutput:
    images: ImageBatch
    targets: Floats | None = None  # (images, classes) soft labels, or None if the labels are unchanged.


_EMPTY_REFERENCES = ReferenceSet(np.empty((0, 0, 0, 0), np.uint8), np.empty(0, np.int64), class_count=0)


@dataclass(frozen=True)
class OperationInput:
    """An operation's arguments. An output image must not depend on which other images are in the batch."""

    images: ImageBatch
    rngs: Sequence[Generator]
    shared_seeds: Sequence[str]  # Per image, and equal for all operations of a method, unlike `rngs`.
    paths: Sequence[str]
    reference_indices: Indices  # Each image's index in `references`.
    references: ReferenceSet = _EMPTY_REFERENCES
    fitted: Mapping[str, np.ndarray] = field(default_factory=dict)
    targets: Floats | None = None  # Soft labels from an earlier method of a composition.

    def copy_soft_labels(self) -> Floats:
        return self.references.encode_one_hot(self.reference_indices) if self.targets is None else self.targets.copy()

    def select_rows(self, rows: Indices) -> OperationInput:
        return replace(
            self,
            images=self.images[rows],
            rngs=[self.rngs[row] for row in rows],
            shared_seeds=[self.shared_seeds[row] for row in rows],
            paths=[self.paths[row] for row in rows],
            reference_indices=self.reference_indices[rows],
            targets=None if self.targets is None else self.targets[rows],
        )

    def map_images(self, transform: Callable[..., np.ndarray], *columns: Any) -> OperationOutput:
        """Call `transform(image, rng, *values)` for each image, with one value from each of `columns`."""
        images = np.empty(self.images.shape, np.uint8)
        for row, arguments in enumerate(zip(self.images, self.rngs, *columns, strict=True)):
            images[row] = transform(*arguments).reshape(images.shape[1:])  # OpenCV drops a channel axis of length 1.
        return OperationOutput(images, self.targets)


@dataclass(frozen=True)
class Operation:
    """A function that produces one output image per input image."""

    name: str
    apply: Callable[[OperationInput], OperationOutput]
    needs_references: bool = False  # If False, it receives no labels, and all folds share its output.
    fit: Fit | None = None
    is_random: bool = True  # If False, all seeds and replicates share its output.
    view: int | None = None  # The view of `augray.common.views` that it equals, whose features a probe can reuse.


def make_random_operation(name: str, transform: Callable[[Image, Generator], np.ndarray]) -> Operation:
    return Operation(name, lambda inputs: inputs.map_images(transform))


def make_deterministic_operation(name: str, transform: Callable[..., np.ndarray]) -> Operation:
    """Wrap `transform(image, dst=...)`, which may fill and return `dst`, as OpenCV does, to avoid a copy."""

    def apply(inputs: OperationInput) -> OperationOutput:
        images = np.empty(inputs.images.shape, np.uint8)
        for source, destination in zip(inputs.images, images, strict=True):
            if (result := transform(source, dst=destination)) is not destination:
                destination[:] = result.reshape(destination.shape)
        return OperationOutput(images, inputs.targets)

    return Operation(name, apply, is_random=False)


@dataclass(frozen=True)
class Method:
    """An augmentation method with its parameters bound.

    Attributes:
        name: The canonical name, such as "dwt" or "dihedral+dwt".
        identity: A JSON value that is hashed into store keys and seeds. It changes whenever the output would, and is
            independent of a user-chosen name.
        operations: One per output image. The baseline has none.
        parameters: The values for which `resolve_method` returns this method.
        needs_colour: Whether the operations accept only 3-channel images.
    """

    name: str
    identity: Any
    operations: tuple[Operation, ...]
    parameters: dict[str, Any] = field(default_factory=dict)
    needs_colour: bool = False


def run_fit(method: Method, references: ReferenceSet) -> dict[str, np.ndarray] | None:
    """Compute `fitted` for `apply_operation` without an artifact store. A method's operations share at most one fit."""
    return next((operation.fit.run(references) for operation in method.operations if operation.fit), None)


def apply_operation(
    method: Method,
    operation_index: int,
    images: ImageBatch,
    *,
    seed: int,
    replicate: int,
    digests: Sequence[str],
    paths: Sequence[str],
    references: ReferenceSet | None = None,
    reference_indices: Indices | None = None,
    fitted: Mapping[str, np.ndarray] | None = None,
) -> OperationOutput:
    """Apply one of a method's operations to a batch of images.

    Args:
        method: The result of `resolve_method`.
        operation_index: An index into `method.operations`.
        images: (images, height, width, channels) uint8, which is not modified.
        seed: The sweep's seed.
        replicate: The replicate's index.
        digests: Each image's content hash, which seeds its generator together with the arguments above.
        paths: Each image's path, for error messages only.
        references: The fold's training images. Required if the operation `needs_references`.
        reference_indices: (images,) each image's index in `references`. Required with `references`.
        fitted: The result of the operation's `fit`. Required if it has one.

    Returns:
        `images` of the input's shape, and `targets`: (images, classes) soft labels, or None if labels are unchanged.
    """
    operation = method.operations[operation_index]
    seed_prefix = compute_digest(seed, method.identity, replicate)
    seeds = [seed_prefix + digest for digest in digests]
    rngs = (
        [make_rng(f"{image_seed}/{operation_index}") for image_seed in seeds]
        if operation.is_random
        else [make_rng("")] * len(seeds)
    )
    images = np.ascontiguousarray(images)
    if not operation.needs_references:
        return operation.apply(OperationInput(images, rngs, seeds, paths, np.arange(len(images))))
    if references is None or reference_indices is None or (operation.fit and not fitted):
        raise TypeError(
            f'operation "{operation.name}" of method "{method.name}" requires references, reference_indices and, '
            "if it has a fit, fitted"
        )
    return operation.apply(
        OperationInput(images, rngs, seeds, paths, np.asarray(reference_indices), references, fitted or {})
    )


def select_stratified_indices(labels: Indices, max_count: int) -> Indices:
    """Return up to `max_count` evenly spaced indices from the images sorted by label."""
    count = min(len(labels), max_count)
    return np.argsort(labels, kind="stable")[np.arange(count) * len(labels) // count]
