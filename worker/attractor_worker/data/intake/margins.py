"""What stands in a sheet but is not data."""

import re
from dataclasses import replace

import polars as pl

from attractor.errors import InvalidInput
from attractor_worker.data.intake.cells import tidy
from attractor_worker.data.readers.base import Reader, Sheet, counted, some

_TOTAL = re.compile(r"(?i)(grand )?(totals?|sum|summe|gesamt|average|mean):?")


def without_margins(sheet: Sheet, reader: Reader) -> Sheet:
    """Without blank rows, nameless blank columns, and a total or a remark at the foot."""
    schema = sheet.frame.schema
    texts = [name for name, dtype in schema.items() if not (dtype.is_numeric() or dtype == pl.Boolean)]
    frame = sheet.frame.with_columns(tidy(sheet.frame[name]) for name in texts) if texts else sheet.frame
    if sheet.typed and frame.height:
        return replace(sheet, frame=frame)
    frame, lines = _without_blank_columns(frame, sheet, reader), sheet.lines
    if frame.width and all(column.null_count() for column in frame):
        is_filled = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
        frame, lines = frame.filter(is_filled), None if lines is None else lines[is_filled.to_numpy()]
    while frame.height > 2 and frame.width > 1 and (remark := _footnote(frame)):
        reader.note(f"The row {some([remark])} at the foot of {sheet.name!r} is not data, and was left out.")
        frame = frame.head(-1)
    if not frame.height:
        raise InvalidInput(f"{sheet.name!r} has no rows of data. Check the export that made it.")
    return replace(sheet, frame=frame, lines=None if lines is None else lines[: frame.height])


def _footnote(frame: pl.DataFrame) -> str | None:
    """The last row's first text, if it stands alone or names a total, and no other row has it."""
    (at, first), *others = [(at, cell) for at, cell in enumerate(frame.row(-1)) if cell is not None]
    is_remark = isinstance(first, str) and ((not others and frame.width > 2) or _TOTAL.fullmatch(first))
    return first if is_remark and (frame[:, at] == first).sum() == 1 else None


def _without_blank_columns(frame: pl.DataFrame, sheet: Sheet, reader: Reader) -> pl.DataFrame:
    blank = [at for at, column in enumerate(frame) if column.name == str(at) and not column.count()]
    if (like := reader.like) and not sheet.header and frame.width <= like.features + len(like.left_out):
        # In a few new rows, a whole column may be gaps. Only a separator at the end of each line is not one.
        blank = [at for at in blank if at == frame.width - 1 >= like.features]
    if not blank or len(blank) == frame.width:
        return frame
    frame = frame.drop(map(str, blank))
    if not sheet.header:
        frame.columns = [str(at) for at in range(frame.width)]
        reader.note(
            f"Left out {counted(len(blank), 'blank column')} of {sheet.name!r}. Positions count the others."
        )
    return frame
