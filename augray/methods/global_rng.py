"""Per-image seeding of the global generators of Python, NumPy and torch."""

import random
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
from numpy.random import Generator

from augray.methods.randomness import make_rng

_global_generator = make_rng("")
_lock = threading.RLock()

# A generator that a user's function references (`rng = default_rng()`, `from random import uniform`) is replaced, on
# unpickling, by the global generator of the same type.
RNG_TYPES = (random.Random, np.random.RandomState, Generator)
GLOBAL_RNGS = (random.random.__self__, np.random.rand.__self__, _global_generator)  # type: ignore[attr-defined]


@contextmanager
def lock_global_rngs() -> Iterator[None]:
    """Hold exclusive access to the global generators, and restore their states on exit."""
    with _lock, ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_rng_state, torch.get_rng_state())
        yield


def seed_global_rngs(rng: Generator) -> None:
    """Seed every global generator from `rng`. The caller must hold `lock_global_rngs`."""
    # Three of them are Mersenne Twisters, so equal seeds could give correlated streams.
    python_seed, numpy_seed, generator_seed, torch_seed = rng.integers(2**32, size=4).tolist()
    random.seed(python_seed)
    np.random.seed(numpy_seed)
    _global_generator.bit_generator.state = make_rng(str(generator_seed)).bit_generator.state
    if "torch" in sys.modules:
        sys.modules["torch"].default_generator.manual_seed(torch_seed)
