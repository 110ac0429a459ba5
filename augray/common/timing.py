"""Wall-clock measurements for cost estimates."""

from collections.abc import Callable
from timeit import repeat


def measure_seconds(function: Callable[[], object], call_count: int = 2) -> float:
    """Return the time of the fastest call. The first call also pays for imports and kernel selection."""
    return min(repeat(function, number=1, repeat=call_count))


def count_timed_images(size: int) -> int:
    """Return a power of two, such as 64 at 64 px, 32 at 112 px and 2 at 512 px, so that a timing takes seconds."""
    return min(64, 2 ** max(1, (32 * 112**2 // size**2).bit_length() - 1))
