"""The page that a figure is drawn on, measured in points from its top left corner.

Figures are laid out by measuring their text. matplotlib's own layout engines would draw each one twice,
and its axes take longer to make than all else takes to draw.
"""

import io
import re
import textwrap
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.patches import Polygon
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Affine2D
from numpy.typing import ArrayLike

from attractor_api.figures.colours import GRID, INK, MUTED, RULE
from attractor_api.figures.ticks import Scale

WIDTH, MARGIN = 440.0, 10.0
TITLE, TEXT, SMALL = 11.5, 9.5, 8.5
LEADING = 1.35
PIXELS_A_POINT = 2

_QUICK_PNG = {"compress_level": 3}
_TICK = 3.5
_RULED: dict[str, Any] = {"color": RULE, "linewidth": 0.8, "zorder": 1}
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # A label such as "$5 to $10" is not a formula.
    "text.color": INK,
    "font.size": TEXT,
    # Text stays text, so a browser can set scripts that matplotlib's font lacks. These are all narrower.
    "svg.fonttype": "none",
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans"],
    "svg.hashsalt": "attractor",
}
_NOT_PRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


@contextmanager
def style() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


@lru_cache(maxsize=4096)
def measure(text: str, size: float = SMALL) -> float:
    """The width of one line."""
    return float(text_to_path.get_text_width_height_descent(text, FontProperties(size=size), False)[0])


def widest(texts: Iterable[str], size: float = SMALL) -> float:
    return max((measure(line, size) for text in texts for line in text.splitlines()), default=0.0)


def fit(text: str, width: float, size: float = SMALL, lines: int = 1) -> str:
    """Text broken into at most so many lines of that width, with an ellipsis for what is left over."""
    text = _NOT_PRINTABLE.sub(" ", text[:400])
    if (whole := measure(text, size)) <= width:
        return text
    for letters in range(int(len(text) * width / whole) + 1, 1, -1):
        broken = textwrap.wrap(text, letters)
        if len(broken) > lines:
            broken[lines - 1 :] = [" ".join(broken[lines - 1 :])[: letters - 1] + "…"]
        if widest(broken, size) <= width:
            return "\n".join(broken)
    return "…"


def depth(text: str, size: float = SMALL) -> float:
    return len(text.splitlines()) * size * LEADING


class Sheet:
    """`height` is that of the drawing, which starts at y = 0, below the title."""

    def __init__(self, title: str, height: float, width: float = WIDTH):
        title = fit(title, (width - 2 * MARGIN) / 1.13, TITLE, lines=3)  # Bold type is that much wider.
        top = MARGIN + depth(title, TITLE) + 8
        height = round(top + height + MARGIN)
        self.figure = Figure(figsize=(width / 72, height / 72), dpi=72 * PIXELS_A_POINT)
        self._shares = Affine2D().translate(0, top - height).scale(1 / width, -1 / height)
        self._points = self._shares + self.figure.transFigure
        self.write(MARGIN, MARGIN - top, title, TITLE, va="top", weight="bold")

    def line(self, x: ArrayLike, y: ArrayLike, **look: Any) -> Line2D:
        line = Line2D(x, y, transform=self._points, **look)
        self.figure.add_artist(line)
        return line

    def strokes(self, x0: ArrayLike, y0: ArrayLike, x1: ArrayLike, y1: ArrayLike, **look: Any) -> Line2D:
        """Separate straight lines, as one artist."""
        x0, y0, x1, y1, gap = np.broadcast_arrays(x0, y0, x1, y1, [np.nan])
        x, y = (np.stack(ends, 1).ravel() for ends in ((x0, x1, gap), (y0, y1, gap)))
        return self.line(x, y, solid_capstyle="butt", **look)

    def fill(self, x: ArrayLike, y: ArrayLike, colour: str, alpha: float = 1) -> None:
        outline = np.column_stack([x, y])
        self.figure.add_artist(Polygon(outline, transform=self._points, fc=colour, alpha=alpha, zorder=1))

    def block(self, x: float, y: float, width: float, height: float, colour: str) -> None:
        self.fill([x, x + width, x + width, x], [y, y, y + height, y + height], colour)

    def picture(self, x: float, y: float, width: float, height: float, pixels: ArrayLike) -> None:
        (left, bottom), (right, top) = self._shares.transform([(x, y + height), (x + width, y)])
        axes = self.figure.add_axes((left, bottom, right - left, top - bottom))
        axes.set_axis_off()
        axes.imshow(pixels, interpolation="none", aspect="auto")

    def write(self, x: float, y: float, text: str, size: float = SMALL, **options: Any) -> None:
        self.figure.text(x, y, text, size=size, transform=self._points, **{"va": "center", **options})

    def axis_across(self, x: float, width: float, height: float, scale: Scale) -> None:
        """The grid, base line and numbers of a plot at (x, 0)."""
        places = x + width * scale.share(scale.ticks)
        self.strokes(places, 0, places, height, color=GRID, linewidth=0.8, zorder=0)
        self.strokes(places, height, places, height + _TICK, **_RULED)
        self.line([x, x, x + width], [0, height, height], **_RULED)
        for place, label in zip(places, scale.labels, strict=True):
            self.write(place, height + 2 * _TICK, label, ha="center", va="top", color=MUTED)

    def axis_up(self, x: float, width: float, height: float, scale: Scale, *, side: int = -1) -> None:
        """The same upward. The numbers stand on the left, or with `side` 1 on the right."""
        places, edge = height * (1 - scale.share(scale.ticks)), x if side < 0 else x + width
        self.strokes(x, places, x + width, places, color=GRID, linewidth=0.8, zorder=-1)
        self.strokes(edge, places, edge + side * _TICK, places, **_RULED)
        for place, label in zip(places, scale.labels, strict=True):
            self.write(edge + 2 * side * _TICK, place, label, ha="right" if side < 0 else "left", color=MUTED)

    def name_axes(self, x: float, y: float, width: float, height: float, across: str, down: str) -> None:
        """Labels centred on a plot at (x, 0): one along the left margin, and one at the height `y`."""
        self.write(x + width / 2, y, fit(across, max(width, 200), TEXT), TEXT, ha="center")
        self.write(MARGIN + 5, height / 2, fit(down, max(height, 90), TEXT), TEXT, ha="center", rotation=90)

    def save(self, format: str) -> bytes:
        file = io.BytesIO()
        unstamped = {"Date": None, "Creator": None, "Format": None, "Type": None}
        options: dict[str, Any] = {"metadata": unstamped} if format == "svg" else {"pil_kwargs": _QUICK_PNG}
        self.figure.savefig(file, format=format, **options)
        return file.getvalue()


def nothing(title: str) -> Sheet:
    sheet = Sheet(title, 40)
    sheet.write(WIDTH / 2, 20, "There is nothing to draw.", TEXT, ha="center", color=MUTED)
    return sheet
