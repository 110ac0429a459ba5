"""Read CSV, TSV, Excel, Parquet and JSON Lines files as text cells, and locate their header row."""

import csv
import io
import json
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from augray.data import files
from augray.data.formatting import format_quoted_list
from augray.data.sources.parquet_files import open_parquet, read_records
from augray.data.sources.text_files import SURROGATE, make_encoding_error, read_content, read_text
from augray.data.sources.text_table import Row, Table, build_table, format_row
from augray.errors import InputError

_WORKBOOK_SUFFIXES = {".xlsx", ".xlsm"}
TABLE_SUFFIXES = {".csv", ".tsv", ".jsonl", ".parquet", *_WORKBOOK_SUFFIXES}
_HEADER_SEARCH_ROWS = 50
_DELIMITERS = ",;\t|"

NamePredicate = Callable[[str], bool]


def find_tables(paths: Iterable[str]) -> list[str]:
    """Return the top-level tables. JSON Lines files count only if there is no other table, since many are logs."""
    names = [path for path in paths if "/" not in path and is_table(path)]
    return [name for name in names if files.get_suffix(name) != ".jsonl"] or names


def is_table(name: str) -> bool:
    return files.get_suffix(name) in TABLE_SUFFIXES and not name.startswith("~$")  # "~$" starts Excel's lock files.


def read_table(
    location: str, is_column_name: NamePredicate, encoding: str | None = None, *, is_configurable: bool = True
) -> Table:
    """Read a table whose header is the row, for any delimiter or sheet, with the most recognized column names."""
    suffix = files.get_suffix(files.split_path(location)[1])
    if suffix in (".xls", ".ods", ".numbers"):
        raise InputError(f"{location}: {suffix} files are not supported. Save it as .xlsx or CSV.")
    if suffix == ".parquet":
        with open_parquet(io.BytesIO(read_content(location)), location) as file:
            table = build_table(location, enumerate(read_records(file, file.schema_arrow.names), 2))
    elif suffix in _WORKBOOK_SUFFIXES:
        table = _read_workbook(location, is_column_name)
    else:
        lines = list(io.StringIO(read_text(location, encoding, is_configurable=is_configurable), newline=None))
        if suffix == ".jsonl":
            table = build_table(location, _parse_json_lines(location, lines))
        else:
            table = _read_delimited_lines(location, lines, is_column_name)
        if SURROGATE.search("".join(table.header)):
            line_number = next((number for number, line in enumerate(lines, 1) if SURROGATE.search(line)), 1)
            raise make_encoding_error(location, line_number, encoding, is_configurable=is_configurable)
    return replace(table, is_configurable=is_configurable)


def _parse_json_lines(location: str, lines: Sequence[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    for line_number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line, parse_float=str, parse_int=str)  # 1.10 is not the label 1.1.
        except ValueError, RecursionError:
            record = None
        if not isinstance(record, dict):
            raise InputError(f"{location}, line {line_number}: it is not a JSON object. Write one object per line.")
        yield line_number, record


def _find_header(
    location: str, parsers: Mapping[str, Iterator[Row]], is_column_name: NamePredicate
) -> tuple[str, list[str], list[Row]]:
    """Return the key of the parser with the best header, that header, and the rows below it."""
    leading_rows = {key: list(islice(rows, _HEADER_SEARCH_ROWS)) for key, rows in parsers.items()}
    header_scores = {
        (key, row_index): (len(set(filter(is_column_name, cells))), len(cells) > 1, -row_index, len(cells))
        for key, rows in leading_rows.items()
        for row_index, (_, cells) in enumerate(rows)
    }
    if not header_scores:
        raise InputError(f"{location} is empty. It needs a header row, then one row per image.")
    key, header_index = max(header_scores, key=header_scores.__getitem__)
    (_, header), *rows = chain(leading_rows[key][header_index:], parsers[key])
    return key, header, [row for row in rows if row[1] != header]  # Concatenated tables repeat the header.


def _read_delimited_lines(location: str, lines: Sequence[str], is_column_name: NamePredicate) -> Table:
    first_lines: dict[tuple[str, int], int] = {}  # Of the rows that span several lines, by delimiter and last line.

    def iterate_rows(delimiter: str) -> Iterator[Row]:
        reader, first_line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1
        for cells in map(format_row, reader):
            if reader.line_num > first_line:
                first_lines[delimiter, reader.line_num] = first_line
            first_line = reader.line_num + 1
            if any(cells):
                yield reader.line_num, cells

    with _lift_field_size_limit():
        parsers = {delimiter: iterate_rows(delimiter) for delimiter in _DELIMITERS}
        delimiter, header, rows = _find_header(location, parsers, is_column_name)
        for line_number, cells in rows:
            first_line = first_lines.get((delimiter, line_number))
            if first_line and _has_unclosed_quote(lines[first_line - 1 : line_number], delimiter, len(header)):
                raise InputError(f"{location}: an unclosed quote merges lines {first_line} to {line_number}. Close it.")
            if any(cells[len(header) :]):
                raise InputError(
                    f"{location}, line {line_number}: there are {len(cells)} cells but {len(header)} columns. "
                    "Quote the cells that contain the delimiter."
                )
    return Table(location, header, rows)


@contextmanager
def _lift_field_size_limit() -> Iterator[None]:
    previous_limit = csv.field_size_limit(files.MAX_FILE_BYTES)
    try:
        yield
    finally:
        csv.field_size_limit(previous_limit)


def _has_unclosed_quote(lines: Sequence[str], delimiter: str, column_count: int) -> bool:
    """Return whether `lines`, which parse as one row, are several rows."""
    try:
        list(csv.reader([*lines[:-1], lines[-1].rstrip()], delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return True
    # Two stray quotes, such as ditto marks, are valid CSV. Then each line is a complete row with its own image.
    rows = [line.split(delimiter) for line in lines if line.strip()]
    return all(len(cells) >= column_count for cells in rows) and any(
        all(files.has_image_suffix(cell.strip()) for cell in column) for column in zip(*rows, strict=False)
    )


def _read_workbook(location: str, is_column_name: NamePredicate) -> Table:
    from openpyxl import load_workbook  # Deferred: 0.13 s.

    buffer = io.BytesIO(read_content(location))
    try:
        with warnings.catch_warnings(action="ignore"):  # openpyxl warns of each style or date that it cannot read.
            worksheets = load_workbook(buffer, read_only=True, data_only=True).worksheets
            for worksheet in worksheets:
                worksheet.reset_dimensions()  # Some writers declare too small a range, which would omit rows.
            sheets = {
                worksheet.title: [row for row in enumerate(map(format_row, worksheet.values), 1) if any(row[1])]
                for worksheet in worksheets
            }
    except Exception as error:
        raise InputError(f"{location} cannot be read as a workbook ({error}). Save it again as .xlsx.") from None
    _, header, rows = _find_header(location, {name: iter(rows) for name, rows in sheets.items()}, is_column_name)
    _reject_multiple_sheets(location, sheets, {name.lower() for name in header if is_column_name(name)})
    return Table(location, header, rows)


def _reject_multiple_sheets(location: str, sheets: Mapping[str, list[Row]], column_names: set[str]) -> None:
    # The sheets could be subsets or versions of the data, and their names could be classes or folds.
    sheet_names = [
        name
        for name, rows in sheets.items()
        # A header needs a row below it.
        if any(column_names <= set(map(str.lower, cells)) for _, cells in rows[:-1][:_HEADER_SEARCH_ROWS])
    ]
    if column_names and len(sheet_names) > 1:
        raise InputError(
            f"{location}: the sheets {format_quoted_list(sheet_names)} have the same columns. Move all rows to one "
            'sheet, with a column "split" if they are train and test, and remove the other sheets.'
        )
