"""Rows of tensors as a figure: strips of pictures, or for a table a heat map under its column names."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from attractor.records.dataset import DatasetRecord
from attractor.records.figure import HeatMap, Images, Strip
from attractor_models.preprocessing.coder import Coder
from attractor_models.protocols import Gallery

LONGEST_SIDE = 128
_GALLERY_WIDTH, _GALLERY_ROWS = 10, 10
_MAP_ROWS, _MAP_COLUMNS = 30, 40


@dataclass(frozen=True)
class Row:
    """levels: (pictures, width) from 0 for background to 1 for full ink, as `Coder.unit` gives them."""

    label: str
    levels: Tensor
    known: Tensor | None = None
    captions: Sequence[str] = ()


def part_of(shown: int, count: int, things: str, which: str = "the first") -> str:
    """What a title adds when its figure leaves something out."""
    return f" ({which} {shown:,} of {count:,} {things})" if shown < count else ""


def patterns(
    title: str, rows: Sequence[Row], coder: Coder, *, signed: bool = False, stacked: bool = False
) -> Images | HeatMap:
    """A figure of patterns. With `stacked`, the rows show the same items, such as cues and their recall."""
    record = coder.record
    if record.shape or record.scale:
        return pictures(title, rows, record, signed=signed, stacked=stacked)
    return _heat_map(title, rows, coder, signed, stacked)


def pictures(
    title: str, rows: Sequence[Row], record: DatasetRecord, *, signed: bool = False, stacked: bool = False
) -> Images:
    """Rows that are not images are folded into the nearest rectangle."""
    count = rows[0].levels.shape[1]
    height, width = record.shape[:2] if record.shape else _rectangle(count)
    channels: Literal[1, 3] = 3 if record.channels == 3 else 1
    stride = math.ceil(max(height, width) / LONGEST_SIDE)

    def tiles(values: Tensor) -> bytes:
        grid = F.pad(values, (0, height * width * channels - count)).view(-1, height, width, channels)
        return grid[:, ::stride, ::stride].to(torch.uint8).cpu().numpy().tobytes()

    strips = [
        Strip(
            label=row.label,
            pixels=tiles((row.levels.float().clamp(0, 1) * 255).round()),
            unknown=None if row.known is None else tiles(~row.known.expand_as(row.levels)),
            captions=list(row.captions),
        )
        for row in rows
    ]
    height, width = math.ceil(height / stride), math.ceil(width / stride)
    dark_ink = bool(record.scale and record.scale[0] > record.scale[1])
    return Images(
        title=title,
        height=height,
        width=width,
        channels=channels,
        strips=strips,
        signed=signed,
        dark_ink=dark_ink,
        stacked=stacked,
    )


def _heat_map(title: str, rows: Sequence[Row], coder: Coder, signed: bool, stacked: bool) -> HeatMap:
    lines = [(at, row) for row in rows for at in range(len(row.levels))]
    lines = sorted(lines, key=lambda line: line[0]) if stacked else lines
    values, names = [], []
    for number, (at, row) in enumerate(lines[:_MAP_ROWS]):
        levels = row.levels[at, :_MAP_COLUMNS].float()
        levels = 2 * levels - 1 if signed else levels
        if row.known is not None:
            levels = levels.where(row.known.expand_as(row.levels)[at, :_MAP_COLUMNS], torch.nan)
        values.append([round(value, 3) if math.isfinite(value) else None for value in levels.tolist()])
        captions = next((each.captions for each in rows if each.captions), ()) if stacked else row.captions
        caption = captions[at] if at < len(captions) else at if row.label else number
        names.append(f"{row.label}: {caption}" if row.label else str(caption))
    columns = [_input_name(coder, at) for at in range(min(coder.width, _MAP_COLUMNS))]
    return HeatMap(
        title=title + part_of(len(names), len(lines), "rows") + part_of(len(columns), coder.width, "columns"),
        x_label="column",
        y_label="",
        value_label="relative weight" if signed else "share of the column's range",
        values=values,
        rows=names,
        columns=columns,
        signed=signed,
    )


def _input_name(coder: Coder, at: int) -> str:
    source, category = int(coder.source[at]), int(coder.category[at])
    if not coder.record.columns:
        return str(source)
    column = coder.record.columns[source]
    return (
        f"{column.name}: {column.categories[category]}"
        if column.categories and category >= 0
        else column.name
    )


def gallery(shown: Gallery, coder: Coder) -> Images | HeatMap:
    rows = shown.rows[: _GALLERY_WIDTH * _GALLERY_ROWS]
    largest = rows.abs().amax(1, keepdim=True).clamp_min(1e-30)
    levels = 0.5 + rows / (2 * largest) if shown.signed else coder.unit(rows)
    strips = [Row("", strip) for strip in levels.split(_GALLERY_WIDTH)]
    title = shown.title + part_of(len(rows), len(shown.rows), "rows")
    return patterns(title, strips, coder, signed=shown.signed)


def _rectangle(count: int) -> tuple[int, int]:
    side = math.isqrt(count)
    height = next((h for h in range(side, side // 2, -1) if count % h == 0), side)
    return height, math.ceil(count / height)
