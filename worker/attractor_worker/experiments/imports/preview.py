"""What was read: sizes, classes, columns, and a contact sheet or the first rows."""

import numpy as np
import torch

from attractor.display.words import counted
from attractor.records.dataset import DatasetRecord
from attractor.records.figure import Images
from attractor_models.accel.threads import slices
from attractor_worker.data.arrays import Arrays, unpack_names
from attractor_worker.data.readers.picture import SUFFIX
from attractor_worker.experiments.output import Output
from attractor_worker.experiments.pictures import Row, part_of, pictures
from attractor_worker.experiments.tables import by_columns, rows_table

_ROWS, _COLUMNS = 10, 40
_SHEET_WIDTH, _SHEET_ROWS = 10, 4


def describe(record: DatasetRecord, arrays: Arrays) -> Output:
    what = f"{counted(record.rows, 'row')} of {counted(record.features, 'column')}"
    if record.shape:
        what = f"{counted(record.rows, 'image')} of {record.picture_size} pixels"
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
        dataset=record,
    )
    if record.classes:
        output.tables["classes"] = by_columns("Classes", {"class": record.classes, "rows": record.counts})
    if record.shape:
        output.figures["preview"] = _contact_sheet(record, arrays)
    else:
        title = "The first rows" + part_of(_COLUMNS, record.features, "columns")
        first = rows_table(title, arrays.x[:_ROWS, :_COLUMNS], record)
        if arrays.y is not None:
            first.columns.insert(0, record.label or "label")
            for row, y in zip(first.rows, arrays.y, strict=False):
                row.insert(0, record.classes[y])
        output.tables["first_rows"] = first
    return output


def _contact_sheet(record: DatasetRecord, arrays: Arrays) -> Images:
    """The classes take turns, so that a set sorted by class shows them all."""
    count, y = _SHEET_WIDTH * _SHEET_ROWS, arrays.y
    shown = np.arange(min(count, record.rows))
    names = [] if arrays.names is None else unpack_names(arrays.names[shown])
    captions = [SUFFIX.sub("", name) for name in names]
    if y is not None:
        each = max(1, count // len(record.classes))
        shown = np.concatenate(
            [np.flatnonzero(y == at)[:each] for at in range(min(count, len(record.classes)))]
        )
        captions = [str(record.classes[at]) for at in y[shown]]
    background, ink = record.scale or (0, 1)
    shares = (arrays.x[shown].astype(np.float32) - background) / (ink - background)
    levels = torch.tensor(np.nan_to_num(shares))
    strips = [Row("", levels[line], None, captions[line]) for line in slices(len(shown), _SHEET_WIDTH)]
    return pictures("What was read" + part_of(len(shown), record.rows, "pictures", "showing"), strips, record)
