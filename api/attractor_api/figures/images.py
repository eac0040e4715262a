import itertools
import math
from typing import Any, NamedTuple

import matplotlib
import numpy as np
import numpy.typing as npt
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from attractor.records.figure import Images, Strip
from attractor_api.figures.colours import MUTED, SIGNED, UNKNOWN
from attractor_api.figures.style import MARGIN, PIXELS_A_POINT, first_of, nothing, page
from attractor_api.figures.text import depth, fit_apart, widest

_MOST_LINES = 60
_SMALLEST, _LARGEST, _GAP = 30.0, 56.0, 6.0
_FRAME = 3  # In the PNG's pixels. Without it, white ink at a picture's edge would run into the page.

Pixels = npt.NDArray[np.uint8]


class _Line(NamedTuple):
    label: str
    tiles: Pixels  # (pictures, height, width, RGBA)
    captions: list[str]


def draw(figure: Images, whole: float) -> Figure:
    labels = fit_apart([strip.label for strip in figure.strips], whole / 6, lines=3)
    left = MARGIN + math.ceil(widest(labels) + 7 * any(labels))
    lines, left_out = _lines(
        figure, labels, int((whole - left - MARGIN + _GAP) // (_least_side(figure) + _GAP))
    )
    if not lines:
        return nothing(figure.title, whole)
    across = max(len(line.tiles) for line in lines)

    # Each value becomes a whole number of the PNG's pixels, so that all are square and equal.
    side = max(figure.height, figure.width)
    pitch = min((whole - left - MARGIN + _GAP) // across, _LARGEST + _GAP)
    zoom = int((pitch - _GAP + 2) * PIXELS_A_POINT // side) or 1
    width, height = (length * zoom / PIXELS_A_POINT for length in (figure.width, figure.height))
    texts = [caption for line in lines for caption in line.captions]
    fitted = dict(zip(texts, fit_apart(texts, pitch - 1, lines=3), strict=True))
    captions = [[fitted[caption] for caption in line.captions] for line in lines]
    below = [math.ceil(max((depth(text) + 3 for text in line), default=0)) for line in captions]
    if figure.stacked:  # A wider gap parts each group of counterparts from the next.
        for last in range(len(figure.strips) - 1, len(lines) - 1, len(figure.strips)):
            below[last] += 10
    tops = np.cumsum([0, *(max(height, 24) + extra + _GAP for extra in below)]).tolist()

    mosaic = np.full((_pixels(tops[-1]), _pixels(across * pitch), 4), 255, np.uint8)
    frame_grey = 215 if figure.signed else 48
    for top, (_, tiles, _) in zip(tops, lines, strict=False):
        for column, tile in enumerate(tiles.repeat(zoom, 1).repeat(zoom, 2)):
            place = mosaic[_pixels(top) :, _pixels(column * pitch) :]
            place[: tile.shape[0] + 2 * _FRAME, : tile.shape[1] + 2 * _FRAME, :3] = frame_grey
            place[_FRAME:, _FRAME:][: tile.shape[0], : tile.shape[1]] = tile

    key = _key(figure)
    drawn = page(figure.title + left_out, tops[-1] + 16 * bool(key), whole)
    # The axes are placed by hand and measure in points, since a layout engine would stretch the pixels.
    drawn.set_layout_engine(None)
    size = (across * pitch, tops[-1])
    box = np.array([(left, MARGIN + 16 * bool(key)), size]) / (72 * drawn.get_size_inches())
    axes = drawn.add_axes(tuple(box.ravel()))
    axes.set_axis_off()
    axes.imshow(mosaic, extent=(0, *size, 0), interpolation="none", aspect="auto")
    for top, (label, _, _), line in zip(tops, lines, captions, strict=False):
        axes.text(-7, top + height / 2, label, ha="right", va="center")
        for column, caption in enumerate(line):
            x = column * pitch + (width + _FRAME) / 2
            axes.text(x, top + height + 6, caption, ha="center", va="top", color=MUTED)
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


def _least_side(figure: Images) -> float:
    """There must be room for each of a picture's values, and for a caption's word of usual length."""
    words = {word for strip in figure.strips for caption in strip.captions for word in caption.split()}
    longest = min(widest(word[:40] for word in words) + 2 - _GAP, _LARGEST)
    return max(_SMALLEST, longest, max(figure.height, figure.width) / PIXELS_A_POINT)


def _lines(figure: Images, labels: list[str], room: int) -> tuple[list[_Line], str]:
    """The strips in lines of at most `room` pictures, and what the title says of any left out."""
    strips = [
        _Line(label, tiles, strip.captions[: len(tiles)])
        for label, strip in zip(labels, figure.strips, strict=True)
        if len(tiles := _tiles(strip, figure))
    ]
    if not strips:
        return [], ""
    longest = max(len(strip.tiles) for strip in strips)
    across = math.ceil(longest / math.ceil(longest / max(room, 1)))
    starts = range(0, longest, across)
    if figure.stacked:  # A picture stays above its counterparts.
        order = [(strip, start) for start, strip in itertools.product(starts, strips)]
    else:
        order = list(itertools.product(strips, starts))
    lines = [
        _Line(label if figure.stacked or not at else "", tiles[at : at + across], captions[at : at + across])
        for (label, tiles, captions), at in order
        if at < len(tiles)
    ][:_MOST_LINES]
    shown, count = (sum(len(line.tiles) for line in each) for each in (lines, strips))
    return lines, first_of(shown, count, "pictures")


def _tiles(strip: Strip, figure: Images) -> Pixels:
    area = figure.height * figure.width * figure.channels
    count = len(strip.pixels) // area if min(figure.height, figure.width) > 0 else 0
    if not count:
        return np.empty(0, np.uint8)
    levels = np.frombuffer(strip.pixels, np.uint8, count * area)
    tiles = _coloured(levels.reshape(-1, figure.channels), figure)
    if strip.unknown:
        unknown = np.flatnonzero(np.frombuffer(strip.unknown[: len(levels)], np.uint8))
        tiles[unknown // figure.channels] = np.round(np.array(to_rgba(UNKNOWN)) * 255)
    return tiles.reshape(count, figure.height, figure.width, 4)
