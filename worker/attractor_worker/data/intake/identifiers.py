"""Columns that tell rows apart, and so would teach a model only which row is which."""

import re
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
import polars as pl

from attractor_models.accel.threads import slices
from attractor_models.preprocessing.columns import name_key
from attractor_worker.data.arrays import Array, pack_names
from attractor_worker.data.intake.cells import as_text
from attractor_worker.data.origins import Origins
from attractor_worker.data.readers.base import Block
from attractor_worker.data.readers.npy import TEXTS_AT_ONCE

EMPTY = "is empty"
_MOST_CATEGORIES = 1000
_LONGEST_ID = 100  # A text of more bytes than this is a remark rather than an id.
_COLLISIONS = 10  # If so many pairs of rows should share a number by chance and none does, it is a numbering.
# What pandas, R and spreadsheets call the row numbers that they write.
_INDEX = re.compile(r"index|unnamed: 0( \d+)?|(index )?level 0|row ?(no|nr|num|number|name|names|id)")
_ID = re.compile(r"(.* )?id|idx|row|no|nr|#")
_DATE = (
    r"^(\d{4}([-/.]\d\d?){2}|\d{4}-\d\d$|(\d\d?[-/.]){2}(\d\d){1,2}\b"  # In figures,
    r"|\d\d?[- ]\pL{3,9}[- ]\d{2,4}|\d\d?:\d\d)"  # with the month's name, or a time of day.
)


@lru_cache(2**14)  # Several rules ask about each column's name.
def spaced(name: str) -> str:
    """`PatientID` and `patient_id` both become `patient id`."""
    return name_key(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))


def is_named_as_id(name: str) -> bool:
    return any(pattern.fullmatch(spaced(name)) for pattern in (_ID, _INDEX))


def holds_dates(column: pl.Series) -> bool:
    return column.dtype == pl.String and column.drop_nulls().head(100).str.contains(_DATE).all()


def has_fractions(column: pl.Series) -> bool:
    """A quick test for a column of measurements, which avoids a pass over a long column."""
    return column.dtype.is_float() and bool((column.head(100).drop_nans() % 1 > 0).any())


def why_unfit(column: pl.Series, *, nameless: bool) -> str | None:
    """Why a column is left out. `nameless` says that it leads the table, under an empty header cell."""
    if has_fractions(column):
        return None
    present = (column.drop_nans() if column.dtype.is_float() else column).drop_nulls()
    rows, named = len(present), nameless or is_named_as_id(column.name)
    if not rows:
        return EMPTY
    if column.dtype == pl.String:
        distinct = column.n_unique()
        if holds_dates(column):
            return "holds dates or times, which new rows will not repeat (`time` tests on the latest rows)"
        if distinct == len(column) and distinct >= (2 if named else 10):
            return "has a different text in every row, as names do"
        if distinct > _MOST_CATEGORIES:
            return f"has {distinct:,} different texts, too many for categories"
    elif column.dtype != pl.Boolean and rows >= 3 and _numbers_rows(present, named, nameless):
        return "numbers the rows, and in a sorted sheet that alone gives the class away"
    return None


def _numbers_rows(column: pl.Series, named: bool, nameless: bool) -> bool:
    """Whether the column numbers the rows, even if they were shuffled or some were dropped."""
    values, rows = column.to_numpy(), len(column)
    low, high = float(values.min()), float(values.max())
    span = high - low + 1
    is_index = nameless or bool(_INDEX.fullmatch(spaced(column.name)))
    is_dense = low >= 0 and span >= rows and rows**2 / 2 >= _COLLISIONS * (high + 1)
    if not (named or is_dense or span == rows >= 10) or not (values == values.round()).all():
        return False
    distinct = column.n_unique()
    if is_index:  # Frames that were joined, or sampled with replacement, repeat their numbers.
        return distinct == rows or (low >= 0 and distinct >= max(10, rows / 20))
    if distinct < rows:
        return False
    # Even steps of two or more are more likely the settings of an experiment.
    return named or span == rows or bool(np.gcd.reduce((values - low).astype(np.int64)) == 1)


def choose_identifier(columns: Iterable[pl.Series]) -> str | None:
    """Of the columns that are left out, the one by which a user would look a row up."""

    def merit(column: pl.Series) -> tuple[bool, bool]:
        is_index = column.name == "0" or bool(_INDEX.fullmatch(spaced(column.name)))
        return not is_index and is_named_as_id(column.name), not is_index

    for column in sorted(columns, key=merit, reverse=True):
        is_short = column.dtype != pl.String or not (column.str.len_bytes() > _LONGEST_ID).any()
        if is_short and column.drop_nulls().n_unique() > 0.9 * len(column):
            return column.name
    return None


def origins_of(block: Block) -> Origins:
    ids, identifier = (None, None) if block.ids is None else (_packed(block.ids), block.ids.name)
    return Origins(
        block.lines, block.positions, ids, pack_names(block.names) if block.names else None, identifier
    )


def _packed(column: pl.Series) -> Array:
    """Whole numbers where nothing is lost by that, and otherwise text, as `pack_names` has it."""
    column = column if column.dtype.is_numeric() else as_text(column)
    whole = column.cast(pl.Int64, strict=False)
    if not whole.has_nulls() and (whole.cast(column.dtype) == column).all():
        return whole.to_numpy()
    cells = as_text(column).fill_null("").str.head(_LONGEST_ID).cast(pl.Binary)
    text = np.concatenate([cells[part].to_numpy().astype("S") for part in slices(len(cells), TEXTS_AT_ONCE)])
    return text.view(np.uint8).reshape(len(text), -1)
