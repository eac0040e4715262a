"""Patterns as files that a user can open: PNGs in a zip, or a table."""

import io
import re
import zipfile
from collections.abc import Iterable

import numpy as np
from PIL import Image
from torch import Tensor

from attractor.records.dataset import DatasetRecord
from attractor_models.preprocessing.coder import Coder
from attractor_worker.data.arrays import Array
from attractor_worker.data.readers.picture import SUFFIX
from attractor_worker.experiments.output import Output
from attractor_worker.experiments.recall import in_own_units
from attractor_worker.experiments.tables import rows_table

_MOST_CELLS = 2**22
_UNSAFE = re.compile(r'[\x00-\x1f\x7f-\x9f<>:"|?*]')


def as_written(coded: Tensor, coder: Coder) -> Array:
    """In the user's own units. A table's numbers lose the digits that are only float32's rounding."""
    x = in_own_units(coded, coder)
    if x.dtype.kind != "f" or coder.record.scale:
        return x
    first_inputs = np.unique(coder.source, return_index=True)[1]
    sizes = np.maximum(coder.span, np.abs(coder.fill - coder.offset))[first_inputs]
    steps = 10.0 ** (5 - np.floor(np.log10(sizes)))
    rounded: Array = (x * steps).round() / steps
    return rounded


def add_patterns(output: Output, name: str, x: Array, record: DatasetRecord) -> None:
    """Rows of a table come back as one, with its column names and categories."""
    has_names = record.header or any(column.categories for column in record.columns or ())
    if not record.shape and (has_names or x.size <= _MOST_CELLS):
        output.tables[name] = rows_table(name.capitalize(), x, record)


def png_names(names: Iterable[str]) -> list[str]:
    """Each file's own name, made safe to unpack on any system, and distinct whatever the case."""
    taken: dict[str, str] = {}
    for name in names:
        parts = _UNSAFE.sub("_", SUFFIX.sub("", name)).replace("\\", "/").split("/")
        short = [part.encode()[:240].decode(errors="ignore") for part in parts if part.strip(". ")]
        stem = "/".join(short) or "image"
        safe, copy = f"{stem}.png", 1
        while safe.casefold() in taken:
            copy += 1
            safe = f"{stem} ({copy}).png"
        taken[safe.casefold()] = safe
    return list(taken.values())


def png_zip(names: Iterable[str], greys: Array, shape: tuple[int, int]) -> bytes:
    """greys: (n, pixels), from 0 for black to 255 for white."""
    content, levels = io.BytesIO(), greys.astype(np.float32).round().clip(0, 255).astype(np.uint8)
    with zipfile.ZipFile(content, "w") as archive:
        for name, row in zip(names, levels, strict=True):
            picture = io.BytesIO()
            Image.fromarray(row.reshape(shape)).save(picture, "PNG")
            archive.writestr(zipfile.ZipInfo(name), picture.getvalue())
    return content.getvalue()
