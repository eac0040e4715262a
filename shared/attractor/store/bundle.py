"""A result's arrays, tables, figures and files in one uncompressed zip, so that one sync saves all."""

import zipfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import IO, Any

import numpy as np
from pydantic import BaseModel, TypeAdapter
from pydantic_core import from_json, to_json

from attractor.checksums import Damaged
from attractor.records.base import FORMAT
from attractor.records.figure import Figure
from attractor.records.table import Cell, Table

_CHUNK = 2**20
_TABLE_CHUNK = 2**15  # Turning this into CSV holds the GIL for about two milliseconds.
_ROWS = b',"rows":['


def write(
    path: Path,
    arrays: Mapping[str, Any],
    tables: Mapping[str, Table],
    figures: Mapping[str, BaseModel],
    files: Mapping[str, bytes],
) -> None:
    with zipfile.ZipFile(path, "w") as bundle:
        bundle.comment = f"format {FORMAT}".encode()
        for name, array in arrays.items():
            with bundle.open(f"arrays/{name}", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
        for name, table in tables.items():
            with bundle.open(f"tables/{name}", "w", force_zip64=True) as member:
                member.writelines(_as_json(table))
        for name, figure in figures.items():
            bundle.writestr(f"figures/{name}", figure.model_dump_json())
        for name, content in files.items():
            bundle.writestr(f"files/{name}", content)


def _as_json(table: Table) -> Iterator[bytes]:
    yield to_json({"title": table.title, "columns": table.columns})[:-1] + _ROWS
    for turn, rows in enumerate(table.batches()):
        yield (b"," if turn else b"") + to_json(rows, inf_nan_mode="null")[1:-1]
    yield b'],"omitted":0}'


def read(path: Path, member: str, size: int = _CHUNK) -> Iterator[bytes]:
    """The member is opened at once, so that a fault is known before a response has begun."""
    with zipfile.ZipFile(path) as bundle:  # An open member keeps the file open.
        try:
            return _chunks(bundle.open(member), size)
        except KeyError:
            raise Damaged(path, f"it lacks {member}") from None


def _chunks(content: IO[bytes], size: int) -> Iterator[bytes]:
    with content:
        while chunk := content.read(size):
            yield chunk


def read_rows(path: Path, name: str) -> Iterator[list[list[Cell]]]:
    """A table's rows, in batches."""
    return _rows_in(read(path, f"tables/{name}", _TABLE_CHUNK))


def _rows_in(chunks: Iterator[bytes]) -> Iterator[list[list[Cell]]]:
    """The JSON is cut between rows. A cut inside a cell's text does not parse, and waits for more."""
    text = b""
    while _ROWS not in text:
        text += next(chunks)
    text = text.partition(_ROWS)[2]
    for chunk in chunks:
        text += chunk
        whole, cut, rest = text.rpartition(b"],[")
        with suppress(ValueError):
            if cut:
                rows, text = from_json(b"[" + whole + b"]]"), b"[" + rest
                yield rows
    yield from_json(b'{"rows":[' + text)["rows"]


def read_figure(path: Path, name: str) -> Figure:
    return _figure_type().validate_json(b"".join(read(path, f"figures/{name}")))


@cache
def _figure_type() -> TypeAdapter[Figure]:
    return TypeAdapter(Figure)
