"""Load a shipped model, and predict with it."""

import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from augray.common.arrays import Floats
from augray.common.environment import raise_gc_threshold
from augray.model.inputs import DecodedImage, Inputs, Unreadable, decode_inputs, require_readable
from augray.model.members import EnsembleMember
from augray.model.serialization import MANIFEST_FILE, TRAINING_DIGESTS_FILE, read_manifest, verify_files

if TYPE_CHECKING:
    from augray.model.network import EnsembleNetwork


@dataclass(frozen=True)
class Prediction:
    path: str
    label: str
    confidence: float
    probabilities: dict[str, float]  # In the order of the model's classes.
    was_trained_on: bool  # Whether a training file had exactly the same bytes.


@dataclass(frozen=True)
class Ensemble:
    """A classifier. The members' shares need not sum to 1, as calibration normalizes them.

    The `inputs` of each method are a path, a directory, a file's bytes, a PIL image or an array shaped
    (height, width[, channels]), or any iterable of these.
    """

    classes: Sequence[str]
    members: Sequence[EnsembleMember] = field(repr=False)
    temperature: float = 1.0
    card: Mapping[str, Any] = field(default_factory=dict, repr=False)
    training_digests: frozenset[str] = field(default=frozenset(), repr=False)
    low_precision: bool = False

    def predict(self, inputs: Inputs) -> list[Prediction]:
        """Return a prediction for each image, in order. An unreadable image raises `InputError`."""
        return [require_readable(result) for result in self.stream(inputs)]

    def predict_proba(self, inputs: Inputs) -> Floats:
        """Return probabilities shaped (images, classes). An unreadable image raises `InputError`."""
        rows = (list(require_readable(result).probabilities.values()) for result in self.stream(inputs))
        return np.fromiter(rows, np.dtype((np.float32, (len(self.classes),))))

    def stream(self, inputs: Inputs) -> Iterator[Prediction | Unreadable]:
        """Yield a result for each image, in order and in constant memory."""
        network = self._network
        decoded = decode_inputs(inputs, network.preprocessings, prefetch_count=network.batch_size)
        for batch in batched(decoded, network.batch_size):
            pixels = [item.images for item in batch if isinstance(item, DecodedImage)]
            stacks = [np.stack(images) for images in zip(*pixels, strict=True)]
            rows = iter(network.predict_probabilities(stacks) if pixels else ())
            for item in batch:
                yield self._build_prediction(item, next(rows)) if isinstance(item, DecodedImage) else item

    @cached_property
    @raise_gc_threshold()
    def _network(self) -> EnsembleNetwork:
        from augray.model.network import EnsembleNetwork, Runtime  # It imports PyTorch.

        return EnsembleNetwork(self.members, self.temperature, Runtime.detect(exact=not self.low_precision))

    def __getstate__(self) -> dict[str, Any]:
        """Omit the network, which another process builds for its own hardware."""
        return {name: value for name, value in vars(self).items() if name != "_network"}

    def _build_prediction(self, image: DecodedImage, row: Floats) -> Prediction:
        label, probabilities = self.classes[int(row.argmax())], dict(zip(self.classes, row.tolist(), strict=True))
        return Prediction(image.path, label, probabilities[label], probabilities, image.digest in self.training_digests)


@raise_gc_threshold()
def load(directory: str | os.PathLike[str], *, low_precision: bool = False) -> Ensemble:
    """Load a shipped model and verify its files.

    Args:
        directory: A model directory, or the sweep directory that contains it.
        low_precision: Whether to compute in bfloat16 if the hardware has it.

    Example:
        >>> augray.load("runs/leaves/model").predict("leaf.jpg")[0].label
        'rust'
    """
    directory = Path(directory).expanduser().absolute()
    if (directory / "model" / MANIFEST_FILE).is_file():
        directory /= "model"
    manifest = read_manifest(directory)
    with ThreadPoolExecutor(1) as thread:  # Importing PyTorch takes longer than hashing a gigabyte, so they overlap.
        verification = thread.submit(verify_files, directory, manifest)
        import_module("augray.model.network")
        verification.result()
    members = tuple(member.relocate_files(directory.joinpath) for member in manifest.members)
    training_digests = frozenset((directory / TRAINING_DIGESTS_FILE).read_text().split())
    return Ensemble(manifest.classes, members, manifest.temperature, manifest.card, training_digests, low_precision)
