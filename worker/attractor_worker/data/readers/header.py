"""Where a table starts among a file's first rows, and what its columns are called."""

import re
import statistics
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from attractor.display.words import counted
from attractor.errors import InvalidInput
from attractor_models.preprocessing.columns import NUMBER_GAPS, name_key
from attractor_worker.data.readers.base import Reader, Sheet

Rows = Sequence[Sequence[str]]

_NUMBER = re.compile(
    r"(?i)[-+\N{MINUS SIGN}$€£¥₹(<>≤≥ ]*+[.,]?\d[\d.,' \xa0\u202f]*(e[-+]?\d+)?( ?[%€]| \S{1,6})?[-)]?"
    r"|true|false|[-+]?inf|[$€£¥₹] *-|- *€"
)
_PLAIN_NUMBER = re.compile(r"[-+]?\d{1,15}([.,]\d+)?([eE][-+]?\d\d?)?")
_USUAL_LABELS = {"label", "labels", "class", "target"}
# The two rows that Orange writes under the header. A discrete column may list its values instead.
_ORANGE_TYPE = re.compile(r"[cdst]?|continuous|discrete|string|time|\S+( \S+)+")
_ORANGE_ROLE = re.compile(r"[cmiw]?|class|meta|ignore|weight")
_SEARCHED = 40  # The header is looked for in this many rows.
_COLUMNS = 64  # A wide table is judged by this many columns, taken from both ends.


class Start(NamedTuple):
    header: int | None
    body: int
    types: Sequence[str] = ()  # Of each column, where the file declares them.
    roles: Sequence[str] = ()

    def declare(self, sheet: Sheet) -> Sheet:
        """The sheet, with the label, the categories and the unused columns that the file declares."""
        if not self.roles:
            return sheet
        types, roles = (dict(zip(sheet.frame.columns, row, strict=False)) for row in (self.types, self.roles))
        return replace(
            sheet,
            label=next((name for name, role in roles.items() if role.startswith("c")), None),
            weights=next((name for name, role in roles.items() if role.startswith("w")), None),
            nominal=[name for name, kind in types.items() if kind.startswith("d") or " " in kind],
            index=[name for name, role in roles.items() if role.startswith(("m", "i", "w"))],
        )


def column_names(cells: Iterable[str]) -> list[str]:
    """A blank name becomes its position, and a repeated one gains a number."""
    names: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for position, cell in enumerate(cells):
        name = stem = " ".join(unicodedata.normalize("NFC", cell).replace("\0", "").split()) or str(position)
        if name == "*" or (name.startswith("^") and name.endswith("$")):
            name = stem = f"{name} "  # polars would take it for a pattern.
        while name in names:
            repeats[stem] += 1
            name = f"{stem} ({repeats[stem] + 1})"
        names[name] = None
    return list(names)


def nameless(header: Sequence[str], names: Sequence[str]) -> list[str]:
    return [name for cell, name in zip(header, names, strict=False) if not cell.strip()]


def typed_sheet(name: str, columns: Sequence[pl.Series], names: Sequence[str] = ()) -> Sheet:
    """A table that a program made. Names that are only positions are no header."""
    positions = [str(at) for at in range(len(columns))]
    frame = pl.DataFrame(dict(zip(column_names(names or positions), columns, strict=True)))
    header = list(names or positions) != positions
    blank = nameless(names, frame.columns)
    return Sheet(name=name, frame=frame, header=header, decimal=".", typed=True, nameless=blank)


def head_rows(width: int, reader: Reader) -> int:
    """How many rows `find_start` needs of a table so wide."""
    return (reader.options.skip_rows or 0) + max(12, min(200, 10_000 // width))


def find_start(rows: Rows, name: str, reader: Reader) -> Start:
    """`rows` are the file's first, as stripped text, blank ones included."""
    options = reader.options
    filled = [at for at in range(options.skip_rows or 0, len(rows)) if any(rows[at])]
    if not filled:
        raise InvalidInput(f"{name!r} has no rows. Check the export that made it.")
    if options.header is not False and _is_orange(rows[filled[0] : filled[0] + 3]):
        top = filled[0]
        reader.note(f"Rows {top + 2} and {top + 3} of {name!r} declare its columns, as Orange writes them.")
        return Start(top, top + 3, rows[top + 1], rows[top + 2])
    usual = statistics.median_high(_count(rows[at]) for at in filled[len(filled) // 2 :])
    # A title fills one cell, and a line of export details two. The table's own first row may have gaps.
    first = filled[0]
    if options.skip_rows is None:
        first = next(at for at in filled if _count(rows[at]) > 1 or usual < 3)
    table = [at for at in filled if at >= first]
    found = None if options.header is False else _header([rows[at] for at in table], reader)
    if found is None and not options.header:
        top, start = first, Start(None, first)
        choice = f"{name!r} has no header, so its first row is data. If it is not, set `header`."
    else:
        top, *below = table[found or 0 :]
        start = Start(top, top + 1)
        choice = f"Row {top + 1} of {name!r} is its header. Set `header` to false if it is data."
        if options.header is None and len(below) > 1 and _is_units([rows[at] for at in below]):
            start = Start(top, below[0] + 1)
            reader.note(
                f"Row {start.body} of {name!r} was taken for units, and skipped. Set `header` to keep it."
            )
    if options.header is None:
        reader.note(choice)
    if above := filled.index(top):
        reader.note(
            f"Skipped {counted(above, 'row')} above the table in {name!r}. Set `skip_rows` to change how "
            "many."
        )
    return start


def _header(rows: Rows, reader: Reader) -> int | None:
    """Which row is the header, by the surest sign that any row gives."""
    searched = rows[: _SEARCHED if reader.options.skip_rows is None else 1]
    if (named := _with_known_names(searched, reader)) is not None:
        return named
    numeric = _numeric_columns(rows)
    if (wordy := _with_words_over_numbers(searched, numeric)) is not None:
        return wordy
    if _counts_up(rows[0]) and not any(map(_counts_up, rows[1:2])):
        return 0
    if _has_numbers_for_names(rows, reader):
        return 0
    if numeric or (len(rows) == 1 and reader.like):
        return None
    # In a table of nothing but text, a header's names do not occur again in their own columns.
    fullest = max(range(len(searched)), key=lambda at: _count(rows[at]))
    pairs = (pair for row in rows[fullest + 1 :] for pair in zip(rows[fullest], row, strict=False))
    return None if any(name and name == cell for name, cell in pairs) else fullest


def _with_known_names(rows: Rows, reader: Reader) -> int | None:
    """The row with most of the label's name and the training columns', unless it is only a title."""
    columns = (reader.like and reader.like.columns) or []
    known = [reader.options.label or "", *(column.name for column in columns)][:_COLUMNS]
    wanted = {name_key(name) for name in known if not is_number(name)} - {"", "none"}
    if not wanted:
        return None
    hits = [len(wanted.intersection(map(name_key, row[: 2 * _COLUMNS]))) for row in rows]
    best = max(range(len(rows)), key=lambda at: (hits[at], _count(rows[at])))
    return best if hits[best] and 2 * _count(rows[best]) > max(map(_count, rows)) else None


def _with_words_over_numbers(rows: Rows, numeric: list[int]) -> int | None:
    """Of the rows with words in the columns of numbers, the most varied, unless data stands above it."""
    wordy = [at for at, row in enumerate(rows) if _is_wordy(row, numeric)]
    if not wordy:
        return None
    best = max(wordy, key=lambda at: len(set(rows[at]) - {""}))
    return best if all(at in wordy or _count(rows[at]) < _count(rows[best]) for at in range(best)) else None


def _count(row: Sequence[str]) -> int:
    return len(row) - row.count("")


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def _is_word(cell: str) -> bool:
    return bool(cell) and cell.lower() not in NUMBER_GAPS and not is_number(cell)


def _numeric_columns(rows: Rows) -> list[int]:
    """The columns in which the later rows hold more numbers than words."""
    later, width = rows[len(rows) // 2 :][-50:], max(map(len, rows))
    numeric = []
    for column in range(width):
        if min(column, width - 1 - column) < _COLUMNS // 2:
            cells = [row[column] for row in later if column < len(row)]
            if sum(map(is_number, cells)) > sum(map(_is_word, cells)):
                numeric.append(column)
    return numeric


def _is_wordy(row: Sequence[str], numeric: list[int]) -> bool:
    cells = [row[column] for column in numeric if column < len(row)]
    words = sum(map(_is_word, cells))
    return words > 0 and words >= sum(map(is_number, cells))


def _is_units(rows: Rows) -> bool:
    """Whether this is a row of units: it has words without digits above the columns of numbers."""
    if _comes_again(rows[0], rows[1:]):
        return False
    numeric = _numeric_columns(rows[1:])
    cells = [rows[0][column] for column in numeric if column < len(rows[0])]
    return _is_wordy(rows[0], numeric) and not any(re.search(r"(?<![\w^])\d", cell) for cell in cells)


def _comes_again(row: Sequence[str], later: Rows) -> bool:
    """Whether any of its words is also further down its column, as a value is and a name or unit is not."""
    words = [(at, cell) for at, cell in enumerate(row) if _is_word(cell)][:_COLUMNS]
    return any(at < len(other) and other[at] == cell for at, cell in words for other in later if other != row)


def _is_orange(rows: Rows) -> bool:
    if len(rows) < 3 or not {"class", "meta"} & set(rows[2]) or not any(rows[1]):
        return False
    return all(map(_ORANGE_TYPE.fullmatch, rows[1])) and all(map(_ORANGE_ROLE.fullmatch, rows[2]))


def _has_numbers_for_names(rows: Rows, reader: Reader) -> bool:
    """Whether the first row names its columns by number, as wavelengths, years and doses do.

    Such names rise or fall along the row. They also either lie far from the values under them, or go in even
    steps where no other row does.
    """
    top, later = rows[0], rows[1:]
    if like := reader.like:
        return (
            like.header and {column.name for column in like.columns or ()} <= set(top) and bool(like.columns)
        )
    words = list(filter(_is_word, top))
    if reader.of_labels or _comes_again(top, later):
        return False
    if any(cell.lower() in _USUAL_LABELS for cell in words):
        return True
    columns = [at for at, cell in enumerate(top) if _PLAIN_NUMBER.fullmatch(cell)][:_COLUMNS]
    if len(columns) < (2 if words else 3):
        return False
    names, *others = (_numbers(row, columns) for row in rows[:50])
    steps, values = np.diff(names), np.array([row for row in others if not np.isnan(row).any()])
    if not ((steps > 0).all() or (steps < 0).all()) or len(values) < 2:
        return False
    low, high = values.min(0), values.max(0)
    is_far = len(values) >= 5 and (np.maximum(low - names, names - high) > 2 * (high - low)).all()
    are_years = (names % 1 == 0).all() and names.min() >= 1900 and names.max() <= 2100
    has_years = ((values >= 1900) & (values <= 2100)).any()
    are_even = _are_even(names) and (len(names) < 3 or not any(map(_are_even, values)))
    return bool(
        is_far or (are_even and (len(names) >= 6 or (are_years and (len(names) > 2 or not has_years))))
    )


def _numbers(row: Sequence[str], columns: list[int]) -> np.ndarray:
    cells = (row[at] if at < len(row) else "" for at in columns)
    return np.array(
        [float(cell.replace(",", ".")) if _PLAIN_NUMBER.fullmatch(cell) else np.nan for cell in cells]
    )


def _are_even(numbers: np.ndarray) -> bool:
    """Instruments round their wavelengths, so the steps may differ a little."""
    steps = np.diff(numbers)
    return bool(np.ptp(steps) < 0.2 * np.abs(steps).min())


def _counts_up(row: Sequence[str]) -> bool:
    """Columns named 0, 1, 2 and so on, as a data frame made from an array has them."""
    numbers = [cell for cell in row if cell.isdecimal() and len(cell) < 8]
    if len(numbers) < max(len(row) - 2, 2 if any(map(_is_word, row)) else 5):
        return False
    first = int(numbers[0])
    return first <= 1 and len(numbers) > 3 and numbers == [str(first + step) for step in range(len(numbers))]
