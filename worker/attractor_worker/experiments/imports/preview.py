"""What was read: sizes, classes, columns, and a contact sheet or the first rows."""

import numpy as np
import torch

from attractor.records.dataset import DatasetRecord
from attractor.records.figure import Images
from attractor.records.table import Cell, Table
from attractor_worker.data.arrays import Array, Arrays, unpack_names
from attractor_worker.data.readers.base import counted
from attractor_worker.experiments.output import Output
from attractor_worker.experiments.pictures import Row, pictures

_ROWS, _COLUMNS = 10, 40
_SHEET_WIDTH, _SHEET_ROWS = 10, 4


def describe(record: DatasetRecord, arrays: Arrays) -> Output:
    what = f"{counted(record.rows, 'row')} of {counted(record.features, 'column')}"
    if record.shape:
        what = f"{counted(record.rows, 'image')} of {record.shape[0]}x{record.shape[1]} pixels"
    classes = f" in {counted(len(record.classes), 'class')}" if record.classes else ", without labels"
    tests = f", and {counted(record.test_rows, 'test row')}" if record.test_rows else ""
    output = Output(
        summary=f"Added {record.name!r}: {what}{classes}{tests}.",
        metrics={
            "rows": record.rows,
            "test_rows": record.test_rows,
            "features": record.features,
            "classes": len(record.classes),
        },
        notes=list(record.notes),
        dataset=record,
    )
    if record.classes:
        counts: list[list[Cell]] = [
            [label, count] for label, count in zip(record.classes, record.counts, strict=True)
        ]
        output.tables["classes"] = Table(title="Classes", columns=["class", "rows"], rows=counts)
    if record.shape:
        output.figures["preview"] = _contact_sheet(record, arrays)
    else:
        first = rows_table("The first rows", arrays.x[:_ROWS, :_COLUMNS], record)
        if arrays.y is not None:
            first.columns.insert(0, record.label or "label")
            for row, y in zip(first.rows, arrays.y, strict=False):
                row.insert(0, record.classes[y])
        output.tables["first_rows"] = first
    return output


def rows_table(title: str, x: Array, record: DatasetRecord) -> Table:
    """Rows as stored, with their column names and categories."""
    columns = (record.columns or [])[: x.shape[1]]
    rows: list[list[Cell]] = [[None if cell != cell else cell for cell in row] for row in x.tolist()]
    for at, column in enumerate(columns):
        for row, code in zip(rows, x[:, at], strict=True) if column.categories else ():
            row[at] = column.categories[int(code)] if column.categories and code >= 0 else None
    names = [column.name for column in columns] or [str(at) for at in range(x.shape[1])]
    return Table.model_construct(title=title, columns=names, rows=rows)


def _contact_sheet(record: DatasetRecord, arrays: Arrays) -> Images:
    """The classes take turns, so that a set sorted by class shows them all."""
    count, y = _SHEET_WIDTH * _SHEET_ROWS, arrays.y
    shown = np.arange(min(count, record.rows))
    captions = unpack_names(arrays.names[shown]) if arrays.names is not None else []
    if y is not None:
        each = max(1, count // len(record.classes))
        shown = np.concatenate(
            [np.flatnonzero(y == at)[:each] for at in range(min(count, len(record.classes)))]
        )
        captions = [str(record.classes[at]) for at in y[shown]]
    low, high = sorted(record.scale or (0, 1))  # As a person sees them, whichever is the ink.
    levels = torch.tensor(np.nan_to_num((arrays.x[shown].astype(np.float32) - low) / (high - low)))
    strips = [
        Row("", levels[start : start + _SHEET_WIDTH], None, captions[start : start + _SHEET_WIDTH])
        for start in range(0, len(shown), _SHEET_WIDTH)
    ]
    return pictures("What was read", strips, record.shape)
