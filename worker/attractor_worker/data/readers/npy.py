"""NumPy's .npy and .npz. Pickled objects are never loaded."""

from collections.abc import Iterable
from itertools import compress
from tokenize import TokenError

import numpy as np
import polars as pl

from attractor.errors import InvalidInput
from attractor.plan.imports import MOST_BYTES, MOST_COLUMNS, within
from attractor_models.accel.threads import slices
from attractor_worker.data.arrays import Array
from attractor_worker.data.readers.archives import checked_zip, spill, zipped
from attractor_worker.data.readers.base import Block, File, Member, Reader, Sheet, some, unreadable
from attractor_worker.data.readers.header import typed_sheet

TEXTS_AT_ONCE = 2**17  # Converting text between NumPy and polars holds the GIL, which a lease needs.
_MOST_HEADER = 2**22  # It lists the columns of a data frame.
_ROLES = {
    "file": ("x", "x_train", "train_x", "images", "train_images", "data"),
    "labels": ("y", "y_train", "train_y", "labels", "train_labels", "target"),
    "test": ("test_x", "x_test", "test_images"),
    "test_labels": ("test_y", "y_test", "test_labels"),
}


def read(file: File, reader: Reader) -> Block | Sheet:
    array = load(file)
    if names := array.dtype.names:  # Records, which is how the SDK sends a data frame.
        within(len(names), MOST_COLUMNS, "columns", file.name)
        if array.ndim != 1 or any(array.dtype[name].kind not in "biufUS" for name in names):
            raise InvalidInput(f"The fields of {file.name!r} must each hold one number or one text.")
        sheet = typed_sheet(file.name, [as_series(array[name]) for name in names], names)
        is_titled = [isinstance(field[0], tuple) for field in array.dtype.descr if field[0]]
        sheet.index = list(compress(sheet.frame.columns, is_titled))  # The SDK marks an index so.
        return sheet
    if array.dtype.kind in "US" and array.ndim in (1, 2) and array.size:
        is_one_row = array.ndim == 1 and reader.like and reader.like.features > 1
        cells = array.reshape(1 if is_one_row else len(array), -1)
        within(cells.shape[1], MOST_COLUMNS, "columns", file.name)
        return typed_sheet(file.name, list(map(as_series, cells.T)))
    return Block(name=file.name, x=array)


def load(file: File) -> Array:
    """Mapped, so that a header that promises more than the file holds costs no memory."""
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


def roles(file: File, reader: Reader) -> dict[str, File]:
    """An .npz holds one array of any name, or arrays whose names say what they are."""
    found = members(file)
    keys = {"file": next(iter(found))} if len(found) == 1 else _by_role(found)
    if "file" not in keys:
        model = " For a model's weights, use `attractor models add`." if "weights" in found else ""
        raise InvalidInput(
            f"{file.name!r} holds the arrays {some(found)}. Save one array, or name them "
            f"`x`, `y`, `test_x` and `test_y`.{model}"
        )
    reader.skipped += [
        (f"{file.name}: {key}", "not x, y, test_x or test_y") for key in found if key not in keys.values()
    ]
    return {role: extract(file, key, found[key], reader) for role, key in keys.items()}


def _by_role(keys: Iterable[str]) -> dict[str, str]:
    lowered = {key.lower(): key for key in keys}
    return {role: lowered[name] for role, names in _ROLES.items() for name in names[::-1] if name in lowered}


def as_series(column: Array) -> pl.Series:
    if column.dtype.kind in "US" and len(column) > TEXTS_AT_ONCE:
        return pl.concat(
            [as_series(column[part]) for part in slices(len(column), TEXTS_AT_ONCE)], rechunk=True
        )
    if column.dtype.kind == "S":
        column = np.strings.decode(column, errors="replace")
    dtype = np.float64 if column.dtype.kind == "f" else column.dtype.newbyteorder("=")
    return pl.Series(np.ascontiguousarray(column, dtype), nan_to_null=True)
