"""A result's arrays, tables, figures and files, as one uncompressed zip: one write to make durable."""

import zipfile
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, TypeAdapter

from attractor.records.base import FORMAT
from attractor.records.figure import Figure

_CHUNK = 2**20


def write(
    path: Path,
    arrays: Mapping[str, Any],
    tables: Mapping[str, BaseModel],
    figures: Mapping[str, BaseModel],
    files: Mapping[str, bytes],
) -> None:
    with zipfile.ZipFile(path, "w") as bundle:
        bundle.comment = f"format {FORMAT}".encode()
        for name, array in arrays.items():
            with bundle.open(f"arrays/{name}", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
        for folder, records in (("tables", tables), ("figures", figures)):
            for name, record in records.items():
                bundle.writestr(f"{folder}/{name}", record.model_dump_json())
        for name, content in files.items():
            bundle.writestr(f"files/{name}", content)


def read(path: Path, member: str) -> Iterator[bytes]:
    with zipfile.ZipFile(path) as bundle, bundle.open(member) as content:
        while chunk := content.read(_CHUNK):
            yield chunk


def read_figure(path: Path, name: str) -> Figure:
    return _figure_type().validate_json(b"".join(read(path, f"figures/{name}")))


@cache
def _figure_type() -> TypeAdapter[Figure]:
    return TypeAdapter(Figure)
