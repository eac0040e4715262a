"""Where a table starts among a file's first rows, and what its columns are called."""

import re
import statistics
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from attractor.errors import InvalidInput
from attractor_worker.data.readers.base import Session, counted

Rows = Sequence[Sequence[str]]

GAPS = frozenset(
    {
        "na",
        "n/a",
        "nan",
        "null",
        "?",
        "#n/a",
        "#div/0!",
        "#value!",
        "#ref!",
        "#num!",
        "#name?",
        "#null!",
        "<na>",
    }
)
NUMBER_GAPS = GAPS | {"none", "-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "n.a.", "missing"}
_NUMBER = re.compile(
    r"(?i)[-+\N{MINUS SIGN}$€£]*[.,]?\d[\d.,' \xa0\u202f]*(e[-+]?\d+)?( ?[%€]| \S{1,6})?|true|false|[-+]?inf"
)
_SEARCHED = 40  # Rows among which the header may be.
_COLUMNS = 64  # A wide table is judged by so many, from both ends.


class Start(NamedTuple):
    header: int | None
    body: int


def clean(text: str) -> str:
    return unicodedata.normalize("NFC", text).strip().strip("\0")


def name_key(name: str) -> str:
    """Names match whatever their case, and whether spaces or underscores part their words."""
    return re.sub(r"[\s_.-]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()


def column_names(cells: Iterable[str]) -> list[str]:
    """A blank name becomes its position, and a repeated one gains a number."""
    names: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for position, cell in enumerate(cells):
        name = stem = " ".join(clean(cell).split()) or str(position)
        if name == "*" or (name.startswith("^") and name.endswith("$")):
            name = stem = f"{name} "  # polars would take it for a pattern.
        while name in names:
            repeats[stem] += 1
            name = f"{stem} ({repeats[stem] + 1})"
        names[name] = None
    return list(names)


def find_start(rows: Rows, name: str, session: Session) -> Start:
    """`rows` are the file's first, as stripped text, blank ones included."""
    options = session.options
    filled = [at for at in range(options.skip_rows or 0, len(rows)) if any(rows[at])]
    if not filled:
        raise InvalidInput(f"{name!r} has no rows. Check the export that made it.")
    usual = statistics.median_high(_count(rows[at]) for at in filled[len(filled) // 2 :])
    # A title fills one cell, and a line of export details two. The table's own first row may have gaps.
    first = filled[0]
    if options.skip_rows is None:
        first = next(at for at in filled if _count(rows[at]) > 1 or usual < 3)
    candidates = [at for at in filled if at >= first]
    header = _header([rows[at] for at in candidates], session) if options.header is not False else None
    if header is None and options.header:
        header = 0
    if header is None:
        start = Start(None, first)
        if options.header is None:
            session.note(f"{name!r} has no header, so its first row is data. If it is not, set `header`.")
    else:
        after = candidates[header + 1 :]
        units = options.header is None and len(after) > 1 and _is_units([rows[at] for at in after])
        start = Start(candidates[header], (after[0] if units else candidates[header]) + 1)
        if units:
            session.note(
                f"Row {after[0] + 1} of {name!r} was taken for units, and skipped. `header` keeps it."
            )
        if options.header is None:
            session.note(f"Row {candidates[header] + 1} of {name!r} is its header. `header` can deny that.")
    top = start.body if start.header is None else start.header
    if above := sum(at < top for at in filled):
        session.note(
            f"Skipped {counted(above, 'row')} above the table in {name!r}. `skip_rows` sets how many."
        )
    return start


def _header(rows: Rows, session: Session) -> int | None:
    like, options = session.like, session.options
    searched = range(1 if options.skip_rows is not None else min(len(rows), _SEARCHED))
    known = [
        options.label or "",
        *([column.name for column in like.columns] if like and like.columns else []),
    ]
    if wanted := {name_key(name) for name in known[:_COLUMNS] if not _is_number(name)} - {"", "none"}:
        hits = [len(wanted.intersection(map(name_key, rows[at][: 2 * _COLUMNS]))) for at in searched]
        best = max(searched, key=lambda at: (hits[at], _count(rows[at]) * hits[at]))
        if hits[best] and 2 * _count(rows[best]) > max(_count(rows[at]) for at in searched):
            return best
    numeric = _numeric_columns(rows)
    wordy = [at for at in searched if _is_wordy(rows[at], numeric)]
    if wordy:
        best = max(wordy, key=lambda at: len(set(rows[at]) - {""}))
        if all(at in wordy or _count(rows[at]) < _count(rows[best]) for at in range(best)):
            return best
    if _counts_up(rows[0]) and not any(map(_counts_up, rows[1:2])):
        return 0
    if numeric:
        return None
    # All text: a header's names are distinct, and do not come again in their own columns.
    best = max(searched, key=lambda at: _count(rows[at]))
    again = any(
        cell and cell == other
        for row in rows[best + 1 :]
        for cell, other in zip(rows[best], row, strict=False)
    )
    return None if again or (len(rows) == 1 and like) else best


def _count(row: Sequence[str]) -> int:
    return len(row) - row.count("")


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def _is_word(cell: str) -> bool:
    return bool(cell) and cell.lower() not in NUMBER_GAPS and not _is_number(cell)


def _numeric_columns(rows: Rows) -> list[int]:
    """Those in which the later rows hold more numbers than words."""
    later, width = rows[len(rows) // 2 :][-50:], max(map(len, rows))
    columns = (
        range(width) if width <= _COLUMNS else [*range(_COLUMNS // 2), *range(width - _COLUMNS // 2, width)]
    )
    cells = {column: [row[column] for row in later if column < len(row)] for column in columns}
    return [
        column
        for column, values in cells.items()
        if sum(map(_is_number, values)) > sum(map(_is_word, values))
    ]


def _is_wordy(row: Sequence[str], numeric: list[int]) -> bool:
    cells = [row[column] for column in numeric if column < len(row)]
    words = sum(map(_is_word, cells))
    return words > 0 and words >= sum(map(_is_number, cells))


def _is_units(rows: Rows) -> bool:
    """Words, and no digits of their own, in the columns that hold numbers below."""
    numeric = _numeric_columns(rows[1:])
    cells = [rows[0][column] for column in numeric if column < len(rows[0])]
    return _is_wordy(rows[0], numeric) and not any(re.search(r"(?<![\w^])\d", cell) for cell in cells)


def _counts_up(row: Sequence[str]) -> bool:
    """Columns named 0, 1, 2 and so on, as a data frame made from an array has them."""
    numbers = [cell for cell in row if cell.isdecimal() and len(cell) < 8]
    if len(numbers) < max(len(row) - 2, 2 if any(map(_is_word, row)) else 5):
        return False
    first = int(numbers[0])
    return first <= 1 and len(numbers) > 3 and numbers == [str(first + step) for step in range(len(numbers))]
