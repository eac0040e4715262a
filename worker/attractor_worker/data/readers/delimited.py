"""CSV, TSV and their relatives.

polars reads a large, regular file at full speed. Python's `csv` reads the others, since only it copes with
padding, stray quotation marks and ragged rows.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import accumulate, chain, islice
from typing import Any

import numpy as np
import polars as pl

from attractor import machine
from attractor.display.words import counted
from attractor.errors import InvalidInput
from attractor.plan.imports import MOST_BYTES, MOST_COLUMNS, TABLE_COPIES, check_bytes, check_size, within
from attractor_models.preprocessing.columns import GAPS
from attractor_worker.data.arrays import Array
from attractor_worker.data.readers.base import File, Reader, Sheet, failed_download
from attractor_worker.data.readers.dialect import SPACES, Dialect, dialect_of
from attractor_worker.data.readers.header import column_names, find_start, head_rows, is_number, nameless
from attractor_worker.data.readers.text import Text

SMALL_BYTES = 2**16  # Up to this size, Python's `csv` is faster than polars.
_BATCH = 2**20  # Cells held as Python objects at a time.
_COMMENT = re.compile(r"#+(\s+|$)")
_TEXT_BYTES = 16  # What polars needs for a cell of text.
_CELL_BYTES: dict[Any, int] = {pl.UInt8: 1, pl.Float64: 8}
_DELIMITERS = {";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
_PLAIN = {mark: re.compile(rf"([-+]?\d+(\{mark}\d+)?([eE][-+]?\d+)?\n)+") for mark in ".,"}
# A comma before exactly three digits may separate thousands.
_DECIMAL_COMMA = re.compile(r",(\d\d?|\d{4,})\n")
_SPELLED = re.compile(r"(?m)^(0\d|\d{16,}$)")  # A float would lose the zeros, or the last digits of an id.


def read(text: Text, reader: Reader) -> Sheet:
    file = text.file
    if file.tail(512) == bytes(512):
        raise failed_download(file.name, "ends in zero bytes, as a file does that was never filled")
    dialect = dialect_of(text, reader)
    ends, head = _head(text, dialect, reader)
    _uncomment(head, dialect, reader)
    start = find_start(head, file.name, reader)
    body = [row for row in head[start.body :] if any(row)]
    header = [] if start.header is None else head[start.header]
    width = len(header) or max(map(len, body[:1]), default=0)
    if header and body and all(len(row) == width + 1 for row in body) and any(row[-1] for row in body):
        header, width = ["", *header], width + 1  # R names its rows, and gives that column no header.
    if width > 1 and dialect.delimiter not in (",", reader.options.delimiter):
        parted = _DELIMITERS[dialect.delimiter]
        reader.note(f"Cells in {file.name!r} are separated by {parted}. Set `delimiter` if that is wrong.")
    names = column_names(header or [""] * width)
    skipped = ends[start.body - 1] if start.body else 0

    types, decimal = _likely_types(names, body, reader)
    frame = None
    if file.size > SMALL_BYTES and dialect.delimiter != SPACES:
        frame = _read_regular(_in_utf8(text, reader), dialect, skipped, types, decimal)
    if frame is None:
        frame, starts = _read_untidy(text, dialect, skipped, types, decimal, reader)
    else:
        starts = _first_lines(frame, skipped)
    sheet = Sheet(
        name=file.name,
        frame=frame,
        header=bool(header),
        decimal="," if decimal == "," else None,
        lines=starts,
        nameless=nameless(header, names),
        has_na_numbers=_has_na_numbers(frame, text),
    )
    return start.declare(sheet)


def _head(text: Text, dialect: Dialect, reader: Reader) -> tuple[list[int], list[list[str]]]:
    """The first rows, and the line on which each ends."""
    ends, rows, width = [], [], 1
    for end, row in dialect.rows(text.lines(), text.name):
        within(len(row), MOST_COLUMNS, "columns", text.name, "Save it as .npy.")
        ends.append(end)
        rows.append(row)
        width = max(width, len(row))
        if len(rows) >= head_rows(width, reader):
            break
    return ends, rows


def _is_comment(row: list[str], width: int, dialect: Dialect) -> bool:
    """A row of full width is data, even if its first cell starts with `#`."""
    return bool(row and _COMMENT.match(row[0])) and (len(row) != width or dialect.delimiter == SPACES)


def _uncomment(head: list[list[str]], dialect: Dialect, reader: Reader) -> None:
    """Blanks the `# ` lines. The last above the data is the header, as NumPy writes it, if it is as wide."""
    first = next((at for at, row in enumerate(head) if any(row) and not _COMMENT.match(row[0])), 0)
    if not head or not (width := len(head[first])):
        return
    options, columns = reader.options, (reader.like and reader.like.columns) or []
    known = {
        options.label,
        *options.keep,
        *options.drop,
        *options.categories,
        *(each.name for each in columns),
    }
    top = head[first - 1] if first else []
    if top and top[0] not in known and any(map(is_number, head[first])):
        if dialect.delimiter == SPACES:
            top[:] = top[1:] if len(top) == width + 1 else top
        elif len(top) == width and all(map(is_number, filter(None, head[first]))):
            top[0] = _COMMENT.sub("", top[0], count=1) or top[0]
    for row in head:
        if _is_comment(row, width, dialect):
            row.clear()


def _likely_types(names: list[str], body: list[list[str]], reader: Reader) -> tuple[dict[str, Any], str]:
    """Columns that start as plain numbers are tried as numbers. Pixels, as bytes, take less room."""
    columns = list(zip(*(row for row in body if len(row) >= len(names)), strict=False)) or [()] * len(names)
    joined = ["".join(f"{c}\n" for c in column if c and c.lower() not in GAPS) for column in columns]
    commas = any(_DECIMAL_COMMA.search(cells) and _PLAIN[","].fullmatch(cells) for cells in joined)
    options, like = reader.options, reader.like
    decimal = options.decimal or ("," if commas else ".")
    # The spelling of a label or a category matters: 007 is not 7. So does the user's own mark for a gap.
    inherited = like and (like.missing or like.width > like.features)
    as_text = options.categories or options.missing is not None or inherited
    types: dict[str, Any] = {}
    for name, cells in zip(names, joined, strict=False):
        is_numeric = not as_text and _PLAIN[decimal].fullmatch(cells) and not _SPELLED.search(cells)
        is_byte = len(names) > 64 and re.fullmatch(r"(\d{1,3}\n)+", cells)
        types[name] = (pl.UInt8 if is_byte else pl.Float64) if is_numeric else pl.String
    return types, decimal


def _in_utf8(text: Text, reader: Reader) -> File:
    """polars reads only UTF-8, with lines that end in a line feed."""
    head = text.file.head(SMALL_BYTES)
    if text.is_utf8 and b"\r" not in head.replace(b"\r\n", b"")[:-1]:
        return text.file
    copy = reader.new_file(text.name)
    with copy.path.open("w", encoding="utf-8", newline="") as stream:
        stream.writelines(text.lines())
    return copy


def _read_regular(
    file: File, dialect: Dialect, skipped: int, types: dict[str, Any], decimal: str
) -> pl.DataFrame | None:
    """Reads the file with polars. Returns None if it is not regular enough for that."""
    frame = _parse(file, dialect, skipped, types, decimal)
    if frame is None:
        return None
    if frame[:, -1].has_nulls():  # polars pads a short row silently.
        filled = frame.height - frame.select(pl.all_horizontal(pl.all().is_null()).sum()).item()
        delimiters = _occurrences(file, dialect.delimiter)
        if delimiters != (filled + skipped) * (frame.width - 1):
            return None
    texts = frame.select(pl.col(pl.String))  # polars takes no quotation mark after a space.
    return None if any(column.str.starts_with(" ").any() for column in texts) else frame


def _occurrences(file: File, character: str) -> int:
    """How often an ASCII character occurs. NumPy counts several times as fast as `bytes.count`."""
    chunks = (np.frombuffer(chunk, np.uint8) for chunk in file.chunks())
    return sum(int(np.count_nonzero(chunk == ord(character))) for chunk in chunks)


def _has_na_numbers(frame: pl.DataFrame, text: Text) -> bool:
    """It matters only where a column of text has `NA` too, so only then is the file looked at."""
    if not any(column.has_nulls() for column in frame if column.dtype != pl.String):
        return False
    if not (texts := sum((column == "NA").sum() for column in frame.select(pl.col(pl.String)))):
        return False
    cells = re.compile(r"(?<![\w/#])NA(?![\w/])")
    counts = accumulate(len(cells.findall(line)) for line in text.lines() if "NA" in line)
    return any(count > texts for count in counts)


def _first_lines(frame: pl.DataFrame, skipped: int) -> Array:
    """polars gives a row for each line, even a blank one. Only a quoted text can take up several."""
    starts = np.arange(skipped + 1, skipped + 1 + frame.height)
    for text in frame.select(pl.col(pl.String)):
        if text.str.contains("\n", literal=True).any():
            starts[1:] += text.str.count_matches("\n", literal=True).fill_null(0).cum_sum().to_numpy()[:-1]
    return starts


def _read_untidy(
    text: Text, dialect: Dialect, skipped: int, types: dict[str, Any], decimal: str, reader: Reader
) -> tuple[pl.DataFrame, Array]:
    """The rows, and the line on which each starts."""
    width = len(types)
    starts: list[int] = []
    rows, size = _filled_rows(text, dialect, skipped, width, starts, reader), 0
    parts: dict[str, list[pl.Series]] = {name: [] for name in types}
    while batch := list(chain.from_iterable(islice(rows, _BATCH // width + 1))):
        reader.run.progress(0, "Reading")
        cells = (pl.Series(name, batch[at::width], pl.String) for at, name in enumerate(types))
        for column in _typed(cells, types, decimal) if text.file.size > SMALL_BYTES else cells:
            parts[column.name].append(column)
            size += len(column) * _CELL_BYTES.get(type(column.dtype), _TEXT_BYTES)
        check_size(len(starts), width, 1, text.name)
        check_bytes(size, "bytes of cells or more", text.name, TABLE_COPIES)
    return pl.DataFrame([_joined(name, parts[name], decimal) for name in types]), np.array(starts)


def _typed(cells: Iterable[pl.Series], types: dict[str, Any], decimal: str) -> Iterator[pl.Series]:
    """Each column as numbers if it is expected to hold them, and does. They take less room than text."""
    for column in cells:
        if (dtype := types[column.name]) != pl.String:
            plain = (
                column if decimal == "." else column.str.replace(".", "?", literal=True).str.replace(",", ".")
            )
            values = plain.cast(dtype, strict=False)
            if not values.has_nulls() or values.null_count() == column.is_in(["", "NA"]).sum():
                column = values
        yield column


def _joined(name: str, parts: list[pl.Series], decimal: str) -> pl.Series:
    """A column's batches. If any has text, the numbers of the others become text again."""
    if any(part.dtype == pl.String for part in parts):
        parts = [
            part if part.dtype == pl.String else part.cast(pl.String).str.replace(".", decimal, literal=True)
            for part in parts
        ]
    return pl.concat(parts or [pl.Series(name, dtype=pl.String)])


def _filled_rows(
    text: Text, dialect: Dialect, skipped: int, width: int, starts: list[int], reader: Reader
) -> Iterator[list[str]]:
    """The rows below the header, each of `width` cells. `starts` gains the line on which each starts."""
    short, last, end = {}, 0, 0
    for line, row in dialect.rows(text.lines(), text.name):
        start, end = end + 1, line
        if line <= skipped or not any(row):
            continue
        if "#" in row[0] and _is_comment(row, width, dialect):
            reader.note(f"Lines of {text.name!r} that start with `# ` were taken for comments.")
            continue
        if len(row) > width and any(row[width:]):
            raise InvalidInput(
                f"Line {line:,} of {text.name!r} has {len(row):,} cells, and the table has {width:,} "
                "columns. Quote a cell that holds the separator, or set `delimiter` or `skip_rows`."
            )
        if len(row) < width:
            short[line] = len(row)
        starts.append(start)
        last = line
        yield row if len(row) == width else row[:width] + [""] * (width - len(row))
    if short:
        _report_short_rows(text.file, short, last, width, reader)


def _report_short_rows(file: File, short: dict[int, int], last: int, width: int, reader: Reader) -> None:
    """`short` has the count of cells in each such line. A line of one cell is a remark."""
    is_cut = last in short and (short[last] > 1 or len(short) == 1)
    if is_cut and not re.search(rb"[\r\n]\0*$", file.tail(4)):
        sign = f"breaks off in line {last:,}, after {short[last]:,} of {width:,} cells"
        raise failed_download(file.name, sign)
    if faulty := [line for line, cells in short.items() if cells > 1]:
        reader.warn(
            f"{counted(len(faulty), 'row')} of {file.name!r} had fewer than {width:,} cells, first in line "
            f"{faulty[0]:,}. The last cells were taken for gaps: check that no value has moved."
        )


def _parse(
    file: File, dialect: Dialect, skipped: int, types: dict[str, Any], decimal: str
) -> pl.DataFrame | None:
    """None if some later row is not like the first ones."""
    wider = {name: pl.Float64 if dtype == pl.UInt8 else dtype for name, dtype in types.items()}
    for schema in [types] if wider == types else [types, wider]:
        row_bytes = sum(_CELL_BYTES.get(dtype, _TEXT_BYTES) for dtype in schema.values())
        # Only then could there be too many lines.
        if file.size * row_bytes > min(MOST_BYTES, machine.memory() / (2 * TABLE_COPIES)):
            rows = _occurrences(file, "\n")
            check_bytes(rows * row_bytes, "bytes of values", file.name, TABLE_COPIES)
        # A label may be called NA, so that is a gap only among numbers.
        gaps = {name: "NA" for name, dtype in schema.items() if dtype != pl.String}
        with suppress(pl.exceptions.PolarsError):
            return pl.read_csv(
                file.path,
                has_header=False,
                separator=dialect.delimiter,
                quote_char=dialect.quote,
                skip_lines=skipped,
                schema=schema,
                null_values=gaps,
                decimal_comma=decimal == ",",
                glob=False,
            )
    return None
