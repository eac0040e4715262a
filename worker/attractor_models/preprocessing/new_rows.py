"""New rows in memory, laid out as a saved model's training rows were. The service reads files instead."""

import os
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from pydantic import ValidationError

from attractor.arrays import as_array
from attractor.errors import InvalidInput
from attractor.records.dataset import Column, DatasetRecord
from attractor.specs.base import suggest
from attractor.specs.imports import Reading
from attractor.specs.parse import refusal
from attractor_models.preprocessing import layout
from attractor_models.preprocessing.coder import Coder
from attractor_models.preprocessing.columns import (
    GAPS,
    NUMBER_GAPS,
    Heading,
    category_codes,
    match_columns,
    warn_of_unseen,
)
from attractor_models.preprocessing.conform import Conversion, conform
from attractor_models.preprocessing.examples import Examples, Log
from attractor_models.preprocessing.picture_files import pictures_in
from attractor_models.preprocessing.pictures import FORMATS, Picture, Viewer, as_rows, shape_of
from attractor_models.preprocessing.units import check_units
from attractor_models.run import Array

_OPTIONS = ("frame", "invert", "multiply", "scale", "transpose", "missing", "unknown")
_NO_OPTIONS = Reading()
_TRUTH = {"true": 1.0, "false": 0.0}


def reading_of(options: dict[str, Any]) -> Reading:
    if strange := [name for name in options if name not in _OPTIONS]:
        raise InvalidInput(f"There is no such option. {suggest(strange[0], _OPTIONS)}", field=strange[0])
    try:
        return Reading.model_validate(options) if options else _NO_OPTIONS
    except ValidationError as error:
        raise refusal(error.errors(), options) from None


def read_rows(source: Any, coder: Coder, log: Log, *, any_units: bool = False) -> tuple[Examples, Conversion]:
    """From an array, a tensor, a data frame, a list of dicts, or pictures: Pillow's images or their files."""
    items = source if isinstance(source, list | tuple) else [source]
    if items and all(map(_is_picture, items)):
        rows = _from_pictures(items, coder.record, log)
    elif isinstance(source, str | os.PathLike):
        raise InvalidInput(
            f"{str(source)!r} is not a picture file. Read it with pandas or NumPy, and pass that."
        )
    elif (array := as_array(source)).dtype.names or array.dtype.kind in "US":
        rows = from_table(array, coder.record, log)
    else:
        rows = Examples(name="X", x=array)
    layout.flatten(rows, log)
    conversion = conform(rows, log)
    if not any_units:
        check_units(rows, coder, log, coder.record.rows)
    return rows, conversion


def marked(rows: Examples, mask: Any, conversion: Conversion) -> Examples:
    """The rows, with the values that `mask` marks unknown. It has one row for all, or one for each."""
    if mask is None:
        return rows
    marks, count, like = as_array(mask), len(rows.x), conversion.like
    features = like.features
    if like.shape and like.channels > 1:  # A mask hides all channels of a pixel.
        if marks.shape[-3:] == (3, *like.shape[:2]) and conversion.planar:
            marks = np.moveaxis(marks, -3, -1)
        if marks.shape[-3:] != like.shape and marks.shape[-1:] != (features,):
            marks = np.stack([marks] * 3, -1)
    is_for_each = marks.size == rows.x.size and (marks.ndim < 2 or len(marks) == count)
    # Numbers with several values other than zero are positions or grey levels, and not a mask.
    is_mask = marks.dtype.kind == "b" or (marks.dtype.kind in "iuf" and len(np.unique(marks[marks != 0])) < 2)
    if not is_mask or not (marks.size == features or is_for_each):
        raise InvalidInput(
            f"Give {features // like.channels:,} booleans for all {count:,} cues, or for each.",
            field="unknown",
        )
    marks = marks.reshape(-1, features) != 0
    if conversion.transposed and like.shape:
        marks = layout.turned(marks, layout.turned_shape(like.shape))
    rows.unknown = np.broadcast_to(marks, rows.x.shape)
    return rows


def _is_picture(item: Any) -> bool:
    if isinstance(item, str | os.PathLike):
        return Image.registered_extensions().get(Path(item).suffix.lower()) in FORMATS
    return isinstance(item, Image.Image)


def _from_pictures(items: Sequence[Any], like: DatasetRecord, log: Log) -> Examples:
    shape, pictures = shape_of(like, "X"), []
    viewer = Viewer.for_set(like, shape, log.options)
    for item in items:
        if isinstance(item, Image.Image):
            in_detail = partial(_view_of_copy, item, viewer.in_detail())
            pictures.append(_view_of_copy(item, viewer)._replace(in_detail=in_detail))
        else:
            read = Path(item).expanduser().read_bytes
            pictures += pictures_in(read(), str(item), viewer, read)
    return as_rows("X", pictures, shape, log)


def _view_of_copy(image: Image.Image, viewer: Viewer) -> Picture:
    return viewer.view(image.copy())


def from_table(table: Array, like: DatasetRecord, log: Log) -> Examples:
    index: list[str] = []
    if table.dtype.names:
        cells = {name: table[name] for name in table.dtype.names}
        index = [field[0][1] for field in table.dtype.descr if isinstance(field[0], tuple)]
    else:
        rows = table.reshape(1 if table.ndim < 2 and like.features > 1 else len(table), -1)
        cells = {str(at): column for at, column in enumerate(rows.T)}
    has_header = list(cells) != [str(at) for at in range(len(cells))]
    names = match_columns(Heading("X", list(cells), has_header, index), like, log)
    if names and like.columns:
        wanted = {names[column.name]: column for column in like.columns}
    else:
        aside = {*index, *like.left_out, like.label}
        wanted = {
            own: Column(name=own)
            for name, own in (names or dict(zip(cells, cells, strict=True))).items()
            if name not in aside
        }
    gaps = like.missing if log.options.missing is None else log.options.missing
    gaps = None if gaps is None else [gap.strip().lower() for gap in gaps]
    x = np.stack([_values(cells[name], column, gaps, log) for name, column in wanted.items()], 1)
    return Examples(name="X", x=x, columns=list(wanted.values()))


def spellings(cells: Array) -> list[str]:
    """Each cell as text, in the form that is compared with a category's name."""
    texts = (unicodedata.normalize("NFC", text).strip() for text in cells.astype(str).tolist())
    return [re.sub(r"^(-?\d+)\.0$", r"\1", text) for text in texts]


def _values(cells: Array, column: Column, gaps: list[str] | None, log: Log) -> Array:
    """Numbers, or positions among the categories, with NaN for a gap."""
    if cells.dtype.kind in "biuf" and not column.categories and not gaps:
        return cells
    distinct, places = np.unique(cells, return_inverse=True)
    usual = GAPS if column.categories else NUMBER_GAPS
    blank = {"", "nan"} if cells.dtype.kind == "f" else {""}
    blank |= usual if gaps is None else set(gaps)
    texts = spellings(distinct)
    found = [text for text in texts if text.lower() not in blank]
    meant: dict[str, Any]
    if column.categories:
        meant = category_codes(found, column.categories)
        if new := [text for text in found if meant[text] < 0]:
            warn_of_unseen(column.name, new, log)
    else:
        meant = {text: _number(text, column.name) for text in found}
    return np.array([meant.get(text, np.nan) for text in texts], np.float64)[places]


def _number(text: str, column: str) -> float:
    with suppress(ValueError):
        return _TRUTH[text.lower()] if text.lower() in _TRUTH else float(text)
    raise InvalidInput(
        f"The column {column!r} holds numbers, but has {text[:80]!r}. Correct it, or list it in `missing` "
        "to make it a gap."
    )
