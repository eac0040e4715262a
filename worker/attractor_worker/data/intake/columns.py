"""Which of a table's columns is the label, and which are worth learning from."""

import math
import re
from collections.abc import Sequence
from typing import Literal

import polars as pl

from attractor.errors import InvalidInput
from attractor_models.preprocessing.columns import find_column
from attractor_worker.data.intake.cells import Cells
from attractor_worker.data.intake.identifiers import (
    EMPTY,
    choose_identifier,
    has_fractions,
    is_named_as_id,
    why_unfit,
)
from attractor_worker.data.intake.subjects import (
    Subject,
    as_groups,
    could_name_subjects,
    find_subject,
    keeps_its_label,
)
from attractor_worker.data.readers.base import Block, Reader, Sheet

_LEAST_PIXELS = 64
_LABELS = ("label", "class", "target", "labels")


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
    label = (
        sheet.label or usual or _beside_pixels(sheet.frame.drop(sheet.index), reader) or _lone_words(sheet)
    )
    if label:
        reader.note(
            f"The column {label!r} was taken for the label. Set `label` to another column, or to `none`, if "
            "that is wrong."
        )
    return label


def _beside_pixels(frame: pl.DataFrame, reader: Reader) -> str | None:
    """The first or last column, where there is one more than an image has pixels."""
    pixels = reader.like.features if reader.like else math.prod(reader.options.size or (0,))
    one_over = frame.width - 1 == pixels > 0 or is_square_image(frame.width - 1)
    if not one_over or (kinds := len(stems(frame.columns))) > 2:
        return None
    ends = [frame[:, 0], frame[:, -1]]
    if kinds == 1:
        ends = [end for end in ends if not _holds_measurements(end)]
    else:  # The names show which column is the odd one. Beside an embedding it is often an id.
        odd = [end for end in ends if len(stems([name for name in frame.columns if name != end.name])) == 1]
        ends = [end for end in odd if not (is_named_as_id(end.name) and why_unfit(end, nameless=False))]
    if not ends:
        return None
    # A corner pixel is constant, or has more levels than labels do.
    return min(ends, key=lambda end: n if (n := end.n_unique()) > 1 else math.inf).name


def _holds_measurements(column: pl.Series) -> bool:
    is_text = column.dtype == pl.String
    return has_fractions(column.head(100).cast(pl.Float64, strict=False) if is_text else column)


def _lone_words(sheet: Sheet) -> str | None:
    """Without a header: the only column of words, if it is the first or the last."""
    names = sheet.frame.columns
    if sheet.header or len(names) == 1:
        return None
    words = [text.name for text in sheet.frame.select(pl.col(pl.String)) if text.str.contains(r"^\D+$").all()]
    return words[0] if words in ([names[0]], [names[-1]]) else None


def chosen_column(field: Literal["groups", "time", "weights"], sheet: Sheet, reader: Reader) -> str | None:
    """The column that the user's option names."""
    wanted, names = getattr(reader.options, field), sheet.frame.columns
    if not wanted or (wanted == "none" and wanted not in names):
        return None
    return find_column(wanted, names, sheet.name, field)


def choose_features(sheet: Sheet, block: Block, cells: Cells, reader: Reader) -> dict[str, pl.Series]:
    """The kept columns, as numbers or as text for categories. The block gains its ids, groups and times."""
    names = sheet.frame.columns
    keep, drop, nominal = (
        {find_column(name, names, sheet.name, field) for name in getattr(reader.options, field)}
        for field in ("keep", "drop", "categories")
    )
    drop |= set(sheet.index) - keep
    groups, time = chosen_column("groups", sheet, reader), chosen_column("time", sheet, reader)
    if block.label and block.label in (groups, time):
        field = "groups" if groups == block.label else "time"
        raise InvalidInput(f"The column {block.label!r} is the label. Name another.", field=field)
    if weights := chosen_column("weights", sheet, reader) if reader.options.weights else sheet.weights:
        if weights == block.label:
            raise InvalidInput(f"The column {weights!r} is the label. Name another.", field="weights")
        block.weights = cells.numbers(sheet.frame[weights], required=True)
    parsed, unfit = {}, {}
    for at, (name, column) in enumerate(zip(names, sheet.frame, strict=True)):
        if name == block.label or (name == weights and name not in keep):
            continue
        is_unused = name in drop or (name in (groups, time) and name not in keep)
        is_text = name in nominal or name in sheet.nominal or (is_unused and not column.dtype.is_numeric())
        numbers = None if is_text else cells.numbers(column)
        if numbers is not None and could_name_subjects(name) and _is_rounded(numbers):
            numbers = None
        parsed[name] = cells.categories(column) if numbers is None else numbers
        # Among pixels, only an outer column or a named one can be a row number.
        is_inner = len(names) > _LEAST_PIXELS and 1 < at < len(names) - 1 and numbers is not None
        if not (name in keep or (is_inner and not is_named_as_id(name))):
            is_nameless = name in sheet.index or (at == 0 and name in sheet.nameless)
            unfit[name] = None if name in nominal else why_unfit(parsed[name], nameless=is_nameless)

    subject = Subject(groups, False) if groups else None
    if not (reader.options.groups or reader.like):
        subject = _obvious_subject(parsed, list(unfit), {*keep, time}, block, reader)
    if subject:
        groups = subject.name
        block.groups = as_groups(cells.categories(sheet.frame[groups]), reader, is_guessed=subject.is_guessed)
    if time:
        block.times = cells.moments(sheet.frame[time])
    unused = drop | ({groups, time} - keep)
    kept = {name: column for name, column in parsed.items() if name not in unused}
    reasons = {name: why for name, why in unfit.items() if why and name in kept}
    if len(reasons) == len(kept):
        reasons = {name: why for name, why in reasons.items() if why == EMPTY}
    if len(reasons) == len(kept):
        raise InvalidInput(f"{sheet.name!r} has no column beside the label. Check its `delimiter`.")
    for name, why in reasons.items():
        reader.note(f"The column {name!r} was left out: it {why}. List it in `keep` to use it anyway.")
    kept = {name: column for name, column in kept.items() if name not in reasons}
    identifier = choose_identifier(parsed[name] for name in unfit if unfit[name] and name not in kept)
    block.ids = sheet.frame[identifier] if identifier else block.groups
    return kept


def _is_rounded(numbers: pl.Series) -> bool:
    """Past 2^53, float64 makes neighbouring ids equal."""
    return numbers.dtype.is_float() and bool((numbers.abs() >= 2**53).any())


def _obvious_subject(
    parsed: dict[str, pl.Series], judged: list[str], barred: set[str | None], block: Block, reader: Reader
) -> Subject | None:
    """With a time, later rows of known subjects are a fair test, unless each subject keeps its label."""
    columns = {name: column for name, column in parsed.items() if name not in barred}
    if len(parsed) < 2 or not (subject := find_subject(columns, judged, block.labels)):
        return None
    if reader.options.time in (None, "none") or keeps_its_label(columns[subject.name], block.labels):
        return subject
    reader.note(
        f"With `time`, jobs are tested on later rows of any {subject.name!r}, even one that they have "
        "learned. To test on new ones, name that column in `groups`."
    )
    return None
