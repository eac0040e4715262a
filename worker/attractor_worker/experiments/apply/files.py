"""Patterns as files that a user can open: PNGs in a zip, or a table."""

import io
import re
import zipfile
from collections.abc import Iterable
from itertools import zip_longest

import imagecodecs
import numpy as np

from attractor.records.dataset import DatasetRecord, Shape
from attractor_models.preprocessing.sequences import are_sequences, as_sequences
from attractor_worker.data.arrays import Array
from attractor_worker.data.readers.picture import SUFFIX
from attractor_worker.experiments.output import Output
from attractor_worker.experiments.tables import rows_table

_MOST_CELLS = 2**22
# The limit for rows that came as an array. Writing more as text would take longer than recalling them.
_MOST_ARRAY_CELLS = 2**16
_UNSAFE = re.compile(r'[\x00-\x1f\x7f-\x9f<>:"|?*]')


def add_patterns(
    output: Output, name: str, x: Array, record: DatasetRecord, ids: Iterable[object] = ()
) -> None:
    """Rows of a table come back as one, with its column names and categories. Sequences also as FASTA."""
    if are_sequences(record):
        output.files[f"{name}.fasta"] = _fasta(name, x, record, ids)
    has_names = record.header or any(column.categories for column in record.columns or ())
    most = _MOST_ARRAY_CELLS if record.source in ("npy", "npz") else _MOST_CELLS
    if not record.shape and (has_names or x.size <= most):
        output.tables[name] = rows_table(name.capitalize(), x, record)


def _fasta(name: str, x: Array, record: DatasetRecord, ids: Iterable[object]) -> bytes:
    """Each sequence is headed by its id, on one line, or else is numbered."""
    return "".join(
        f">{' '.join(str(own).split()) or f'{name}_{at}'}\n{sequence}\n"
        for at, (sequence, own) in enumerate(zip_longest(as_sequences(x, record), ids, fillvalue=""), 1)
    ).encode()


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


def png_zip(names: Iterable[str], rows: Array, shape: Shape, white: float) -> bytes:
    """rows: from 0 for black to `white`. Pictures of over 8 bits are written with 16."""
    is_deep = white > 255 or (rows.dtype.kind == "f" and white == 1)
    dtype = np.uint16 if is_deep else np.uint8
    full = np.iinfo(dtype).max
    factor = 1 if 255 <= white <= full or not is_deep else full / white
    content, levels = io.BytesIO(), (rows * np.float32(factor)).round().clip(0, full).astype(dtype)
    with zipfile.ZipFile(content, "w") as archive:
        for name, row in zip(names, levels, strict=True):
            archive.writestr(zipfile.ZipInfo(name), imagecodecs.png_encode(row.reshape(shape)))
    return content.getvalue()
