"""Converts a table's cells to rows of numbers."""

import numpy as np
import polars as pl

from attractor.plan.imports import check_size
from attractor.records.dataset import Column
from attractor_models.preprocessing.columns import (
    Heading,
    category_codes,
    match_columns,
    name_key,
    warn_of_unseen,
)
from attractor_worker.data.arrays import Array
from attractor_worker.data.intake.cells import Cells, positions
from attractor_worker.data.intake.columns import choose_features, choose_label
from attractor_worker.data.intake.identifiers import choose_identifier, why_unfit
from attractor_worker.data.intake.labels import warn_of_lookalikes
from attractor_worker.data.intake.margins import without_margins
from attractor_worker.data.intake.subjects import as_groups
from attractor_worker.data.readers.base import Block, Reader, Sheet


def tabulate(sheet: Sheet, reader: Reader) -> Block:
    """If `reader.like` is set, the columns are arranged as in that data set."""
    sheet = without_margins(sheet, reader)
    cells, like = Cells(sheet, reader), reader.like
    block = Block(name=sheet.name, x=np.empty(0), header=sheet.header, lines=sheet.lines)
    names = (
        match_columns(Heading(sheet.name, sheet.frame.columns, sheet.header, sheet.index), like, reader)
        if like
        else None
    )
    block.label = _label(sheet, names, reader)
    if block.label:
        block.labels = cells.labels(sheet.frame[block.label])
    if like and names:
        kept = {}
        for column in like.columns or [Column(name=name) for name in names if name not in like.left_out]:
            values = sheet.frame[names[column.name]].alias(column.name)
            parsed = cells.categories(values) if column.categories else cells.numbers(values, required=True)
            assert parsed is not None
            kept[column.name] = parsed
        if groups := names.get(like.groups or ""):
            block.groups = as_groups(cells.categories(sheet.frame[groups]), reader)
        if reader.of_test_rows and (weights := names.get(like.weights or "") or sheet.weights):
            block.weights = cells.numbers(sheet.frame[weights], required=True)
        used = {block.label, *(names[name] for name in kept)}
        identifier = names.get(like.identifier or "") or _own_identifier(sheet, used)
        block.ids = sheet.frame[identifier] if identifier else None
    else:
        kept = choose_features(sheet, block, cells, reader)
        block.left_out = {name: at for at, name in enumerate(sheet.frame.columns) if name not in kept}
    _fill(block, kept, reader)
    return block


def _label(sheet: Sheet, names: dict[str, str] | None, reader: Reader) -> str | None:
    """`names` has the sheet's name for each column of the layout. Test rows may come without their label."""
    like, wanted = reader.like, reader.options.label
    if like and names and not wanted:
        return names.get(like.label or "")
    if like and like.label and reader.of_test_rows and wanted != "none":
        if names and like.label in names:
            return names[like.label]
        has_others = sheet.frame.width > (len(names) if names else like.features)
        if not has_others or (names and wanted and name_key(wanted) == name_key(like.label)):
            reader.note(
                f"{sheet.name!r} has no column {like.label!r}, so its rows are predicted, not scored."
            )
            return None
    return choose_label(sheet, reader)


def _own_identifier(sheet: Sheet, used: set[str | None]) -> str | None:
    """New rows may come with ids although the training rows had none."""
    extra = [name for name in sheet.frame.columns if name not in used]
    columns = (sheet.frame[name] for name in extra)
    return choose_identifier(
        each for each in columns if why_unfit(each, nameless=each.name in (*sheet.nameless, *sheet.index))
    )


def _fill(block: Block, kept: dict[str, pl.Series], reader: Reader) -> None:
    known = {column.name: column.categories for column in (reader.like and reader.like.columns) or ()}
    columns = []
    for name, column in kept.items():
        categories = None
        if column.dtype == pl.String:
            categories, kept[name] = _coded(column, known.get(name), reader)
        columns.append(Column(name=name, categories=categories))
    block.columns = columns if block.header or any(column.categories for column in columns) else None
    frame = pl.DataFrame(list(kept.values()))
    types = set(frame.dtypes)
    narrow = types <= {pl.UInt8, pl.Boolean} and not any(column.has_nulls() for column in kept.values())
    check_size(frame.height, frame.width, 1 if narrow else 8, block.name)
    if len(types) > 1 or (types == {pl.Boolean} and not narrow):
        frame = frame.cast(pl.UInt8 if narrow else pl.Float64)
    block.x = _narrowed(frame.to_numpy(order="c"))


def _coded(column: pl.Series, known: list[str] | None, reader: Reader) -> tuple[list[str], pl.Series]:
    """The categories, and each cell's position among them: -1 for one that is not."""
    found = sorted(column.drop_nulls().unique())
    categories = known or found or [""]
    meant = category_codes(found, categories)
    new = [text for text in found if meant[text] < 0]
    if not known:
        warn_of_lookalikes(found, f"In the column {column.name!r}, the values", reader)
    elif reader.of_test_rows:
        meant |= {text: len(categories) + at for at, text in enumerate(new)}
        categories = categories + new
    elif new:
        warn_of_unseen(column.name, new, reader)
    codes = pl.Series(column.name, list(meant.values()), pl.Float64)
    return categories, codes.gather(positions(column, pl.Series(found, dtype=pl.String)))


def _narrowed(x: Array) -> Array:
    """Bytes where they lose nothing, and float64 otherwise, so that every format gives one form."""
    if x.dtype.kind == "b" or x.dtype == np.uint8:
        return x
    if (x[0] == x[0].round()).all():
        low, high = x.min(), x.max()
        dtype = np.int8 if low < 0 else np.uint8
        if (
            np.iinfo(dtype).min <= low
            and high <= np.iinfo(dtype).max
            and ((whole := x.astype(dtype)) == x).all()
        ):
            return whole
    return x.astype(np.float64, copy=False)
