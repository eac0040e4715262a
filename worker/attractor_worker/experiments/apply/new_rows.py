"""New rows from an upload, a data set or the spec itself, laid out as the model's training rows were."""

from collections.abc import Container, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from attractor.errors import InvalidInput
from attractor.plan.apply import takes_test_rows
from attractor.plan.imports import check_size
from attractor.records.dataset import Column, DatasetRecord
from attractor.records.table import Cell, Table
from attractor.specs.apply import Apply
from attractor.specs.data import Data
from attractor.specs.imports import Reading, for_targets
from attractor_models.preprocessing import layout
from attractor_models.preprocessing.conform import Conversion, conform
from attractor_worker.data.arrays import Array, unpack_names
from attractor_worker.data.intake.identifiers import origins_of
from attractor_worker.data.intake.sources import Source, read_rows, resolve
from attractor_worker.data.intake.subjects import group_numbers
from attractor_worker.data.intake.table import tabulate
from attractor_worker.data.lazy_cells import LazyCells
from attractor_worker.data.origins import Columns, Origins
from attractor_worker.data.readers.base import Block, Reader, Sheet
from attractor_worker.data.readers.header import typed_sheet
from attractor_worker.data.readers.npy import as_series
from attractor_worker.data.rows import Rows
from attractor_worker.experiments.context import Context
from attractor_worker.experiments.tables import by_columns
from attractor_worker.experiments.uploads import opened


@dataclass(frozen=True)
class NewRows:
    block: Block
    reader: Reader
    conversion: Conversion | None
    index: Array  # In the file or the data set, from 0.
    origins: Origins
    subjects: Array | None = None
    dataset: str | None = None  # The id of the set whose training rows these are.
    blank: Array | None = None  # Which pictures have nothing drawn in them.
    reframed: Container[int] = ()  # The positions of the pictures that framing changed.
    targets: Array | None = None  # For a memory of pairs, laid out as its own were.

    def table(self, title: str, answers: Columns) -> Table:
        """A table of the answers, with the columns that tell the user which row each answer belongs to."""
        names = self.origins._replace(lines=None, positions=None).columns({"row", *answers})
        places = self.origins._replace(ids=None, files=None).columns()
        return by_columns(title, Columns(row=LazyCells(self.index)) | names | answers | places)

    @cached_property
    def known_values(self) -> Array:
        return self.block.known_values


@contextmanager
def gathered(spec: Apply, like: DatasetRecord | None, context: Context) -> Iterator[NewRows]:
    """Reads the new rows. Without `like` they are codes, and are taken as they are.

    Uploaded files stay open inside the `with` block, because framing may read a picture again in full detail.
    """
    options = spec.read
    if not spec.restore and options.frame is None:
        options = options.model_copy(update={"frame": False})
    if not like:
        options = options.model_copy(update={"label": options.label or "none", "shape": "none"})
    if spec.uploads:
        with opened(spec.uploads, options, context) as (uploads, reader):
            yield _from_uploads(uploads, replace(reader, like=like))
    elif spec.data:
        yield _from_set(spec.data, Reader(options=options, like=like), context)
    else:
        yield _laid_out(_inline(spec.rows or [], like), Reader(options=options, like=like), upright=False)


def _laid_out(content: Block | Sheet, reader: Reader, *, upright: bool) -> NewRows:
    block = tabulate(content, reader) if isinstance(content, Sheet) else content
    layout.flatten(block, reader, check_size)
    return _described(block, reader, conform(block, reader, upright=upright) if reader.like else None)


def _described(block: Block, reader: Reader, conversion: Conversion | None) -> NewRows:
    subjects = None if block.groups is None else group_numbers(block.groups)
    return NewRows(block, reader, conversion, np.arange(len(block.x)), origins_of(block), subjects)


def _from_uploads(uploads: dict[str, Source], reader: Reader) -> NewRows:
    sources = resolve(uploads, reader)
    if "test" in sources:
        reader.warn("The upload has training rows and test rows. The training rows were used.")
    block = read_rows(sources["file"], sources.get("labels"), reader)
    conversion = conform(block, reader) if reader.like else None
    if reader.like and "mask" in sources:
        marked = _mask(sources["mask"], block, reader)
        block.unknown = marked if block.unknown is None else block.unknown | marked
    rows = _described(block, reader, conversion)
    return replace(rows, targets=_targets(sources["targets"], reader)) if "targets" in sources else rows


def _targets(source: Source, reader: Reader) -> Array:
    if not (reader.like and reader.like.targets):
        raise InvalidInput("This model holds no pairs. Leave this out.", field="targets")
    aside = replace(reader, options=for_targets(reader.options), like=reader.like.targets)
    block = read_rows(source, None, aside)
    conform(block, aside)
    return block.known_values


def _from_set(data: Data, reader: Reader, context: Context) -> NewRows:
    selection = context.select(data)
    record, like = selection.record, reader.like
    rows = selection.test if selection.test and takes_test_rows(record, data) else selection.train
    origins = selection.origins(rows)
    if record.test_rows:
        reader.note(f"These are {'test' if rows is selection.test else 'training'} rows of {record.name!r}.")
    labels = None if rows.y is None else pl.Series([str(label) for label in selection.classes]).gather(rows.y)
    targets = None
    if like and like.targets and record.targets and selection.arrays and rows is selection.train:
        assert selection.arrays.targets is not None
        aside = replace(reader, options=for_targets(reader.options), like=like.targets)
        own = Rows(selection.arrays.targets[rows.index], None, rows.index)
        targets = _laid_out(_content(own, record.targets, like.targets), aside, upright=True).known_values
    return replace(
        _laid_out(_content(rows, record, like, labels, origins.files), reader, upright=True),
        targets=targets,
        index=rows.index,
        origins=origins,
        subjects=selection.subjects(rows),
        dataset=record.id if rows is selection.train else None,
    )


def _content(
    rows: Rows,
    record: DatasetRecord,
    like: DatasetRecord | None,
    labels: pl.Series | None = None,
    files: Array | None = None,
) -> Block | Sheet:
    """Rows of the set `record`, as if they had just been read from its file."""
    if like and record.columns and like.columns and record.columns != like.columns and not record.shape:
        cells = _cells(rows.x, record.columns)
        if labels is not None and like.label and record.header:
            cells[like.label] = labels
        return Sheet(name=record.name, frame=pl.DataFrame(cells), header=record.header, typed=True)
    return Block(
        name=record.name,
        x=rows.x,
        labels=labels,
        names=None if files is None else unpack_names(files),
        shape=record.shape,
        scale=record.scale,
        dtype=record.dtype,
        pictures=record.source == "image",
        white=record.white or 255,
        columns=record.columns,
    )


def _cells(x: Array, columns: list[Column]) -> dict[str, pl.Series]:
    """Stored rows as a table again, to be matched with a model's other columns and categories."""
    return {
        column.name: pl.Series(column.categories).gather(cells.cast(pl.Int64)) if column.categories else cells
        for column, cells in zip(columns, map(as_series, x.T), strict=True)
    }


def _inline(rows: list[list[Cell]] | list[dict[str, Cell]], like: DatasetRecord | None) -> Block | Sheet:
    names = list(dict.fromkeys(name for row in rows if isinstance(row, dict) for name in row))
    cells = [[row.get(name) for name in names] if isinstance(row, dict) else row for row in rows]
    if len(set(map(len, cells))) > 1 or not cells[0]:
        raise InvalidInput(
            "Every row needs the same number of values, with null for an unknown one.", field="rows"
        )
    has_text = any(isinstance(cell, str) for row in cells for cell in row)
    if not names and not has_text:
        return Block(name="rows", x=np.array(cells, np.float64), dtype=like.dtype if like else None)
    columns = [
        pl.Series([cell if cell is None else str(cell) for cell in column], dtype=pl.String)
        if any(isinstance(cell, str | bool) for cell in column)
        else as_series(np.array(column, np.float64))
        for column in zip(*cells, strict=True)
    ]
    return typed_sheet("rows", columns, names)


def _mask(source: Source, block: Block, reader: Reader) -> Array:
    """True where a value is unknown. A folder's masks go to the images of the same names."""
    assert reader.like
    plain = reader.like.model_copy(
        update={
            "scale": (0, 1),
            "border": 0,
            "source": None,
            "white": None,
            "framing": None,
            "label": None,
            "left_out": {},
        }
    )
    options = Reading(label="none", transpose=reader.options.transpose)
    aside = replace(reader, options=options, like=plain, notes=[], warnings=[])
    mask = read_rows(source, None, aside)
    mask.scale = (0, 1)  # An array's values are taken as they are.
    conform(mask, aside)
    marked: Array = mask.x > 0.25 if mask.pictures else mask.x != 0
    if plain.channels > 1:  # A mask hides all channels of a pixel.
        marked = marked.reshape(len(marked), -1, plain.channels).any(2).repeat(plain.channels, 1)
    if mask.names and block.names and mask.pictures and set(block.names) <= set(mask.names):
        position = {name: at for at, name in enumerate(mask.names)}
        return marked[[position[name] for name in block.names]]
    if len(marked) not in (1, len(block.x)):
        message = (
            f"There are {len(marked):,} masks for {len(block.x):,} rows. Give one for all, or one for each."
        )
        raise InvalidInput(message, field="mask")
    return np.broadcast_to(marked, block.x.shape)
