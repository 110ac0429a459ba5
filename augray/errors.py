"""The two exceptions of the public API, and the bounds on every message."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

# With the prefix "error: ", a message is within 30 lines and 2,000 characters.
MAX_LINES, MAX_CHARACTERS = 28, 1900
MAX_WORD_LENGTH = 300
MAX_CHOICES_SHOWN = 40
# Control codes but the line feed, the controls of text direction, and surrogates from undecodable file names.
_UNSAFE_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class _BoundedError(Exception):
    def __init__(self, message: str) -> None:
        super().__init__(sanitize_message(message))


class InputError(_BoundedError, ValueError):
    """Invalid data or settings. The message names the file or key, the cause and the fix."""


class IncompleteError(_BoundedError, RuntimeError):
    """Some tasks failed. The finished ones are stored, and the same command resumes from them."""


def escape_control_codes(text: str) -> str:
    return _UNSAFE_CHARACTERS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def sanitize_message(message: str) -> str:
    """Make `message` safe for a terminal. A long one keeps its start and its end: the cause and the fix."""
    message = re.sub(rf"\S{{{MAX_WORD_LENGTH},}}", lambda match: _shorten_text(match[0], MAX_WORD_LENGTH), message)
    lines = escape_control_codes(message).split("\n")
    if len(lines) > MAX_LINES:
        lines[MAX_LINES - 2 : -1] = [f"  ... and {len(lines) - MAX_LINES + 1:,} more lines"]
    return _shorten_text("\n".join(lines), MAX_CHARACTERS)


def suggest_choice(value: str, choices: Iterable[str]) -> str:
    """Return a sentence that names the choice closest to `value`, or lists `choices` if none is close."""
    choices_by_lowercase = {choice.lower(): choice for choice in choices}
    if matches := get_close_matches(value.lower()[:MAX_WORD_LENGTH], choices_by_lowercase, n=1):
        return f'Did you mean "{choices_by_lowercase[matches[0]]}"?'
    names = list(choices_by_lowercase.values())
    return f"Choose from: {', '.join(names[:MAX_CHOICES_SHOWN])}{'...' if len(names) > MAX_CHOICES_SHOWN else '.'}"


def _shorten_text(text: str, max_length: int) -> str:
    tail_length = max_length // 4
    return text if len(text) <= max_length else f"{text[: max_length - tail_length - 3]}...{text[-tail_length:]}"
