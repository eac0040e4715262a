import math
from typing import Any

import matplotlib
import numpy as np
import numpy.typing as npt
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from attractor.records.figure import Images, Strip
from attractor_api.figures.colours import MUTED, SIGNED, UNKNOWN
from attractor_api.figures.style import MARGIN, PIXELS_A_POINT, WIDTH, nothing, page
from attractor_api.figures.text import depth, fit, widest

_ACROSS, _MOST_LINES = 12, 40  # A longer strip goes on in the next line.
_SMALLEST, _LARGEST, _GAP = 36.0, 56.0, 7.0
_CAPTION = 8.0
_FRAME = 3  # In the PNG's pixels. Without it, white ink at a picture's edge would run into the page.

Pixels = npt.NDArray[np.uint8]


def draw(figure: Images) -> Figure:
    lines = [line for strip in figure.strips for line in _lines(strip, figure)][:_MOST_LINES]
    if not lines:
        return nothing(figure.title)
    across = max(len(tiles) for _, tiles, _ in lines)
    labels = [fit(label, 64, lines=3) for label, _, _ in lines]
    left = MARGIN + math.ceil(widest(labels) + 7 * any(labels))

    # Each value becomes a whole number of the PNG's pixels, so that all are square and equal.
    side = max(figure.height, figure.width)
    room = min(max((WIDTH - left - MARGIN) / across - _GAP, _SMALLEST), _LARGEST)
    zoom = math.ceil(room * PIXELS_A_POINT / side - 0.5) or 1
    width, height = (length * zoom / PIXELS_A_POINT for length in (figure.width, figure.height))
    pitch = max(width, _SMALLEST) + _GAP
    captions = [[fit(caption, pitch - 1, _CAPTION, lines=3) for caption in line[2]] for line in lines]
    below = [math.ceil(max((depth(text, _CAPTION) + 3 for text in line), default=0)) for line in captions]
    tops = np.cumsum([0, *(max(height, 24) + extra + _GAP for extra in below)]).tolist()

    mosaic = np.full((_pixels(tops[-1]), _pixels(across * pitch), 4), 255, np.uint8)
    frame_grey = 215 if figure.signed else 48
    for top, (_, tiles, _) in zip(tops, lines, strict=False):
        for column, tile in enumerate(tiles.repeat(zoom, 1).repeat(zoom, 2)):
            place = mosaic[_pixels(top) :, _pixels(column * pitch) :]
            place[: tile.shape[0] + 2 * _FRAME, : tile.shape[1] + 2 * _FRAME, :3] = frame_grey
            place[_FRAME:, _FRAME:][: tile.shape[0], : tile.shape[1]] = tile

    key = _key(figure)
    whole = max(WIDTH, math.ceil(left + across * pitch + MARGIN))
    drawn = page(figure.title, tops[-1] + 16 * bool(key), whole)
    # The axes are placed by hand and measure in points, since a layout engine would stretch the pixels.
    drawn.set_layout_engine("none")
    size = (across * pitch, tops[-1])
    box = np.array([(left, MARGIN + 16 * bool(key)), size]) / (72 * drawn.get_size_inches())
    axes = drawn.add_axes(tuple(box.ravel()))
    axes.set_axis_off()
    axes.imshow(mosaic, extent=(0, *size, 0), interpolation="none", aspect="auto")
    for top, label, line in zip(tops, labels, captions, strict=False):
        axes.text(-7, top + height / 2, label, ha="right", va="center")
        for column, caption in enumerate(line):
            x = column * pitch + (width + _FRAME) / 2
            axes.text(x, top + height + 6, caption, size=_CAPTION, ha="center", va="top", color=MUTED)
    if key:
        swatches = [Patch(color=colour, label=name) for name, colour in key.items()]
        corner: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (0, 0), "borderaxespad": 0}
        axes.legend(handles=swatches, ncols=3, handlelength=0.8, labelcolor=MUTED, **corner)
    return drawn


def _pixels(points: float) -> int:
    return round(points * PIXELS_A_POINT)


def _key(figure: Images) -> dict[str, str]:
    key = {"negative": "#2166ac", "positive": "#b2182b"} if figure.signed and figure.channels == 1 else {}
    return key | ({"unknown": UNKNOWN} if any(any(strip.unknown or b"") for strip in figure.strips) else {})


def _coloured(levels: Pixels, figure: Images) -> Pixels:
    """(pixels, channels) to (pixels, RGBA). Weights in colour have their zero at middle grey."""
    if figure.channels == 3:
        return np.pad(255 - levels if figure.dark_ink else levels, ((0, 0), (0, 1)), constant_values=255)
    colours = SIGNED if figure.signed else "gray_r" if figure.dark_ink else "gray"
    return np.array(matplotlib.colormaps[colours](levels[:, 0], bytes=True))


def _lines(strip: Strip, figure: Images) -> list[tuple[str, Pixels, list[str]]]:
    """A strip as lines of (pictures, height, width, RGBA) tiles, each with its label and captions."""
    area = figure.height * figure.width * figure.channels
    count = len(strip.pixels) // area if min(figure.height, figure.width) > 0 else 0
    if not count:
        return []
    levels = np.frombuffer(strip.pixels, np.uint8, count * area)
    tiles = _coloured(levels.reshape(-1, figure.channels), figure)
    if strip.unknown:
        unknown = np.flatnonzero(np.frombuffer(strip.unknown[: len(levels)], np.uint8))
        tiles[unknown // figure.channels] = np.round(np.array(to_rgba(UNKNOWN)) * 255)
    tiles, captions = tiles.reshape(count, figure.height, figure.width, 4), strip.captions[:count]
    return [
        ("" if start else strip.label, tiles[start : start + _ACROSS], captions[start : start + _ACROSS])
        for start in range(0, count, _ACROSS)
    ]
