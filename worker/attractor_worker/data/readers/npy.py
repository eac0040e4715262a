"""NumPy's .npy and .npz. Pickled objects are never loaded."""

from itertools import compress
from tokenize import TokenError

import numpy as np
import polars as pl

from attractor.errors import InvalidInput
from attractor.plan.imports import MOST_BYTES, MOST_COLUMNS, within
from attractor_models.accel.threads import slices
from attractor_worker.data.arrays import Array
from attractor_worker.data.readers.archives import checked_zip, spill, zipped
from attractor_worker.data.readers.base import Block, File, Member, Reader, Sheet, Variable, unreadable
from attractor_worker.data.readers.header import typed_sheet

TEXTS_AT_ONCE = 2**17  # Converting text between NumPy and polars holds the GIL, which a lease needs.
_MOST_HEADER = 2**22  # It lists the columns of a data frame.


def read(file: File, reader: Reader) -> Block | Sheet:
    return content(Variable(file.name, load(file)), reader)


def content(variable: Variable, reader: Reader) -> Block | Sheet:
    array = variable.array
    if names := array.dtype.names:  # Records, which is how the SDK sends a data frame.
        within(len(names), MOST_COLUMNS, "columns", variable.name)
        if array.ndim != 1 or any(array.dtype[name].kind not in "biufUS" for name in names):
            raise InvalidInput(f"The fields of {variable.name!r} must each hold one number or one text.")
        sheet = typed_sheet(variable.name, [as_series(array[name]) for name in names], names)
        is_titled = [isinstance(field[0], tuple) for field in array.dtype.descr if field[0]]
        sheet.index = list(compress(sheet.frame.columns, is_titled))  # The SDK marks an index so.
        return sheet
    if array.dtype.kind in "US" and array.ndim in (1, 2) and array.size:
        is_one_row = array.ndim == 1 and reader.like and reader.like.features > 1
        cells = array.reshape(1 if is_one_row else len(array), -1)
        within(cells.shape[1], MOST_COLUMNS, "columns", variable.name)
        return typed_sheet(variable.name, list(map(as_series, cells.T)))
    return Block(name=variable.name, x=array, column_major=variable.column_major and array.ndim == 2)


def load(file: File) -> Array:
    """Memory-maps the file, so that a header that promises more than the file holds costs no memory."""
    try:
        array: Array = np.lib.format.open_memmap(file.path, "r", max_header_size=_MOST_HEADER)
    except (ValueError, EOFError, OverflowError, SyntaxError, TokenError, RecursionError, TypeError) as error:
        if "Python objects" in str(error):
            raise InvalidInput(
                f"{file.name!r} holds pickled Python objects, which can run code and are never loaded. "
                "Save it with `.astype(float)` or `.astype(str)`."
            ) from None
        raise unreadable(file.name, "a NumPy array", error) from None
    return array


def members(file: File) -> dict[str, Member]:
    archive = checked_zip(file)
    return {entry.filename.removesuffix(".npy"): zipped(archive, entry) for entry in archive.infolist()}


def extract(file: File, key: str, member: Member, reader: Reader) -> File:
    return spill(f"{file.name}: {key}", member.chunks(), MOST_BYTES, reader)


def as_series(column: Array) -> pl.Series:
    if column.dtype.kind in "US" and len(column) > TEXTS_AT_ONCE:
        return pl.concat(
            [as_series(column[part]) for part in slices(len(column), TEXTS_AT_ONCE)], rechunk=True
        )
    if column.dtype.kind == "S":
        column = np.strings.decode(column, errors="replace")
    dtype = np.float64 if column.dtype.kind == "f" else column.dtype.newbyteorder("=")
    return pl.Series(np.ascontiguousarray(column, dtype), nan_to_null=True)
