"""A sheet's merged cells. The file holds each value once, in the top left cell of its range."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from attractor.display.words import counted
from attractor.errors import InvalidInput
from attractor_worker.data.readers.base import Reader

Merge = tuple[tuple[int, int], tuple[int, int]]  # The row and column of its first cell, and of its last.
_COMPARED = 50  # A supposed column name must not occur again in this many rows below it.


def unmerge(rows: list[list[Any]], merges: Sequence[Merge], name: str, reader: Reader) -> None:
    """Fills each range with its value, and joins a header of several rows into one."""
    width = len(rows[0]) if rows else 0
    room, filled = len(rows) * width, 0
    spanned: dict[int, list[int]] = defaultdict(list)  # For each row, the columns that share a cell.
    is_lone = {top: rows[top].count("") >= width - 1 for (top, _), _ in merges if top < len(rows)}
    for (top, left), (bottom, right) in merges:
        columns = range(left, min(right + 1, width))
        if top >= len(rows) or not columns or (len(columns) > 1 and is_lone[top]):  # A title or a remark.
            continue
        for row in rows[top : bottom + 1]:
            row[columns.start : columns.stop] = [rows[top][left]] * len(columns)
            if (room := room - len(columns)) < 0:
                raise InvalidInput(f"The merged cells of {name!r} overlap. Unmerge them, or save it as CSV.")
        if len(columns) > 1:
            spanned[min(bottom, len(rows) - 1)] += columns
        filled += 1
    if filled:
        reader.note(
            f"Filled {counted(filled, 'merged cell')} in {name!r}, by copying each value to its whole range."
        )
    if spanned and reader.options.header is not False:
        _join_header(rows, spanned, reader.options.skip_rows or 0)


def _join_header(rows: list[list[Any]], spanned: dict[int, list[int]], skipped: int) -> None:
    """`Trunk` over `width` becomes `Trunk width`, where `width` alone would name several columns."""
    first = top = min(spanned)
    if top < skipped or any(isinstance(cell, float) for row in rows[skipped:top] for cell in row[1:]):
        return
    while top in spanned and _has_names(rows[top + 1 : top + _COMPARED], spanned[top]):
        top += 1
    repeats = Counter(rows[top])
    for column, name in enumerate(rows[top] if top > first else ()):
        if name == "" or repeats[name] > 1:
            levels = (str(row[column]).removesuffix(".0") for row in rows[first : top + 1])
            rows[top][column] = " ".join(dict.fromkeys(filter(None, levels)))
    for row in rows[first:top]:
        row[:] = [""] * len(row)


def _has_names(rows: list[list[Any]], columns: list[int]) -> bool:
    """Whether the first of these rows names those columns."""
    return len(rows) > 1 and all(
        isinstance(name := rows[0][column], str) and name and all(row[column] != name for row in rows[2:])
        for column in columns
    )
