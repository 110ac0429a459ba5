"""Detect the column of paths: by the files that its cells name, and then by its name."""

import posixpath
from collections.abc import Sequence
from typing import NamedTuple

from augray.data import files
from augray.data.sources.column_names import (
    NAME_PATTERNS,
    get_name_rank,
    make_ambiguous_column_error,
    make_missing_column_error,
    match_columns,
)
from augray.data.sources.companions import has_companion_word
from augray.data.sources.path_resolver import PathResolver
from augray.data.sources.text_table import Table

_SAMPLED_ROW_COUNT = 200
_UNRECOGNIZED_RANK = len(NAME_PATTERNS["path"])
_ID_RANK = NAME_PATTERNS["path"].index("id")


class _Candidate(NamedTuple):
    name: str
    rank: int  # Of the name.
    cells: list[str]  # A sample of the rows.
    paths: list[str | None]  # The file that each of `cells` resolves to.

    @property
    def file_count(self) -> int:
        return len(set(filter(None, self.paths)))


def detect_path_column(table: Table, resolver: PathResolver) -> str:
    """Return the column that `find_path_column` finds, or else the best by name, whose files are reported missing."""
    if name := find_path_column(table, resolver):
        return name
    names = match_columns(table, "path")
    suffixed_names = [name for name in _rank_candidates(table) if _has_image_suffixes(_sample_cells(table, name))]
    if suffixed_names and (not names or _are_numbers(table.get_column(names[0]))):
        return suffixed_names[0]
    if not names:
        raise make_missing_column_error(table, "path")
    return names[0]


def find_path_column(table: Table, resolver: PathResolver) -> str | None:
    """Return the column whose cells resolve best, or None if no cell resolves."""
    candidates = []
    for name, rank in _rank_candidates(table).items():
        cells = _sample_cells(table, name)
        candidate = _Candidate(name, rank, cells, list(map(resolver.find_file, cells)))
        if rank < _ID_RANK and all(candidate.paths) and _has_image_suffixes(cells):
            return name  # The usual case, in which the directory need not be listed.
        candidates.append(candidate)
    if not (best := max(filter(_is_plausible, candidates), key=_score_candidate, default=None)):
        return None
    if rival_names := [other.name for other in candidates if other is not best and _is_rival(other, best, table)]:
        raise make_ambiguous_column_error(table, "path", [best.name, *rival_names])
    return best.name


def _is_plausible(candidate: _Candidate) -> bool:
    if candidate.rank < _UNRECOGNIZED_RANK or _has_image_suffixes(candidate.cells):
        return candidate.file_count > 0
    return candidate.file_count > len(candidate.cells) / 2


def _score_candidate(candidate: _Candidate) -> tuple[bool, bool, bool, int, int]:
    # Numbers match numbered files whatever they count, so they rank below every other column that mostly resolves.
    is_resolved = sum(map(bool, candidate.paths)) > len(candidate.paths) / 2
    is_text = is_resolved and not _are_numbers(candidate.cells)
    is_named = is_text and candidate.rank < _ID_RANK
    return (
        is_text,
        is_named,
        is_resolved and _has_image_suffixes(candidate.cells),
        candidate.file_count,
        -candidate.rank,
    )


def _is_rival(other: _Candidate, best: _Candidate, table: Table) -> bool:
    """Return whether `other` may be the column of paths although `best` has the higher score or an equal one."""
    if not _are_numbers(best.cells):
        return (
            best.rank == _UNRECOGNIZED_RANK
            and _score_candidate(other) == _score_candidate(best)
            and other.paths != best.paths
        )
    stems = [posixpath.splitext(posixpath.basename(cell))[0] for cell in other.cells]
    has_other_paths = _has_image_suffixes(other.cells) and stems != best.cells
    return (
        has_other_paths
        and (best.rank == _ID_RANK or _are_numbers(stems))
        and _are_row_numbers(table.get_column(best.name))
    )


def _rank_candidates(table: Table) -> dict[str, int]:
    """Map each column that may hold paths to the rank of its name, best first."""
    ranks = {}
    for name in table.list_unique_names():
        if (rank := get_name_rank(name, "path")) is not None:
            ranks[name] = rank
        elif not (
            has_companion_word(name)
            or get_name_rank(name, "label") is not None
            or _are_numbers(_sample_cells(table, name))
        ):
            ranks[name] = _UNRECOGNIZED_RANK
    return dict(sorted(ranks.items(), key=lambda item: item[1]))


def _sample_cells(table: Table, name: str) -> list[str]:
    column_index = table.header.index(name)
    rows = table.rows[:: max(1, len(table.rows) // _SAMPLED_ROW_COUNT)]
    return [cells[column_index] if column_index < len(cells) else "" for _, cells in rows]


def _has_image_suffixes(cells: Sequence[str]) -> bool:
    return sum(map(files.has_image_suffix, cells)) > len(cells) / 2


def _are_numbers(cells: Sequence[str]) -> bool:
    return all(cell.isdecimal() for cell in cells if cell)


def _are_row_numbers(cells: Sequence[str]) -> bool:
    """Return whether `cells` fill most of a range, as a counter does after some rows are deleted."""
    numbers = {float(cell) for cell in cells if cell.isdecimal()}
    return max(numbers) - min(numbers) < 2 * len(numbers)
