"""Replace a table's columns of 0 and 1, one per class, with a column of labels."""

import re
from dataclasses import replace
from itertools import compress

from augray.data import files
from augray.data.sources.column_names import get_name_rank, match_columns
from augray.data.sources.text_table import LABEL_SEPARATOR, Table

ROBOFLOW_TABLE = "_classes.csv"
ONE_HOT_COLUMN = "label"
_BINARY_CELL = re.compile(r"[01]([.,]0+)?|true|false|", re.IGNORECASE)
_MIN_ONE_HOT_SHARE = 0.9  # Of the rows. Independent attributes, such as sex and smoking, have far fewer.


def collapse_one_hot_columns(table: Table) -> Table | None:
    """Return `table` with its one-hot columns as `ONE_HOT_COLUMN`, or None if it has none or has another label."""
    is_roboflow = files.split_path(table.location)[1] == ROBOFLOW_TABLE  # Its classes may have any name.
    if not is_roboflow and match_columns(table, "label"):
        return None
    class_names = [
        name
        for name in table.list_unique_names()
        if name
        and (is_roboflow or all(get_name_rank(name, kind) is None for kind in ("path", "group", "fold")))
        and any(values := set(table.get_column(name)))
        and all(map(_BINARY_CELL.fullmatch, values))
    ]
    if len(class_names) < (1 if is_roboflow else 2):  # Roboflow omits the classes that a split lacks.
        return None
    row_classes = [
        list(compress(class_names, (cell.startswith(("1", "t", "T")) for cell in cells)))
        for cells in zip(*map(table.get_column, class_names), strict=True)
    ]
    if not is_roboflow and sum(len(names) == 1 for names in row_classes) < _MIN_ONE_HOT_SHARE * len(row_classes):
        return None
    other_names = [name for name in table.list_unique_names() if name not in (*class_names, ONE_HOT_COLUMN)]
    rows = [
        (line_number, [LABEL_SEPARATOR.join(names), *cells])
        for (line_number, _), names, *cells in zip(
            table.rows, row_classes, *map(table.get_column, other_names), strict=True
        )
    ]
    return replace(table, header=[ONE_HOT_COLUMN, *other_names], rows=rows)
