"""Which of a new table's columns is which of the training rows'."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from attractor.display.words import counted, some
from attractor.errors import InvalidInput
from attractor.records.dataset import DatasetRecord
from attractor.specs.base import suggest
from attractor_models.preprocessing.examples import Log

_SHEET_ERRORS = {"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
GAPS = {"na", "n/a", "<na>", "nan", "null", "?"} | _SHEET_ERRORS
NUMBER_GAPS = GAPS | {"none", "-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "n.a.", "missing"}


class Heading(NamedTuple):
    """A table's columns. Without a `header` they are named by position. An index is not a feature."""

    name: str
    columns: list[str]
    header: bool
    index_columns: Sequence[str]


def name_key(name: str) -> str:
    """Names match whatever their case, and whether spaces or underscores part their words."""
    return re.sub(r"[\s_.-]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()


def find_column(wanted: str, names: Sequence[str], file: str, field: str) -> str:
    """By name, in any case, or else by position."""
    alike = [name for name in names if name_key(name) == name_key(wanted)]
    if wanted in names or (len(alike) == 1 and not wanted.startswith("-")):
        return wanted if wanted in names else alike[0]
    if re.fullmatch(r"-?\d{1,9}", wanted) and -len(names) <= int(wanted) < len(names):
        return names[int(wanted)]
    raise InvalidInput(f"{file!r} has no column {wanted!r}. {suggest(wanted, names)}", field=field)


def category_codes(found: list[str], categories: list[str]) -> dict[str, int]:
    """The position of each text among the categories, or -1. Words match as names do.

    A category also matches behind the apostrophe that guards it from spreadsheets in a saved CSV file.
    """
    exact = {lead + text: at for lead in ("'", "") for at, text in enumerate(categories)}
    alike = {name_key(text): at for at, text in enumerate(categories)}
    return {
        text: exact.get(text, alike.get(name_key(text), -1) if text[0].isalpha() else -1) for text in found
    }


def warn_of_unseen(column: str, new: list[str], log: Log) -> None:
    log.warn(f"The column {column!r} has {some(new)}, which the model never saw among its categories.")


def match_columns(sheet: Heading, like: DatasetRecord, log: Log) -> dict[str, str] | None:
    """For each column of the layout that the sheet has, its name there. None if only counting can tell."""
    wanted = [column.name for column in like.columns or ()]
    if wanted and sheet.header and like.header:
        return _by_name(sheet, like, wanted, log)
    return _by_position(sheet, like, wanted, log)


def _by_name(sheet: Heading, like: DatasetRecord, wanted: list[str], log: Log) -> dict[str, str] | None:
    given = sheet.columns
    keys, present = {name_key(name): name for name in given}, set(given)
    found = {
        name: name if name in present else keys.get(name_key(name)) for name in [*wanted, *like.left_out]
    }
    if missing := [name for name in wanted if not found[name]]:
        if like.shape and missing == wanted:  # Pixels go by many names.
            return None
        what, them = ("columns", "them") if missing[1:] else ("column", "it")
        raise InvalidInput(
            f"{sheet.name!r} lacks the {what} {some(missing)}, which {like.name!r} has. "
            f"Add {them}; empty cells are filled in. It has {some(given, 12)}."
        )
    if extra := sorted(present - {*found.values(), *sheet.index_columns}):
        log.note(f"Ignored the columns {some(extra)} of {sheet.name!r}, which {like.name!r} does not have.")
    return {name: own for name, own in found.items() if own}


def _by_position(sheet: Heading, like: DatasetRecord, wanted: list[str], log: Log) -> dict[str, str] | None:
    """The columns are all of the training file's, or all but its label, or only those that were kept."""
    dropped = {find_column(name, sheet.columns, sheet.name, "drop") for name in log.options.drop}
    given = [name for name in sheet.columns if name not in dropped and name not in sheet.index_columns]
    places = range(like.features + len(like.left_out))
    left_out = {at: name for name, at in like.left_out.items()}
    kept = wanted or [str(at) for at in places if at not in left_out]
    in_turn = iter(kept)
    every = [left_out.get(at) or next(in_turn) for at in places]
    for names in (every, [name for name in every if name != like.label], kept):
        if len(names) == len(given):
            if like.header:
                log.note(f"{sheet.name!r} names no columns, so they were taken in the order {some(names)}.")
            return dict(zip(names, given, strict=True))
    if wanted and not like.shape:
        raise InvalidInput(
            f"{sheet.name!r} has {counted(len(given), 'column')}, where {like.name!r} has these "
            f"{len(wanted):,}: {some(wanted, 12)}. Give just those, or add a header."
        )
    return None
