"""Format counts and lists for messages."""

import re
from collections.abc import Iterable


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by the singular `noun` or its plural, such as "1 class" or "1,200 images"."""
    plural = f"{noun}es" if noun.endswith("s") else f"{noun}s"
    return f"{count:,} {noun if count == 1 else plural}"


def format_list(items: Iterable[str], limit: int = 5) -> str:
    texts = list(items)
    return ", ".join(texts[:limit]) + (f" and {len(texts) - limit:,} more" if len(texts) > limit else "")


def format_quoted_list(items: Iterable[str], limit: int = 12) -> str:
    return format_list((f'"{item}"' for item in items), limit)


def sort_unique_names(names: Iterable[str]) -> list[str]:
    """Deduplicate `names` and sort them in natural order: "2" precedes "10"."""
    return sorted(set(names), key=lambda name: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name))
