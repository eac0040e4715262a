"""What all figures share: their look, their title and their numbered axes. Lengths are in points."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import Formatter, LogLocator, MaxNLocator, NullLocator
from numpy.typing import ArrayLike, NDArray

from attractor_api.figures.colours import GRID, INK, MUTED, RULE
from attractor_api.figures.text import SMALL, TEXT, TITLE, depth, fit, numbers

WIDTH, NARROW, MARGIN = 440.0, 270.0, 10.0
PIXELS_A_POINT = 2
FAR = 1e150  # matplotlib's arithmetic overflows well short of the largest and smallest floats.

SETTINGS: dict[Any, Any] = {
    "text.parse_math": False,  # A label such as "$5 to $10" is not a formula.
    # Text stays text, so a browser can set scripts that matplotlib's font lacks. These are all narrower.
    "svg.fonttype": "none",
    "svg.hashsalt": "attractor",
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans"],
    "font.size": SMALL,
    "axes.labelsize": TEXT,
    "axes.labelpad": 6,
    "axes.axisbelow": True,
    "ytick.alignment": "center",
    "grid.color": GRID,
    "legend.frameon": False,
    "legend.borderaxespad": 1.1,
    **dict.fromkeys(["text.color", "axes.labelcolor"], INK),
    **dict.fromkeys(["xtick.labelcolor", "ytick.labelcolor"], MUTED),
    **dict.fromkeys(["axes.edgecolor", "xtick.color", "ytick.color"], RULE),
    **dict.fromkeys(["axes.spines.top", "axes.spines.right"], False),
    **dict.fromkeys(["axes.xmargin", "axes.ymargin"], 0.04),
    **dict.fromkeys(["figure.constrained_layout.w_pad", "figure.constrained_layout.h_pad"], MARGIN / 72),
}


def page(title: str, height: float, width: float, used: float | None = None) -> Figure:
    """`height` is that of the drawing, without title and margins. It takes up the width, or `used` of it."""
    title = fit(title, (width - 2 * MARGIN) / 1.13, TITLE, lines=5)  # Bold type is that much wider.
    whole = round(height + depth(title, TITLE) + 8 + 2 * MARGIN)
    layout = ConstrainedLayoutEngine(rect=(0, 0, (used or width) / width, (height + 2 * MARGIN) / whole))
    figure = Figure(figsize=(width / 72, whole / 72), dpi=72 * PIXELS_A_POINT, layout=layout)
    figure.text(MARGIN / width, 1 - MARGIN / whole, title, size=TITLE, weight="bold", va="top")
    return figure


def lay_out(figure: Figure) -> None:
    """Saving would draw a figure twice if it still had a layout engine, even one that does nothing."""
    if figure.axes and (engine := figure.get_layout_engine()):
        engine.execute(figure)
    figure.set_layout_engine(None)


def first_of(shown: int, count: int, things: str) -> str:
    """What a title adds when the figure leaves something out."""
    return f" (the first {shown:,} of {count:,} {things})" if shown < count else ""


def nothing(title: str, width: float) -> Figure:
    figure = page(title, 40, width)
    figure.text(0.5, 0.35, "There is nothing to draw.", size=TEXT, ha="center", color=MUTED)
    return figure


def drawable(values: ArrayLike) -> NDArray[np.float64]:
    given = np.asarray(values, float)
    return np.asarray(np.sign(given) * np.clip(abs(given), 1 / FAR, FAR))


def number_axis(axis: Axis, values: ArrayLike, most: int = 7) -> None:
    """About `most` ticks for these values, which are whole numbers if the values are."""
    held = drawable(values)
    axis.set_major_formatter(_Numbers())
    axis.set_minor_locator(NullLocator())
    decades = np.ptp(np.log10(held[held > 0])) if axis.get_scale() == "log" else 0
    if decades >= 0.5:
        steps = (1,) if decades >= 2 else (1, 2, 5) if decades >= 0.9 else (1, 1.5, 2, 3, 4, 6, 8)
        axis.set_major_locator(LogLocator(subs=steps, numticks=most))
    else:
        whole = bool((held == held.round()).all())
        axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 5, 10], integer=whole, min_n_ticks=2 - whole))


class _Numbers(Formatter):
    def __call__(self, x: float, pos: int | None = None) -> str:
        return numbers([x])[0]

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        return numbers(values)
