"""Escape CSV cells that a spreadsheet would evaluate as formulas."""

import re

# Leading apostrophes also match, so that text that resembles an escaped cell survives the round trip.
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")
_NUMBER_OR_SIGN = re.compile(r"'*[+-]((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?)?")


def guard_cell(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet would evaluate it, as `=1+1` but not `007` or `-1`."""
    return f"'{text}" if _is_formula(text) else text


def unguard_cell(cell: str) -> str:
    """Return the original text of `cell`, a value in a CSV file that augray wrote. The inverse of `guard_cell`.

    Example:
        >>> unguard_cell("'=1+1")
        '=1+1'
    """
    return cell.removeprefix("'") if _is_formula(cell) else cell


def _is_formula(text: str) -> bool:
    return bool(_FORMULA.match(text)) and not _NUMBER_OR_SIGN.fullmatch(text)
