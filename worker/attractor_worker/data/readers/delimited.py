"""CSV, TSV and their relatives.

polars reads a regular file at full speed. Whatever it stumbles over, such as padding or ragged rows, is first
written out again in a regular form.
"""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import clevercsv
import numpy as np
import polars as pl

from attractor import machine
from attractor.errors import InvalidInput
from attractor.plan.imports import MOST_BYTES, MOST_COLUMNS, TABLE_COPIES, check_bytes, check_size, within
from attractor_worker.data.arrays import Array
from attractor_worker.data.readers.base import File, Reader, Sheet, counted, failed_download
from attractor_worker.data.readers.header import GAPS, column_names, find_start, head_rows, nameless
from attractor_worker.data.readers.text import encoding_of, is_utf8, lines

SMALL_BYTES = 2**16  # Up to here, tidying costs less than an attempt without it.
_DIALECT_SAMPLE = 4000  # Characters that the separator is told from.
_TEXT_BYTES = 16  # What polars needs for a cell of text.
_DELIMITERS = {";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
_PLAIN = {mark: re.compile(rf"([-+]?\d+(\{mark}\d+)?([eE][-+]?\d+)?\n)+") for mark in ".,"}
_DECIMAL_COMMA = re.compile(r",(\d\d?|\d{4,})\n")  # Before three digits, it may part thousands.
_SPELLED = re.compile(r"(?m)^(0\d|\d{16,}$)")  # A float would lose the zeros, or the last digits of an id.

csv.field_size_limit(2**24)


@dataclass(frozen=True)
class _Text:
    file: File
    encoding: str
    delimiter: str

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row's last line number, and its cells without padding."""
        text = lines(self.file, self.encoding)
        spaced = self.delimiter == " "
        parsed = csv.reader(
            (line.strip().replace("\t", " ") for line in text) if spaced else text,
            delimiter=self.delimiter,
            skipinitialspace=True,
        )
        try:
            for row in parsed:
                yield parsed.line_num, [cell.strip() for cell in row]
        except csv.Error as error:
            raise InvalidInput(
                f"Line {parsed.line_num:,} of {self.file.name!r} cannot be read ({error}). "
                "Look above it for a quotation mark that is never closed."
            ) from None


def read(file: File, reader: Reader) -> Sheet:
    if file.tail(512) == bytes(512):
        raise failed_download(file.name, "ends in zero bytes, as a file does that was never filled")
    encoding = encoding_of(file, reader)
    text = _Text(file, encoding, reader.options.delimiter or _delimiter(file, encoding, reader))
    ends, head = _head(text, reader)
    start = find_start(head, file.name, reader)
    body = [row for row in head[start.body :] if any(row)]
    header = [] if start.header is None else head[start.header]
    width = len(header) or max(map(len, body[:1]), default=0)
    if header and body and all(len(row) == width + 1 for row in body) and any(row[-1] for row in body):
        header, width = ["", *header], width + 1  # R names its rows, and gives that column no header.
    if width > 1 and text.delimiter not in (",", reader.options.delimiter):
        parted = _DELIMITERS[text.delimiter]
        reader.note(f"Cells in {file.name!r} are parted by {parted}. `delimiter` changes that.")
    names = column_names(header or [""] * width)
    skipped = ends[start.body - 1] if start.body else 0

    types, decimal = _likely_types(names, body, reader)
    frame = None
    if file.size > SMALL_BYTES and text.delimiter != " ":
        frame = _read_as_it_is(_in_utf8(text, reader), skipped, types, decimal)
    if frame is None:
        frame, starts = _read_tidied(text, skipped, types, decimal, reader)
    else:
        starts = _first_lines(frame, skipped)
    return Sheet(
        name=file.name,
        frame=frame,
        header=bool(header),
        decimal="," if decimal == "," else None,
        lines=starts,
        nameless=nameless(header, names),
        has_na_numbers=_has_na_numbers(frame, text),
    )


def _delimiter(file: File, encoding: str, reader: Reader) -> str:
    sample = ""
    for line in lines(file, encoding):
        if len(sample := sample + line[:_DIALECT_SAMPLE].replace("\0", "")) >= _DIALECT_SAMPLE:
            break
    dialect = clevercsv.Detector().detect(sample, delimiters=",;\t|")
    # Text with none of these is one column, where one will do. Otherwise it is as `numpy.savetxt` writes it.
    one_will_do = reader.of_labels or (reader.like and reader.like.features == 1)
    return (dialect and dialect.delimiter) or ("," if one_will_do else " ")


def _head(text: _Text, reader: Reader) -> tuple[list[int], list[list[str]]]:
    """The first rows, and the line on which each ends."""
    ends, rows, width = [], [], 1
    for end, row in text.rows():
        within(len(row), MOST_COLUMNS, "columns", text.file.name, "Save it as .npy.")
        ends.append(end)
        rows.append(row)
        width = max(width, len(row))
        if len(rows) >= head_rows(width, reader):
            break
    return ends, rows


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
        is_number = not as_text and _PLAIN[decimal].fullmatch(cells) and not _SPELLED.search(cells)
        is_byte = len(names) > 64 and re.fullmatch(r"(\d{1,3}\n)+", cells)
        types[name] = (pl.UInt8 if is_byte else pl.Float64) if is_number else pl.String
    return types, decimal


def _in_utf8(text: _Text, reader: Reader) -> _Text:
    """polars reads only UTF-8, with lines that end in a line feed."""
    head = text.file.head(SMALL_BYTES)
    if is_utf8(text.encoding) and b"\r" not in head.replace(b"\r\n", b"")[:-1]:
        return text
    copy = reader.new_file(text.file.name)
    with copy.path.open("w", encoding="utf-8", newline="") as stream:
        stream.writelines(lines(text.file, text.encoding))
    return _Text(copy, "utf-8", text.delimiter)


def _read_as_it_is(text: _Text, skipped: int, types: dict[str, Any], decimal: str) -> pl.DataFrame | None:
    """None if the file needs tidying first."""
    frame = _parse(text.file, text.delimiter, skipped, types, decimal)
    if frame is None:
        return None
    if frame[:, -1].has_nulls():  # polars fills a short row up without a word.
        filled = frame.height - frame.select(pl.all_horizontal(pl.all().is_null()).sum()).item()
        delimiters = sum(chunk.count(text.delimiter.encode()) for chunk in text.file.chunks())
        if delimiters != (filled + skipped) * (frame.width - 1):
            return None
    texts = frame.select(pl.col(pl.String))  # polars takes no quotation mark after a space.
    return None if any(column.str.starts_with(" ").any() for column in texts) else frame


def _has_na_numbers(frame: pl.DataFrame, text: _Text) -> bool:
    """It matters only where a column of text has `NA` too, so only then is the file looked at."""
    if not any(column.has_nulls() for column in frame if column.dtype != pl.String):
        return False
    if not (texts := sum((column == "NA").sum() for column in frame.select(pl.col(pl.String)))):
        return False
    cells = re.compile(r"(?<![\w/#])NA(?![\w/])")
    counts = accumulate(len(cells.findall(line)) for line in lines(text.file, text.encoding) if "NA" in line)
    return any(count > texts for count in counts)


def _first_lines(frame: pl.DataFrame, skipped: int) -> Array:
    """polars gives a row for each line, even a blank one. Only a quoted text can take up several."""
    starts = np.arange(skipped + 1, skipped + 1 + frame.height)
    for text in frame.select(pl.col(pl.String)):
        if text.str.contains("\n", literal=True).any():
            starts[1:] += text.str.count_matches("\n", literal=True).fill_null(0).cum_sum().to_numpy()[:-1]
    return starts


def _read_tidied(
    text: _Text, skipped: int, types: dict[str, Any], decimal: str, reader: Reader
) -> tuple[pl.DataFrame, Array]:
    """The rows, and the line on which each starts."""
    name, width = text.file.name, len(types)
    tidy, starts, short, last, end = reader.new_file(name), [], {}, 0, 0
    with tidy.path.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream, delimiter=";", lineterminator="\n")
        for line, row in text.rows():
            start, end = end + 1, line
            if line <= skipped or not any(row):
                continue
            if any(row[width:]):
                raise InvalidInput(
                    f"Line {line:,} of {name!r} has {len(row):,} cells, and the table has {width:,} columns. "
                    "Quote a cell that holds the separator, or set `delimiter` or `skip_rows`."
                )
            if len(row) < width:
                short[line] = len(row)
            writer.writerow(row[:width] + [""] * (width - len(row)))
            starts.append(start)
            last = line
            if not len(starts) % 1024:
                reader.run.progress(0, "Reading")
                check_size(len(starts), width, 1, name)
    if short:
        _report_short_rows(text.file, short, last, width, reader)
    as_text = dict.fromkeys(types, pl.String)
    if not starts:
        return pl.DataFrame(schema=as_text), np.array(starts)
    frame = _parse(tidy, ";", 0, types, decimal) if text.file.size > SMALL_BYTES else None
    if frame is None:
        size = len(starts) * width * _TEXT_BYTES
        within(size, MOST_BYTES, "bytes of text cells", name, "Write its numbers plainly.")
        check_bytes(size, "bytes of text cells", name, TABLE_COPIES)
        frame = pl.read_csv(tidy.path, has_header=False, separator=";", schema=as_text)
    return frame, np.array(starts)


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
    file: File, separator: str, skipped: int, types: dict[str, Any], decimal: str
) -> pl.DataFrame | None:
    """None if some later row is not like the first ones."""
    wider = {name: pl.Float64 if dtype == pl.UInt8 else dtype for name, dtype in types.items()}
    for schema in [types] if wider == types else [types, wider]:
        row_bytes = sum({pl.UInt8: 1, pl.Float64: 8}.get(dtype, _TEXT_BYTES) for dtype in schema.values())
        # Only then could there be too many lines.
        if file.size * row_bytes > min(MOST_BYTES, machine.memory() / (2 * TABLE_COPIES)):
            rows = sum(chunk.count(b"\n") for chunk in file.chunks())
            check_bytes(rows * row_bytes, "bytes of values", file.name, TABLE_COPIES)
        # A label may be called NA, so that is a gap only among numbers.
        gaps = {name: "NA" for name, dtype in schema.items() if dtype != pl.String}
        with suppress(pl.exceptions.PolarsError):
            return pl.read_csv(
                file.path,
                has_header=False,
                separator=separator,
                skip_lines=skipped,
                schema=schema,
                null_values=gaps,
                decimal_comma=decimal == ",",
                glob=False,
            )
    return None
