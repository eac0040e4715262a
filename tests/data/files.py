"""Writes small files of each format, and reads them as an import does, without a service."""

import csv
import io
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import scipy.io
import xlsxwriter
import xlwt
from PIL import Image

from attractor.client.sources import parts
from attractor.records.dataset import DatasetRecord
from attractor.specs.data import Data
from attractor.specs.imports import Reading
from attractor_worker.data.arrays import Arrays
from attractor_worker.data.intake.dataset import assemble
from attractor_worker.data.readers.archives import indexed
from attractor_worker.data.readers.base import File, Reader
from attractor_worker.data.selection import select


class Read(NamedTuple):
    record: DatasetRecord
    arrays: Arrays

    @property
    def labels(self):
        return [self.record.classes[at] for at in self.arrays.y]

    @property
    def notes(self):
        return " ".join(self.record.notes)

    @property
    def names(self):
        return [column.name for column in self.record.columns]

    def select(self, split=True, seed=0, **data):
        return select(self.record, self.arrays, Data(**data), split=split, seed=seed)

    def rows(self):
        """The table as a person would write it: label first, categories as text, None for a gap."""

        def cell(column, value):
            return None if value != value else column.categories[int(value)] if column.categories else value

        rows = [list(map(cell, self.record.columns, row)) for row in self.arrays.x.tolist()]
        return [[label, *row] for label, row in zip(self.labels, rows, strict=True)]


def read(source, **options):
    """A source is bytes, or anything that the SDK takes."""
    sources = {"file": source} | {role: options.pop(role, None) for role in ("labels", "test", "test_labels")}
    with tempfile.TemporaryDirectory() as scratch:
        uploads = {
            role: _upload(role, each, Path(scratch)) for role, each in sources.items() if each is not None
        }
        return Read(*assemble(uploads, "sample", Reader(options=Reading(**options), scratch=Path(scratch))))


def _upload(role, source, folder):
    if isinstance(source, bytes):
        return File(f"{role}.dat", write(folder / role, source))
    files = [File(p.name, write(folder / p.field, b"".join(p.chunks()))) for p in parts(role, source)]
    return indexed(*files) if len(files) > 1 else files[0]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def as_csv(rows, delimiter=",", decimal=".", newline="\n", encoding="utf-8", **dialect):
    text = io.StringIO()
    cells = (
        [repr(cell).replace(".", decimal) if isinstance(cell, float) else cell for cell in row]
        for row in rows
    )
    csv.writer(text, delimiter=delimiter, lineterminator=newline, **dialect).writerows(cells)
    return text.getvalue().encode(encoding)


def as_xlsx(rows, top=0, left=0, **other_sheets):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"strings_to_formulas": False, "in_memory": True}) as book:
        for name, cells in (other_sheets | {"table": rows}).items():
            sheet = book.add_worksheet(name)
            for at, row in enumerate(cells):
                sheet.write_row(top + at, left, row)
    return content.getvalue()


def as_xls(rows):
    content, book = io.BytesIO(), xlwt.Workbook()
    sheet = book.add_sheet("table")
    for line, row in enumerate(rows):
        for at, cell in enumerate(row):
            sheet.write(line, at, cell)
    book.save(content)
    return content.getvalue()


def as_frame(rows):
    return pl.DataFrame(rows[1:], schema=rows[0], orient="row", infer_schema_length=None)


def as_parquet(rows):
    content = io.BytesIO()
    as_frame(rows).write_parquet(content)
    return content.getvalue()


def as_arff(rows):
    def cell(value):
        return "?" if value is None else f"'{value}'" if isinstance(value, str) else repr(value)

    lines = ["% A comment", "@relation sample"]
    for name, *column in zip(*rows, strict=True):
        words = sorted({value for value in column if isinstance(value, str)})
        lines.append(f"@attribute\t'{name}' " + (f"{{{','.join(map(cell, words))}}}" if words else "numeric"))
    return "\n".join([*lines, "@data", *(",".join(map(cell, row)) for row in rows[1:])]).encode()


def as_idx(array):
    code = {"uint8": 8, "int16": 11, "float32": 13}[array.dtype.name]
    sizes = np.array(array.shape, ">u4").tobytes()
    return bytes([0, 0, code, array.ndim]) + sizes + array.astype(array.dtype.newbyteorder(">")).tobytes()


def as_npy(array):
    content = io.BytesIO()
    np.save(content, array)
    return content.getvalue()


def as_npz(**arrays):
    content = io.BytesIO()
    np.savez_compressed(content, **arrays)
    return content.getvalue()


def as_mat(**variables):
    content = io.BytesIO()
    scipy.io.savemat(content, variables, do_compression=True)
    return content.getvalue()


def as_picture(image, format="PNG", **options):
    content = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(content, format, **options)
    return content.getvalue()


def symbols(count, side=16, seed=0):
    """(count, side, side) bool: blocky shapes with a clear border, which survive scaling."""
    blocks = np.pad(np.random.default_rng(seed).random((count, 6, 6)) < 0.5, ((0, 0), (1, 1), (1, 1)))
    return blocks.repeat(side // 8, 1).repeat(side // 8, 2)


def black_on_white(symbol):
    return np.where(symbol, 0, 255).astype(np.uint8)


def birds(count=60, seed=0):
    """A header and rows, sorted by class, with a category column and gaps."""
    random, rows = np.random.default_rng(seed), [["Species", "island", "bill", "mass"]]
    for at in range(count):
        kind = 3 * at // count
        island = None if at % 11 == 5 else ["Île Verte", "Søndre"][at % 2]
        bill = None if at % 13 == 7 else round(35 + 6 * kind + random.normal(), 1)
        rows.append(
            [["Adélie", "Gentoo", "King"][kind], island, bill, int(random.normal(3500 + 900 * kind, 150))]
        )
    return rows
