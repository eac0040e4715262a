"""Rows of tensors as the strips of an Images figure."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from attractor.records.dataset import DatasetRecord
from attractor.records.figure import Images, Strip
from attractor_models.preprocessing.coder import Coder
from attractor_models.protocols import Gallery

LONGEST_SIDE = 128
_GALLERY_WIDTH, _GALLERY_ROWS = 10, 10


@dataclass(frozen=True)
class Row:
    """levels: (pictures, width) from 0 for background to 1 for full ink, as `Coder.unit` gives them."""

    label: str
    levels: Tensor
    known: Tensor | None = None
    captions: Sequence[str] = ()


def pictures(title: str, rows: Sequence[Row], record: DatasetRecord, signed: bool = False) -> Images:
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
    )


def gallery(shown: Gallery, coder: Coder) -> Images:
    rows = shown.rows[: _GALLERY_WIDTH * _GALLERY_ROWS]
    largest = rows.abs().amax(1, keepdim=True).clamp_min(1e-30)
    levels = 0.5 + rows / (2 * largest) if shown.signed else coder.unit(rows)
    strips = [Row("", strip) for strip in levels.split(_GALLERY_WIDTH)]
    return pictures(shown.title, strips, coder.record, shown.signed)


def _rectangle(count: int) -> tuple[int, int]:
    side = math.isqrt(count)
    height = next((h for h in range(side, side // 2, -1) if count % h == 0), side)
    return height, math.ceil(count / height)
