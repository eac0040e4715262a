"""Excel workbooks: xlsx, and the older xls."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from attractor.display.words import some
from attractor.errors import InvalidInput
from attractor.plan.imports import check_bytes, within
from attractor.specs.base import suggest
from attractor_worker.data.readers.archives import checked_zip, zipped
from attractor_worker.data.readers.base import File, Member, Reader, Sheet, unreadable
from attractor_worker.data.readers.header import column_names, find_start, head_rows, nameless
from attractor_worker.data.readers.merges import unmerge
from attractor_worker.data.readers.sniff import zip_format

MOST_CELLS = 100_000_000
_ANY_CELLS = 2**21  # This many cells are read in a second, however few of them are filled.
_CELLS_A_BYTE = 2  # A sheet with more cells than this for each of its bytes is nearly all empty.
_CELL_BYTES = 100  # The memory that a cell takes, in calamine and then as a Python object.
# Each pattern finds the address of a cell far from A1. Its key is the most cells that a sheet can have if it
# finds none: 9,999 rows of 1,378 or 208 columns.
_FAR = {
    13_778_622: re.compile(rb'r="(?:[B-Z][A-Z]{2}|[A-Z]++\d{5})'),
    2_079_792: re.compile(rb'r="(?:[A-Z]{3}|[H-Z][A-Z]|[A-Z]++\d{5})'),
}


def read(file: File, reader: Reader) -> Sheet:
    size, has_merges = _survey(file) if zip_format(file) else (4 * file.size, True)  # An xls is terser.
    try:
        with file.path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as book:
            sheet = _chosen_sheet(book, file, has_merges, reader)
            last_row, last_column = sheet.end or (0, 0)
            _check_cells((last_row + 1) * (last_column + 1), size, file.name)
            rows = sheet.to_python(skip_empty_area=False)
            merges = (has_merges and sheet.merged_cell_ranges) or []
    except (CalamineError, OSError) as error:
        raise unreadable(file.name, "a workbook without a password", error) from None
    unmerge(rows, merges, file.name, reader)
    head = rows[: head_rows(len(rows[0]), reader)] if rows else []
    start = find_start([[_text(cell).strip() for cell in row] for row in head], file.name, reader)
    header = [""] * len(rows[0]) if start.header is None else list(map(_text, rows[start.header]))
    columns = list(zip(*rows[start.body :], strict=True)) or [()] * len(rows[0])
    frame = pl.DataFrame(list(map(_series, column_names(header), columns)))
    table = Sheet(
        name=file.name,
        frame=frame,
        header=start.header is not None,
        lines=np.arange(start.body, len(rows)) + 1,
        nameless=[] if start.header is None else nameless(header, frame.columns),
    )
    return start.declare(table)


def _chosen_sheet(book: CalamineWorkbook, file: File, has_merges: bool, reader: Reader) -> Any:
    load = partial(book.get_sheet_by_name, load_merged_cells=has_merges)
    if wanted := reader.options.sheet:
        names = {name.casefold(): name for name in book.sheet_names}
        if wanted.casefold() not in names:
            message = f"{file.name!r} has no sheet {wanted!r}. {suggest(wanted, book.sheet_names)}"
            raise InvalidInput(message, field="sheet")
        return load(names[wanted.casefold()])
    shown = [
        about.name
        for about in book.sheets_metadata
        if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible
    ]
    if not shown:
        raise InvalidInput(f"{file.name!r} has only hidden sheets. Name the one to read.", field="sheet")
    chosen = max(map(load, shown), key=lambda sheet: sheet.height * sheet.width)
    if others := [name for name in shown if name != chosen.name]:
        reader.note(
            f"Read {chosen.name!r}, the largest sheet of {file.name!r}, not {some(others)}. Set `sheet` to "
            "read another."
        )
    return chosen


def _most_cells(size: int) -> int:
    return min(MOST_CELLS, max(_ANY_CELLS, _CELLS_A_BYTE * size))


def _check_cells(cells: int, size: int, name: str) -> None:
    """`cells` are in the rectangle from A1 to the last row and column, and `size` is the unpacked bytes."""
    remedy = "Clear any stray cells far from the table, or save it as CSV."
    within(cells, _most_cells(size), "cells or more in a sheet, with the empty ones", name, remedy)
    check_bytes(cells * _CELL_BYTES, "bytes of cells", name)


def _survey(file: File) -> tuple[int, bool]:
    """The unpacked size, and whether any cells are merged, which would cost calamine a second pass.

    This also refuses a sheet with cells very far apart. Calamine fills in the whole rectangle between them,
    and would exhaust the memory.
    """
    archive, has_merges = checked_zip(file), False
    for entry in archive.infolist():
        far = next(pattern for cells, pattern in _FAR.items() if cells <= _most_cells(entry.file_size))
        is_far = False
        for text in _overlapping(zipped(archive, entry)) if "sheets/" in entry.filename else ():
            has_merges = has_merges or b"mergeCell " in text
            if is_far := bool(far.search(text)):
                break
        if not is_far:
            continue
        last_row, last_column = 1, 1
        for text in _overlapping(zipped(archive, entry)):
            has_merges = has_merges or b"mergeCell " in text
            # Cells that only have a format take no room, and close themselves.
            places = re.findall(rb' r="([A-Z]{1,3})(\d{1,9})"[^>/]*>', text)
            last_row = max([last_row, *map(int, {row for _, row in places})])
            last_column = max([last_column, *map(_column_number, {column for column, _ in places})])
            _check_cells(last_row * last_column, entry.file_size, file.name)
    return sum(entry.file_size for entry in archive.infolist()), has_merges


def _overlapping(member: Member) -> Iterator[bytes]:
    tail = b""
    for chunk in member.chunks():
        yield tail + chunk
        tail = chunk[-128:]


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))


def _series(name: str, cells: tuple[Any, ...]) -> pl.Series:
    if cells and type(cells[0]) in (float, int):
        with suppress(TypeError):  # polars finds out sooner than a look at each cell would.
            return pl.Series(name, cells, pl.Float64)
    if all(cell == "" or type(cell) in (float, int) for cell in cells):
        return pl.Series(name, [None if cell == "" else cell for cell in cells], pl.Float64)
    return pl.Series(name, [_text(cell) for cell in cells], pl.String)


def _text(cell: Any) -> str:
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
