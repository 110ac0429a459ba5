"""A table of text cells, whatever file it came from."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from augray.data.sources.text_files import SURROGATE, make_encoding_error
from augray.errors import InputError
from augray.spreadsheet import unguard_cell

LABEL_SEPARATOR = "|"  # Joins the items of a list, and the classes of a one-hot row.
_MAX_BINARY_CELL_BYTES = 1024

Row = tuple[int, list[str]]  # Line number and cells.


@dataclass(frozen=True)
class Table:
    location: str
    header: list[str]
    rows: list[Row]
    is_configurable: bool = True  # Whether keys such as `path_column` apply to it, so that a message may name them.

    def __post_init__(self) -> None:
        if not self.rows:
            raise InputError(f"{self.location} has no rows below its header. It needs one row per image.")

    def get_column(self, name: str) -> list[str]:
        if self.header.count(name) > 1:
            raise InputError(f'{self.location} has two columns named "{name}". Rename or remove one.')
        column_index = self.header.index(name)
        return [cells[column_index] if column_index < len(cells) else "" for _, cells in self.rows]

    def list_unique_names(self) -> list[str]:
        return [name for name in self.header if self.header.count(name) == 1]

    def is_nested(self, inner_column: str, outer_column: str) -> bool:
        """Return whether each value of `inner_column` occurs with a single value of `outer_column`."""
        pairs = set(filter(all, zip(self.get_column(inner_column), self.get_column(outer_column), strict=True)))
        return len(pairs) == len(dict(pairs))

    def check_encoding(self, names: Iterable[str], encoding: str | None) -> None:
        """Raise if a cell of the columns `names` has undecodable bytes."""
        for cells in map(self.get_column, names):
            if SURROGATE.search("".join(cells)):
                line_number = next(row[0] for row, cell in zip(self.rows, cells, strict=True) if SURROGATE.search(cell))
                raise make_encoding_error(self.location, line_number, encoding, is_configurable=self.is_configurable)


def build_table(location: str, records: Iterable[tuple[int, Mapping[str, Any]]]) -> Table:
    """Return a table of numbered `records`, with a column for each of their keys."""
    records = list(records)
    header = list(dict.fromkeys(name for _, record in records for name in record))
    rows = ((number, format_row([record.get(name) for name in header])) for number, record in records)
    return Table(location, [name.strip() for name in header], [row for row in rows if any(row[1])])


def format_row(values: Sequence[object]) -> list[str]:
    return [unguard_cell(format_cell(value)) for value in values]


def format_cell(value: object) -> str:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, bytes):  # Some writers store text as bytes. A long value is a file, and no text.
        return value.decode(errors="replace").strip() if len(value) <= _MAX_BINARY_CELL_BYTES else ""
    if isinstance(value, list):
        return LABEL_SEPARATOR.join(map(format_cell, value))
    if isinstance(value, dict) and "path" in value:  # Hugging Face's reference to an image.
        return format_cell(value["path"])
    return "" if value is None or value != value else str(value).strip()  # Only NaN is not equal to itself.
