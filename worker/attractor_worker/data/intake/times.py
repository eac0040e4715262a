"""Converts a column of dates, times or numbers to the order in which the rows happened."""

from itertools import product

import numpy as np
import polars as pl

from attractor.display.words import some
from attractor.errors import InvalidInput
from attractor_worker.data.arrays import Array
from attractor_worker.data.intake.cells import as_text
from attractor_worker.data.readers.base import Block

_DATES = [
    *(form.replace("-", mark) for form in ("%d-%m-%y", "%m-%d-%y", "%d-%b-%y") for mark in "-/. "),
    *(
        form.replace("-", mark)
        for form in ("%Y-%m-%d", "%d-%m-%Y", "%m-%d-%Y", "%d-%B-%Y")
        for mark in "-/. "
    ),
    *("%B %d, %Y", "%B %d %Y"),
]
_CLOCKS = ["%H:%M", "%H:%M:%S%.f", "%I:%M %p", "%I:%M:%S %p", "%H:%M:%S%.f%#z", "%H:%M%#z"]
_MONTHS = ["%Y-%m", "%Y/%m", "%m/%Y", "%B %Y"]


def time_order(column: pl.Series, block: Block) -> Array:
    """Each row's moment, numbered from 0 for the earliest."""
    column = column.fill_nan(None) if column.dtype.is_float() else column
    if column.has_nulls():
        where = block.place(int(column.is_null().arg_true()[0]))
        message = f"The column {column.name!r} of {block.name!r} is empty in {where}. Give every row a time."
        raise InvalidInput(message, field="time")
    orders = (_run_together(column) or [column]) if column.dtype.is_numeric() else _readings(as_text(column))
    if not orders:
        raise InvalidInput(
            f"The column {column.name!r} of {block.name!r} is not all numbers, or all dates of one form. It "
            f"starts with {some(column.head(2))}. Write dates as in 2024-12-31 or 2024-12-31 23:59.",
            field="time",
        )
    first, *others = (moments.rank("dense") for moments in orders)
    if not all(first.equals(other) for other in others):
        raise InvalidInput(
            f"In the column {column.name!r} of {block.name!r}, either the day or the month may come first, "
            f"as in {column[0]!r}, and the order of the rows depends on which. Write dates as in 2024-12-31.",
            field="time",
        )
    return np.asarray(first.to_numpy().astype(np.int64) - 1)


def _run_together(numbers: pl.Series) -> list[pl.Series]:
    """The dates that numbers such as 26012023 stand for, if all do. Year first, they are in order already."""
    if not numbers.is_between(1_011_900, 31_129_999).all():
        return []
    text, dates = as_text(numbers).str.zfill(8), []
    for form in "%Y%m%d", "%d%m%Y", "%m%d%Y":
        found = text.str.to_date(form, strict=False)
        if not found.has_nulls() and found.dt.year().is_between(1900, 2100).all():
            dates.append(found)
    return dates


def _readings(text: pl.Series) -> list[pl.Series]:
    """The moments, under each form of date that fits every cell. Some cells may lack the time of day."""
    text = text.str.replace(r"(\d)T(\d)", "$1 $2").str.replace(r" ?(UTC|Z)$", "+00")
    readings = []
    dated = [(text, date) for date in _DATES] + [("1 " + text, f"%d {month}") for month in _MONTHS]
    for cells, date in [*dated, ("2000-01-01 " + text, "%Y-%m-%d")]:
        forms = [date, *map(" ".join, product([date], _CLOCKS))]
        if (
            not _parsed(cells.head(1), forms).has_nulls()
            and not (moments := _parsed(cells, forms)).has_nulls()
        ):
            readings.append(moments)
    return readings


def _parsed(cells: pl.Series, forms: list[str]) -> pl.Series:
    """Each cell by the first form that fits it. `%Y` would take 24 for the year 24, so that does not fit."""
    moments = pl.Series(cells.name, [None], pl.Int64).new_from_index(0, len(cells))
    for form in forms:
        found = cells.str.to_datetime(form, time_unit="us", strict=False)
        moments = moments.fill_null(found.set(found.dt.year() < 100, None).to_physical())
        if not moments.has_nulls():
            break
    return moments
