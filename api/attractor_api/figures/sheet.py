"""The page that a figure is drawn on, measured in points from its top left corner.

Figures are laid out by measuring their text. matplotlib's own layout engines would draw each one twice.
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
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from attractor_api.figures.colours import GRID, INK, MUTED, RULE

WIDTH, MARGIN = 440.0, 10.0
TITLE, TEXT, SMALL = 11.5, 9.5, 8.5
LEADING = 1.35
PIXELS_A_POINT = 2

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # A label such as "$5 to $10" is not a formula.
    "text.color": INK,
    "font.size": TEXT,
    "axes.edgecolor": RULE,
    "axes.labelcolor": INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": GRID,
    "xtick.color": RULE,
    "ytick.color": RULE,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "xtick.labelsize": SMALL,
    "ytick.labelsize": SMALL,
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
        self._top = MARGIN + depth(title, TITLE) + 8
        self.width, self._height = width, float(round(self._top + height + MARGIN))
        self.figure = Figure(figsize=(width / 72, self._height / 72), dpi=72 * PIXELS_A_POINT)
        self.write(MARGIN, MARGIN - self._top, title, TITLE, va="top", weight="bold")

    def at(self, x: float, y: float) -> tuple[float, float]:
        return x / self.width, 1 - (self._top + y) / self._height

    def box(self, x: float, y: float, width: float, height: float) -> tuple[float, float, float, float]:
        return *self.at(x, y + height), width / self.width, height / self._height

    def axes(self, x: float, y: float, width: float, height: float) -> Axes:
        return self.figure.add_axes(self.box(x, y, width, height))

    def write(self, x: float, y: float, text: str, size: float = SMALL, **options: Any) -> None:
        self.figure.text(*self.at(x, y), text, size=size, **{"va": "center", **options})

    def name_axes(self, x: float, y: float, width: float, height: float, across: str, down: str) -> None:
        """Labels centred on a plot at (x, 0): one along the left margin, and one at the height `y`."""
        self.write(x + width / 2, y, fit(across, max(width, 200), TEXT), TEXT, ha="center")
        self.write(MARGIN + 5, height / 2, fit(down, max(height, 90), TEXT), TEXT, ha="center", rotation=90)

    def save(self, format: str) -> bytes:
        file = io.BytesIO()
        unstamped = {"Date": None, "Creator": None, "Format": None, "Type": None}
        self.figure.savefig(file, format=format, metadata=unstamped if format == "svg" else None)
        return file.getvalue()


def nothing(title: str) -> Sheet:
    sheet = Sheet(title, 40)
    sheet.write(WIDTH / 2, 20, "There is nothing to draw.", TEXT, ha="center", color=MUTED)
    return sheet
