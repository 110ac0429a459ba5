"""Decode tables and list files. The encoding is declared by a byte order mark or by `encoding`, and never guessed."""

import codecs
import re
from contextlib import suppress

from augray.data import files
from augray.errors import InputError

SURROGATE = re.compile("[\ud800-\udfff]")  # What Python makes of a byte that is invalid in its encoding.
# The mark of UTF-32-LE starts with that of UTF-16-LE, so the order matters.
_ENCODINGS_BY_MARK = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_COMMON_ENCODINGS = ("windows-1252", "windows-1250", "windows-1251", "gbk", "big5", "cp932", "cp949", "macroman")
_SAMPLE_LENGTH = 50
_SIGNATURE_LENGTH = 16  # Binary formats, and UTF-16 without a mark, have a NUL among their first bytes.


def read_content(location: str) -> bytes:
    try:
        return files.read_bytes(location)
    except InputError as error:
        raise InputError(f"{location}: {error}.") from None


def read_text(location: str, encoding: str | None = None, *, is_configurable: bool = True) -> str:
    """Decode a file. Invalid bytes become surrogates, so that they are an obstacle only in the cells that are used.

    Args:
        location: The absolute path or URI of the file.
        encoding: Applies unless the file has a byte order mark. UTF-8 by default.
        is_configurable: Whether a message may name the key `encoding`.
    """
    content = read_content(location)
    encoding = next((name for mark, name in _ENCODINGS_BY_MARK.items() if content.startswith(mark)), encoding)
    with suppress(UnicodeError):
        if "\0" not in (text := content.decode(encoding or "utf-8", "surrogateescape"))[:_SIGNATURE_LENGTH]:
            return text
    advice = ", or set encoding, for example to utf-16-le" if is_configurable else ""
    raise InputError(f"{location} is not text in {encoding or 'UTF-8'}. Save it as CSV in UTF-8 or as .xlsx{advice}.")


def make_encoding_error(
    location: str, line_number: int, encoding: str | None, *, is_configurable: bool = True
) -> InputError:
    """Return an error that shows the line with undecodable bytes in each common encoding that fits the file."""
    content, samples = read_content(location), []
    cause = f"{location}, line {line_number}: the text is not {encoding or 'UTF-8'}."
    if not is_configurable:
        return InputError(f"{cause} Save it as CSV in UTF-8, or as .xlsx.")
    for candidate in ("utf-8", *_COMMON_ENCODINGS):
        with suppress(UnicodeError, IndexError):
            line = re.split(r"\r\n|\r|\n", content.decode(candidate))[line_number - 1]
            offset = next((offset for offset, character in enumerate(line) if not character.isascii()), 0)
            samples.append(f"  {candidate}: {line[max(0, offset - _SAMPLE_LENGTH // 2) :][:_SAMPLE_LENGTH]}")
    advice = "Set encoding to the one that reads correctly, or save the file as UTF-8."
    return InputError("\n".join([f"{cause} In other encodings the line reads:", *samples, advice]))
