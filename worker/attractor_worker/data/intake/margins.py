"""Removes the parts of a sheet that are not data, such as totals and remarks."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from attractor.display.words import counted, some
from attractor.errors import InvalidInput
from attractor_worker.data.intake.cells import tidy
from attractor_worker.data.readers.base import Reader, Sheet

_SUMMARY = re.compile(
    r"(?i)((grand |sub-?)?totals?|sum|summe|gesamt|average|avg\.?|mean|mittelwert|median|variance"
    r"|std?\.? ?dev\.?|std|standard (deviation|error)):?"
)
# These words can also be names or codes in real data. They mark a summary only if the row's numbers are one,
# or if the row lies below a sure summary.
_MAYBE_SUMMARY = re.compile(r"(?i)(s\.?[de]\.?|sem|cv|var|min\.?|max\.?|m..imum|range|n|count|all|\d\d%):?")
_SUBTOTAL = r"(?i)\b((sub-?)?total|sum|summe|ergebnis|average|mean|mittelwert)\b"
_WORD = re.compile(r"[^\W\d_]{2}")
_FOOT_ROWS = 12


def without_margins(sheet: Sheet, reader: Reader) -> Sheet:
    """Removes blank rows, nameless blank columns, repeated headers, and totals or remarks at the foot."""
    schema = sheet.frame.schema
    texts = [name for name, dtype in schema.items() if not (dtype.is_numeric() or dtype == pl.Boolean)]
    frame = sheet.frame.with_columns(tidy(sheet.frame[name]) for name in texts) if texts else sheet.frame
    if sheet.typed and frame.height:
        return replace(sheet, frame=frame)
    frame, lines = _without_blank_columns(frame, sheet, reader), sheet.lines
    if frame.width and all(column.null_count() for column in frame):
        is_filled = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
        frame, lines = frame.filter(is_filled), None if lines is None else lines[is_filled.to_numpy()]
    if sheet.header and (is_header := _repeated_headers(frame)) is not None:
        reader.note(f"The header is repeated among the rows of {sheet.name!r}. The repeats were left out.")
        frame, lines = frame.filter(~is_header), None if lines is None else lines[~is_header.to_numpy()]
    if (is_subtotal := _subtotals(frame)) is not None:
        reader.note(f"Left out {counted(int(is_subtotal.sum()), 'row')} of subtotals in {sheet.name!r}.")
        frame, lines = frame.filter(~is_subtotal), None if lines is None else lines[~is_subtotal.to_numpy()]
    while frame.width > 1 and (foot := _foot(frame)):
        for text in foot:
            reader.note(
                f"The row {some([text])} at the foot of {sheet.name!r} is not data, and was left out."
            )
        frame = frame.head(-len(foot))
    if not frame.height:
        raise InvalidInput(f"{sheet.name!r} has no rows of data. Check the export that made it.")
    return replace(sheet, frame=frame, lines=None if lines is None else lines[: frame.height])


def _repeated_headers(frame: pl.DataFrame) -> pl.Series | None:
    """A mask of the rows that repeat the header, as files that were joined have. None if there is none."""
    if frame.width < 2 or any(dtype != pl.String for dtype in frame.dtypes):
        return None
    if not (frame[:, -1] == frame.columns[-1]).any():
        return None
    is_header = frame.select(pl.all_horizontal(pl.col(name).eq_missing(name) for name in frame.columns[1:]))
    return is_header.to_series() if is_header.to_series().any() else None


def _subtotals(frame: pl.DataFrame) -> pl.Series | None:
    """A mask of the rows such as `North Total` that sum up each group. The last group's is near the foot."""
    last = frame.tail(3).select(pl.col(pl.String).str.contains(_SUBTOTAL).any())
    for name in (column.name for column in last if column[0]):
        is_named = frame[name].str.contains(_SUBTOTAL).fill_null(False)
        ends = is_named.arg_true().head(_FOOT_ROWS).to_list()
        groups = zip([-1, *ends], ends, strict=False)
        borne_out = sum(_summarises(frame[start + 1 : end], frame.row(end), True, 2) for start, end in groups)
        if borne_out >= max(2, len(ends) / 2):
            return is_named
    return None


def _foot(frame: pl.DataFrame) -> list[str]:
    """The caption of each of the last rows that are not data.

    Each caption occurs only once in its column. The topmost of these rows must be a remark with no other
    cells, be captioned as a summary, or hold a statistic of the rows above it.
    """
    captions: list[str] = []
    found, are_named = 0, True
    for row in range(frame.height - 1, max(1, frame.height - 1 - _FOOT_ROWS), -1):
        cells = [(at, cell) for at, cell in enumerate(frame.row(row)) if cell is not None]
        (at, text), *others = sorted(cells, key=lambda cell: not _WORD.search(str(cell[1])))
        if not isinstance(text, str):
            break
        is_sure = bool((not others and frame.width > 2) or _SUMMARY.fullmatch(text))
        is_named = is_sure or bool(_MAYBE_SUMMARY.fullmatch(text))
        above = frame[:, at].head(min(row, 1000))
        if not (is_named or 2 * above.n_unique() <= len(above)) or (frame[:, at] == text).sum() > 1:
            break
        captions.insert(0, text)
        if (is_sure and are_named) or _summarises(frame.head(row), frame.row(row), is_named):
            found = len(captions)
        are_named = are_named and is_named
    return captions[len(captions) - found :]


def _summarises(above: pl.DataFrame, row: tuple[object, ...], is_named: bool, fewest: int = 5) -> bool:
    """Whether the row's numbers are all one statistic of their columns, to the digits that they show."""
    written = _numbers(pl.Series([str(cell) for cell in row]))
    columns = written.is_not_null().arg_true()[:16]
    if len(columns) < 2 or above.height < fewest:
        return False
    decimals = max(len(str(written[at]).removesuffix(".0").partition(".")[2]) for at in columns)
    # With few digits, an ordinary row may well equal the rounded mean.
    rounding, matches = 0.51 * 10.0**-decimals if decimals > 1 or is_named else 0, []
    for at in columns:
        values = _numbers(above[:, at])
        statistics = [values.sum(), values.mean(), values.std(), values.std(0)]
        statistics += [values.min(), values.max(), values.count()] if is_named else []
        if not is_named and not np.array(values.std(), float) > 10 * rounding:
            return False
        matches.append(np.isclose(np.array(statistics, float), written[at], rtol=1e-9, atol=rounding))
    return bool(np.all(matches, 0).any())


def _numbers(column: pl.Series) -> pl.Series:
    plain = column.str.replace(",", ".") if column.dtype == pl.String else column
    return plain.cast(pl.Float64, strict=False)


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
            f"Left out {counted(len(blank), 'blank column')} of {sheet.name!r}. Column positions count only "
            "the remaining columns."
        )
    return frame
