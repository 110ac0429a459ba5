"""Per-image random generators, and bulk 16-bit sampling."""

import hashlib
import math

import numpy as np
from numpy.random import SFC64, Generator
from numpy.random.bit_generator import ISeedSequence
from numpy.typing import DTypeLike, NDArray

UINT16_LEVELS = 2**16


class _HashSeedSequence(ISeedSequence):
    """Replaces NumPy's SeedSequence, whose initialization takes longer than warping a small image."""

    def __init__(self, seed: str) -> None:
        self._seed = seed

    def generate_state(self, n_words: int, dtype: DTypeLike = np.uint32) -> np.ndarray:
        return np.frombuffer(hashlib.sha512(self._seed.encode()).digest(), dtype, n_words)


def make_rng(seed: str) -> Generator:
    return Generator(SFC64(_HashSeedSequence(seed)))  # type: ignore[arg-type]


def sample_uint16(rng: Generator, shape: tuple[int, ...]) -> NDArray[np.uint16]:
    """Sample uniform integers, four per generator step, as `rng.random` would cost more than the transforms."""
    count = math.prod(shape)
    return rng.bit_generator.random_raw(math.ceil(count / 4)).view(np.uint16)[:count].reshape(shape)
