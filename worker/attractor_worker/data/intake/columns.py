"""Which of a table's columns is the label, and which are worth learning from."""

import math
import re
from collections.abc import Sequence

import polars as pl

from attractor.errors import InvalidInput
from attractor.specs.base import suggest
from attractor_worker.data.intake.cells import Cells
from attractor_worker.data.readers.base import Reader, Sheet
from attractor_worker.data.readers.header import name_key

_LEAST_PIXELS = 64
_MOST_CATEGORIES = 1000
_LABELS = ("label", "class", "target", "labels")
_IDENTIFIER = re.compile(
    r"(.* )?id|index|idx|row( ?(no|nr|num|number|name|names))?|no|nr|#|unnamed: 0|index level 0"
)
_DATE = (
    r"^(\d{4}([-/.]\d\d?){2}|\d{4}-\d\d$|(\d\d?[-/.]){2}(\d\d){1,2}\b"  # In figures,
    r"|\d\d?[- ]\pL{3,9}[- ]\d{2,4}|\d\d?:\d\d)"  # with the month's name, or a time of day.
)
_EMPTY = "is empty"


def find_column(wanted: str, names: Sequence[str], file: str, field: str) -> str:
    """By name, in any case, or else by position."""
    alike = [name for name in names if name_key(name) == name_key(wanted)]
    if wanted in names or (len(alike) == 1 and not wanted.startswith("-")):
        return wanted if wanted in names else alike[0]
    if re.fullmatch(r"-?\d{1,9}", wanted) and -len(names) <= int(wanted) < len(names):
        return names[int(wanted)]
    raise InvalidInput(f"{file!r} has no column {wanted!r}. {suggest(wanted, names)}", field=field)


def is_square_image(values: int) -> bool:
    return values >= _LEAST_PIXELS and math.isqrt(values) ** 2 == values


def stems(names: Sequence[str]) -> set[str]:
    """Names without their digits. Columns of pixels share one."""
    return set(re.sub(r"\d", "", "\n".join(names)).split("\n"))


def choose_label(sheet: Sheet, reader: Reader) -> str | None:
    names = sheet.frame.columns
    if wanted := reader.options.label:
        is_none = wanted == "none" and wanted not in names
        return None if is_none else find_column(wanted, names, sheet.name, "label")
    lowered = {name.lower(): name for name in names}
    usual = next((lowered[name] for name in _LABELS if name in lowered), None)
    label = sheet.label or usual or _beside_pixels(sheet.frame, reader) or _lone_words(sheet)
    if label:
        reader.note(f"The column {label!r} was taken for the label. `label` names another, or `none`.")
    return label


def _beside_pixels(frame: pl.DataFrame, reader: Reader) -> str | None:
    """The first or last column, where there is one more than an image has pixels."""
    pixels = reader.like.features if reader.like else math.prod(reader.options.size or (0,))
    one_over = frame.width - 1 == pixels > 0 or is_square_image(frame.width - 1)
    if not one_over or len(stems(frame.columns)) > 2:
        return None
    # A corner pixel is constant, or has more levels than labels do.
    return min(frame[:, 0], frame[:, -1], key=lambda end: n if (n := end.n_unique()) > 1 else math.inf).name


def _lone_words(sheet: Sheet) -> str | None:
    """Without a header: the only column of words, if it is the first or the last."""
    names = sheet.frame.columns
    if sheet.header or len(names) == 1:
        return None
    words = [text.name for text in sheet.frame.select(pl.col(pl.String)) if text.str.contains(r"^\D+$").all()]
    return words[0] if words in ([names[0]], [names[-1]]) else None


def choose_features(
    sheet: Sheet, label: str | None, cells: Cells, reader: Reader
) -> tuple[dict[str, pl.Series], str | None]:
    """The kept columns, as numbers or as text for categories; and a left-out one that tells rows apart."""
    names = sheet.frame.columns
    keep, drop, nominal = (
        {find_column(name, names, sheet.name, field) for name in getattr(reader.options, field)}
        for field in ("keep", "drop", "categories")
    )
    kept, unfit = {}, {}
    for at, (name, column) in enumerate(zip(names, sheet.frame, strict=True)):
        if name == label or name in drop:
            continue
        numbers = None if name in nominal or name in sheet.nominal else cells.numbers(column)
        kept[name] = cells.categories(column) if numbers is None else numbers
        # Among pixels, only an outer column can be a row number.
        is_inner = len(names) > _LEAST_PIXELS and 1 < at < len(names) - 1 and numbers is not None
        if not (name in keep or name in nominal or is_inner):
            unfit[name] = _why_unfit(kept[name], leads=sheet.header and at == 0)
    unfit = {name: why for name, why in unfit.items() if why}
    if len(unfit) == len(kept):
        unfit = {name: why for name, why in unfit.items() if why == _EMPTY}
    if len(unfit) == len(kept):
        raise InvalidInput(f"{sheet.name!r} has no column beside the label. Check its `delimiter`.")
    for name, why in unfit.items():
        reader.note(f"The column {name!r} was left out: it {why}. `keep` keeps it.")
    identifier = next((name for name in unfit if kept[name].n_unique() == len(kept[name])), None)
    return {name: column for name, column in kept.items() if name not in unfit}, identifier


def _why_unfit(column: pl.Series, *, leads: bool) -> str | None:
    """Why a column would teach a model only which row is which."""
    if column.dtype.is_float() and (column.head(100).drop_nans() % 1 > 0).any():
        return None  # Measurements, known without a pass over a long column.
    if not (column.drop_nans() if column.dtype.is_float() else column).count():
        return _EMPTY
    named = _IDENTIFIER.fullmatch(name_key(re.sub(r"(?<=[a-z])(?=I[dD]$)", " ", column.name)))
    rows = len(column)
    if column.dtype == pl.String:
        distinct = column.n_unique()
        if column.drop_nulls().head(100).str.contains(_DATE).all():
            return "holds dates or times, which new rows will not repeat"
        if distinct == rows and rows >= (2 if named else 10):
            return "has a different text in every row, as names do"
        if distinct > _MOST_CATEGORIES:
            return f"has {distinct:,} different texts, too many for categories"
    elif column.dtype != pl.Boolean and not column.has_nulls() and rows >= 3:
        values = column.to_numpy()
        span = float(values.max()) - float(values.min()) + 1
        counts_up = span == rows and (rows >= 10 or (leads and column.name == "0"))
        if (named or counts_up) and (values == values.round()).all() and column.n_unique() == rows:
            return "numbers the rows, and in a sorted sheet that alone gives the class away"
    return None
