"""Patterns drawn as text: grids with blank lines between them, or one string of bits on each line."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from attractor.display.words import counted, some
from attractor.errors import InvalidInput
from attractor.plan.imports import check_bytes
from attractor_worker.data.readers.base import Block, Reader
from attractor_worker.data.readers.text import Text

# From the most like ink to the most like background. Of two symbols, the earlier is the ink.
_INKS, _BACKGROUNDS = "█■⬛●#Xx*@1+Oo", "0□⬜○░·._- "
_SYMBOLS, _UNKNOWN = _INKS + _BACKGROUNDS, "?"
_DRAWN = re.compile(f"[{re.escape(_SYMBOLS + _UNKNOWN)}]+")
_PARTED = re.compile(r"\s*+(?:[-+]1|\S)(?:(?:,\s*+|\s++)(?:[-+]1|\S))++")
_SIZES = re.compile(
    r"\s*(?:[2-9]|[1-9]\d{1,3})(?:[ \t,x]+(?:[2-9]|[1-9]\d{1,3})){1,2}\s*"
)  # As `5 5`, or `3 5 5`.
_LEAST_SIDE = 3
_COPIES = 12  # A cell is held as text, as a code point of four bytes, and as a value.


@dataclass
class _Drawing:
    line: int
    rows: list[str] = field(default_factory=list)
    title: str | None = None


def is_drawn(head: list[str]) -> bool:
    """Whether a file's first lines are patterns, and not a column of numbers or a table."""
    drawings = _drawings(head)
    rows = [row for drawing in drawings for row in drawing.rows]
    if not rows or not all(map(_DRAWN.fullmatch, rows)):
        return False
    if any(drawing.title for drawing in drawings) and min(len(each.rows) for each in drawings[:2]) < 3:
        return False
    cells = _cells(rows)
    symbols, widths = set("".join(cells)) - {_UNKNOWN}, set(map(len, cells))
    if len(symbols) != 2 or max(widths) < _LEAST_SIDE:
        return False
    if not symbols & set("01"):
        return len(drawings) > 1 or not drawings[0].title
    if cells != rows:  # Numbers with separators are a table, unless blank lines divide them into grids.
        heights = {len(drawing.rows) for drawing in drawings[:-1]}
        return len(heights) == 1 and heights.pop() >= max(_LEAST_SIDE, len(drawings[-1].rows))
    has_leading_zero = any(row.startswith("0") and len(row) >= _LEAST_SIDE for row in rows)
    return has_leading_zero or (len(widths) == 1 and (max(widths) >= 5 or len(drawings) > 1))


def read(text: Text, reader: Reader) -> Block:
    check_bytes(text.file.size, "bytes of patterns", text.name, _COPIES)
    drawings = _drawings(text.lines())
    lines = np.array([each.line + at for each in drawings for at in range(len(each.rows))])
    rows = [row for drawing in drawings for row in drawing.rows]
    if not rows:
        raise InvalidInput(f"{text.name!r} holds no pattern.")
    x = _values(_cells(rows), lines, text.name, reader)
    if _has_a_pattern_a_line(drawings, x.shape[1], reader):
        reader.note(
            f"Each line of {text.name!r} is one pattern. To draw patterns over several lines, put a blank "
            "line between them."
        )
        return Block(name=text.name, x=x, lines=lines)
    height = len(drawings[0].rows)
    if odd := next((drawing for drawing in drawings if len(drawing.rows) != height), None):
        raise InvalidInput(
            f"The pattern in line {odd.line:,} of {text.name!r} has {counted(len(odd.rows), 'row')}, and the "
            f"first has {height:,}. Draw all at one size, with a blank line between them."
        )
    reader.note(f"{text.name!r} was read as {counted(len(drawings), 'drawing')} of {height}x{x.shape[1]}.")
    titles = [drawing.title for drawing in drawings]
    labels = pl.Series(titles) if all(titles) and reader.options.label != "none" else None
    return Block(name=text.name, x=x.reshape(-1, height, x.shape[1]), labels=labels, lines=lines[::height])


def _drawings(lines: Iterable[str]) -> list[_Drawing]:
    """The runs of lines between blank ones. Each may start with a title, such as `A:`."""
    drawings, is_apart = [], True
    for number, written in enumerate(lines, 1):
        if number == 1 and _SIZES.fullmatch(written) and set(written) & set("23456789"):
            continue
        line = (
            written.rstrip() if written.strip(", \t\r\n") else ""
        )  # A sheet's blank row is saved as commas.
        if line and is_apart:
            drawings.append(_Drawing(number))
        if line:
            drawings[-1].rows.append(line.replace(",", " ").replace("\t", " "))
        is_apart = not line
    # Judged together, since the title of the letter X looks like a part of its drawing.
    if not all(_DRAWN.fullmatch(drawing.rows[0]) for drawing in drawings):
        for drawing in drawings:
            drawing.title, drawing.line = drawing.rows.pop(0).strip("#: "), drawing.line + 1
    return drawings


def _cells(rows: list[str]) -> list[str]:
    """One character for each cell. Spaces either separate the cells or are the background."""
    if all(map(_PARTED.fullmatch, rows)):
        joined = ["".join(row.replace("-1", "-").replace("+1", "1").split()) for row in rows]
        if len(set("".join(joined))) > 1:
            return joined
    return rows


def _values(cells: list[str], lines: np.ndarray, name: str, reader: Reader) -> np.ndarray:
    """(lines, width): 1 for ink, 0 for background or -1 where it is written so, and NaN for `?`."""
    width, used = max(map(len, cells)), set("".join(cells))
    symbols = sorted(used & set(_SYMBOLS), key=_SYMBOLS.index)
    if len(symbols) > 2 or used - {*symbols, _UNKNOWN}:
        raise InvalidInput(f"{name!r} has the symbols {some(sorted(used))}. Draw patterns with two symbols.")
    short = next((at for at, row in enumerate(cells) if len(row) != len(cells[0])), None)
    if short is not None and " " not in used:  # An editor may have trimmed the spaces at a line's end.
        raise InvalidInput(
            f"Line {lines[short]:,} of {name!r} has {len(cells[short]):,} cells, and line {lines[0]:,} has "
            f"{len(cells[0]):,}. Draw every row of a pattern at one width."
        )
    check_bytes(len(cells) * width, "cells", name, _COPIES)
    grid = np.array(cells, f"U{width}").view("U1").reshape(len(cells), width)
    ink = symbols[0] if symbols and (len(symbols) == 2 or symbols[0] in _INKS) else _INKS[0]
    x = (grid == ink).astype(np.uint8)
    if symbols == ["1", "-"]:
        x = 2 * x.astype(np.int8) - 1
    elif ink != "1" and ink in used:
        reader.note(f"In {name!r}, {ink!r} is ink and became 1. The background became 0.")
    return np.where(grid == _UNKNOWN, np.nan, x) if _UNKNOWN in used else x


def _has_a_pattern_a_line(drawings: list[_Drawing], width: int, reader: Reader) -> bool:
    """A single block of lines is one drawing if it has the expected size, or is drawn and about square."""
    like, rows = reader.like, drawings[0].rows
    if like and like.features == width:
        return True
    if len(drawings) > 1:
        return all(len(drawing.rows) == 1 and not drawing.title for drawing in drawings)
    if size := (like.shape if like else reader.options.size):
        return size != (len(rows), width)
    return bool(set(rows[0]) & set("01")) or not width / 2 <= len(rows) <= 2 * width
