"""Black-and-white pictures from a job's arrays, for the figures that the page draws itself."""

from dataclasses import dataclass

import numpy as np

from attractor.records.dataset import DatasetRecord


@dataclass(frozen=True)
class Picture:
    """`white` and `unknown` are SVG paths over a black ground, in units of one pixel."""

    height: int
    width: int
    white: str
    unknown: str


def spins(rows: np.ndarray, data: DatasetRecord) -> np.ndarray:
    """Binarised rows in the set's own units, as +1 for white and -1 for black."""
    assert data.scale
    return np.where(rows > sum(data.scale) / 2, 1, -1)


def pictures(rows: np.ndarray, data: DatasetRecord, known: np.ndarray | None = None) -> list[Picture]:
    """One picture for each of the binarised rows. A colour pixel is what most of its channels are."""
    assert data.shape
    axes = (-1, height := data.shape[0], width := data.shape[1], data.channels)
    white = spins(rows, data).reshape(axes).sum(3) > 0
    unknown = np.zeros_like(white) if known is None else ~known.reshape(axes).all(3)
    return [Picture(height, width, _outline(a), _outline(b)) for a, b in zip(white, unknown, strict=True)]


def _outline(pixels: np.ndarray) -> str:
    """One rectangle for each run of set pixels in a line."""
    edges = np.diff(pixels.astype(np.int8), prepend=0, append=0)
    runs = zip(np.argwhere(edges > 0).tolist(), np.argwhere(edges < 0).tolist(), strict=True)
    return "".join(f"M{start} {y}H{end}v1H{start}z" for (y, start), (_, end) in runs)
