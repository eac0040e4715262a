"""A table's cells to rows of numbers: the label, the categories, and the columns that are left out."""

import math
import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from attractor.errors import InvalidInput
from attractor.plan.imports import check_size
from attractor.records.dataset import Column, DatasetRecord
from attractor.specs.base import suggest
from attractor_worker.data.arrays import Array
from attractor_worker.data.intake.cells import Cells, as_text, tidy
from attractor_worker.data.intake.labels import warn_of_lookalikes
from attractor_worker.data.readers.base import Block, Session, Sheet, counted, some
from attractor_worker.data.readers.header import name_key

LEAST_PIXELS = 64
_MOST_CATEGORIES = 1000
_LABELS = ("label", "class", "target", "labels")
_IDENTIFIER = re.compile(
    r"(.* )?id|index|idx|row( ?(no|nr|num|number|name|names))?|no|nr|#|unnamed: 0|index level 0"
)
_DATE = (
    r"^(\d{4}([-/.]\d\d?){2}|\d{4}-\d\d$|(\d\d?[-/.]){2}(\d\d){1,2}\b"  # In figures,
    r"|\d\d?[- ]\pL{3,9}[- ]\d{2,4}|\d\d?:\d\d)"  # with the month's name, or a time of day.
)
_TOTAL = re.compile(r"(?i)(grand )?(totals?|sum|summe|gesamt|average|mean):?")


def tabulate(sheet: Sheet, session: Session, *, grow: bool = False) -> Block:
    """With `session.like`, the columns are that layout's. `grow` adds the categories that it lacks."""
    sheet.frame = _without_margins(sheet, session)
    cells, like = Cells(sheet, session), session.like
    columns = {column.name: column for column in sheet.frame}
    block = Block(name=sheet.name, x=np.empty(0), header=sheet.header)
    if like and (names := _matched(sheet, like, session)):
        block.label, block.identifier = (names.get(name or "") for name in (like.label, like.identifier))
        if session.options.label:
            block.label = _label(sheet, columns, session)
        kept = {}
        for column in like.columns or [Column(name=name) for name in names if name not in like.left_out]:
            values = columns[names[column.name]].alias(column.name)
            parsed = cells.categories(values) if column.categories else cells.numbers(values, required=True)
            assert parsed is not None
            kept[column.name] = parsed
    else:
        block.label = _label(sheet, columns, session)
        kept = _features(sheet, columns, block, cells, session)
        block.left_out = {name: at for at, name in enumerate(columns) if name not in kept}
    block.labels = columns[block.label] if block.label else None
    if block.identifier:
        block.names = as_text(columns[block.identifier]).fill_null("").to_list() if like else None
    _fill(block, kept, session, grow)
    return block


def find_column(wanted: str, names: Sequence[str], field: str) -> str:
    """By name, in any case, or else by position."""
    alike = [name for name in names if name_key(name) == name_key(wanted)]
    if wanted in names or (len(alike) == 1 and not wanted.startswith("-")):
        return wanted if wanted in names else alike[0]
    if re.fullmatch(r"-?\d{1,9}", wanted) and -len(names) <= int(wanted) < len(names):
        return names[int(wanted)]
    raise InvalidInput(f"There is no column {wanted!r}. {suggest(wanted, names)}", field=field)


def _without_margins(sheet: Sheet, session: Session) -> pl.DataFrame:
    """Without blank rows, nameless blank columns, and a total or a remark at the foot."""
    schema = sheet.frame.schema
    texts = [name for name, dtype in schema.items() if not (dtype.is_numeric() or dtype == pl.Boolean)]
    frame = sheet.frame.with_columns(tidy(sheet.frame[name]) for name in texts) if texts else sheet.frame
    if sheet.typed and frame.height:
        return frame
    frame = _without_blank_columns(frame, sheet, session)
    if frame.width and all(column.null_count() for column in frame):
        frame = frame.filter(pl.any_horizontal(pl.all().is_not_null()))
    while frame.height > 2 and frame.width > 1:
        filled = [(at, cell) for at, cell in enumerate(frame.row(-1)) if cell is not None]
        at, first = filled[0]
        remark = len(filled) == 1 and frame.width > 2
        if (
            not isinstance(first, str)
            or not (remark or _TOTAL.fullmatch(first))
            or (frame[:, at] == first).sum() > 1
        ):
            break
        session.note(f"The row {some([first])} at the foot of {sheet.name!r} is not data, and was left out.")
        frame = frame.head(-1)
    if not frame.height:
        raise InvalidInput(f"{sheet.name!r} has no rows of data. Check the export that made it.")
    return frame


def _without_blank_columns(frame: pl.DataFrame, sheet: Sheet, session: Session) -> pl.DataFrame:
    blank = [at for at, column in enumerate(frame) if column.name == str(at) and not column.count()]
    if (like := session.like) and not sheet.header and frame.width <= like.features + len(like.left_out):
        # In a few new rows, a whole column may be gaps. Only a separator at the end of each line is not one.
        blank = [at for at in blank if at == frame.width - 1 >= like.features]
    if not blank or len(blank) == frame.width:
        return frame
    frame = frame.drop(map(str, blank))
    if not sheet.header:
        frame.columns = [str(at) for at in range(frame.width)]
        session.note(
            f"Left out {counted(len(blank), 'blank column')} of {sheet.name!r}. Positions count the others."
        )
    return frame


def _matched(sheet: Sheet, like: DatasetRecord, session: Session) -> dict[str, str] | None:
    """For each column of the layout that the sheet has, its name there. None if only counting can tell."""
    given = sheet.frame.columns
    if session.options.drop and not (sheet.header and like.header):
        dropped = {find_column(name, given, "drop") for name in session.options.drop}
        given = [name for name in given if name not in dropped]
    wanted = [column.name for column in like.columns] if like.columns else None
    if wanted and sheet.header and like.header:
        keys, present = {name_key(name): name for name in given}, set(given)
        found = {
            name: name if name in present else keys.get(name_key(name)) for name in [*wanted, *like.left_out]
        }
        if missing := [name for name in wanted if not found[name]]:
            if like.shape and len(missing) == len(wanted):
                return None
            raise InvalidInput(
                f"{sheet.name!r} lacks the column{'s' * (len(missing) > 1)} {some(missing)}, which "
                f"{like.name!r} has. "
                f"Add {'them' if missing[1:] else 'it'}; empty cells are filled in. It has {some(given, 12)}."
            )
        if extra := sorted(present - set(found.values())):
            session.note(
                f"Ignored the columns {some(extra)} of {sheet.name!r}, which {like.name!r} does not have."
            )
        return {name: own for name, own in found.items() if own}
    whole = like.features + len(like.left_out)
    others = {at: name for name, at in like.left_out.items()}
    kept = iter(wanted or [str(at) for at in range(whole) if at not in others])
    order = [others[at] if at in others else next(kept) for at in range(whole)]
    for names in (order, [n for n in order if n != like.label], [n for n in order if n not in like.left_out]):
        if len(names) == len(given):
            if like.header:
                session.note(
                    f"{sheet.name!r} names no columns, so they were taken in the order {some(names)}."
                )
            return dict(zip(names, given, strict=True))
    if wanted and not like.shape:
        raise InvalidInput(
            f"{sheet.name!r} has {counted(len(given), 'column')}, where {like.name!r} has these "
            f"{len(wanted):,}: "
            f"{some(wanted, 12)}. Give just those, or add a header."
        )
    return None


def _label(sheet: Sheet, columns: dict[str, pl.Series], session: Session) -> str | None:
    names, wanted = list(columns), session.options.label
    if wanted:
        return None if wanted == "none" and wanted not in names else find_column(wanted, names, "label")
    keys = {name.lower(): name for name in names}
    label = sheet.label or next((keys[name] for name in _LABELS if name in keys), None)
    ends, count = [columns[names[0]], columns[names[-1]]], len(names) - 1
    size = session.like.features if session.like else math.prod(session.options.size or (0,))
    one_too_many = count == size > 0 or (count >= LEAST_PIXELS and math.isqrt(count) ** 2 == count)
    if not label and one_too_many and len({re.sub(r"\d", "", name) for name in names}) <= 2:
        # A corner pixel is constant, or has more levels than labels do.
        label = min(ends, key=lambda end: end.n_unique() if end.n_unique() > 1 else math.inf).name
    if not label and not sheet.header and count:
        words = [
            c.name for c in columns.values() if c.dtype == pl.String and c.str.contains(r"^[^\d]+$").all()
        ]
        label = words[0] if len(words) == 1 and words[0] in (names[0], names[-1]) else None
    if label:
        session.note(f"The column {label!r} was taken for the label. `label` names another, or `none`.")
    return label


def _features(
    sheet: Sheet, columns: dict[str, pl.Series], block: Block, cells: Cells, session: Session
) -> dict[str, pl.Series]:
    """The kept columns: numbers, or text for categories."""
    options = session.options
    keep, drop, nominal = (
        {find_column(name, list(columns), field) for name in getattr(options, field)}
        for field in ("keep", "drop", "categories")
    )
    kept, unfit = {}, {}
    for position, (name, column) in enumerate(columns.items()):
        if name == block.label or name in drop:
            continue
        numbers = None if name in nominal or name in sheet.nominal else cells.numbers(column)
        kept[name] = cells.categories(column) if numbers is None else numbers
        # Among pixels, only an outer column can be a row number.
        inner = len(columns) > LEAST_PIXELS and 1 < position < len(columns) - 1 and numbers is not None
        if (
            name not in keep | nominal
            and not inner
            and (why := _unfit(kept[name], sheet.header and position == 0))
        ):
            unfit[name] = why
    if len(unfit) == len(kept):
        unfit = {name: why for name, why in unfit.items() if why == "is empty"}
    for name, why in unfit.items():
        session.note(f"The column {name!r} was left out: it {why}. `keep` keeps it.")
        block.identifier = block.identifier or (name if kept[name].n_unique() == len(kept[name]) else None)
        del kept[name]
    if not kept:
        raise InvalidInput(f"{sheet.name!r} has no column beside the label. Check its `delimiter`.")
    return kept


def _unfit(column: pl.Series, leads: bool) -> str | None:
    """Why a column would teach a model only which row is which."""
    rows = len(column)
    if not column.count() or (column.dtype.is_float() and math.isnan(column.max())):  # type: ignore[arg-type]
        return "is empty"
    named = bool(_IDENTIFIER.fullmatch(name_key(re.sub(r"(?<=[a-z])(?=I[dD]$)", " ", column.name))))
    if column.dtype == pl.String:
        distinct = column.n_unique()
        if column.drop_nulls().head(100).str.contains(_DATE).all():
            return "holds dates or times, which new rows will not repeat"
        if distinct == rows and rows >= (2 if named else 10):
            return "has a different text in every row, as names do"
        return (
            f"has {distinct:,} different texts, too many for categories"
            if distinct > _MOST_CATEGORIES
            else None
        )
    if column.dtype == pl.Boolean or column.null_count() or rows < 3:
        return None
    values = column.to_numpy()
    span = float(values.max()) - float(values.min()) + 1
    counts_up = span == rows and (rows >= 10 or (leads and column.name == "0"))
    if (named or counts_up) and (values == values.round()).all() and column.n_unique() == rows:
        return "numbers the rows, and in a sorted sheet that alone gives the class away"
    return None


def _fill(block: Block, kept: dict[str, pl.Series], session: Session, grow: bool) -> None:
    known = {column.name: column.categories for column in (session.like and session.like.columns) or ()}
    columns = []
    for name, column in kept.items():
        categories = None
        if column.dtype == pl.String:
            categories, kept[name] = _coded(column, known.get(name), session, grow)
        columns.append(Column(name=name, categories=categories))
    block.columns = columns if block.header or any(column.categories for column in columns) else None
    frame = pl.DataFrame(kept)
    narrow = not any(column.null_count() or column.dtype not in (pl.UInt8, pl.Boolean) for column in frame)
    check_size(frame.height, frame.width, 1 if narrow else 8, block.name)
    if len(types := set(frame.dtypes)) > 1 or (types == {pl.Boolean} and not narrow):
        frame = frame.cast(pl.UInt8 if narrow else pl.Float64)
    block.x = _narrowed(frame.to_numpy(order="c"))


def _coded(
    column: pl.Series, known: list[str] | None, session: Session, grow: bool
) -> tuple[list[str], pl.Series]:
    found = sorted(column.drop_nulls().unique())
    categories = known or found or [""]
    codes = {name_key(text): at for at, text in enumerate(categories)}
    exact = {text: at for at, text in enumerate(categories)}
    meant = {
        text: exact.get(text, codes.get(name_key(text), -1) if text[0].isalpha() else -1) for text in found
    }
    new = [text for text in found if meant[text] < 0]
    if not known:
        warn_of_lookalikes(found, f"In the column {column.name!r}, the values", session)
    elif grow:
        meant |= {text: len(categories) + at for at, text in enumerate(new)}
        categories = categories + new
    elif new:
        session.warn(
            f"The column {column.name!r} has {some(new)}, which the model never saw, and counts as "
            "none of its categories."
        )
    return categories, column.replace_strict(meant, default=None, return_dtype=pl.Float64)


def _narrowed(x: Array) -> Array:
    """Bytes where they lose nothing, and float64 otherwise, so that every format gives one form."""
    if x.dtype.kind == "b" or x.dtype == np.uint8:
        return x
    if (x[0] != x[0].round()).any():
        return x.astype(np.float64, copy=False)
    low, high = x.min(), x.max()
    for dtype in (np.uint8, np.int8):
        if (
            np.iinfo(dtype).min <= low
            and high <= np.iinfo(dtype).max
            and ((whole := x.astype(dtype)) == x).all()
        ):
            return whole
    return x.astype(np.float64, copy=False)
