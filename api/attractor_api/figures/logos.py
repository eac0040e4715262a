"""Sequence logos of weights: at each site, letters as tall as their weights, above or below the line."""

from functools import cache

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.textpath import TextPath
from matplotlib.transforms import Affine2D

from attractor.records.figure import Logo, Logos
from attractor_api.figures.colours import MUTED, RULE, SERIES
from attractor_api.figures.style import drawable, first_of, nothing, number_axis, page
from attractor_api.figures.text import TEXT, fit

_ROW, _MOST, _WIDER = 92.0, 20, 1.27
_SMALLEST = 0.02  # of the largest weight; a flatter letter could not be read
# Letters of one colour: amino acids that are basic, acidic, polar, amides, aromatic, and oily.
_AMINO_ACIDS = ("KRH", "DE", "GSTC", "NQ", "FWY", "", "AVLIMP")
_BASES = ("C", "TU", "A", "", "G")


def draw(figure: Logos, width: float) -> Figure:
    logos = figure.logos[:_MOST]
    if not logos:
        return nothing(figure.title, width)
    groups = _BASES if set(figure.letters) <= set("ACGTUN-") else _AMINO_ACIDS
    colours = [
        next((colour for group, colour in zip(groups, SERIES, strict=False) if letter in set(group)), MUTED)
        for letter in figure.letters
    ]
    drawn = page(
        figure.title + first_of(len(logos), len(figure.logos), "logos"),
        len(logos) * _ROW + 16,
        _WIDER * width,
    )
    for axes, logo in zip(drawn.subplots(len(logos), squeeze=False)[:, 0], logos, strict=True):
        _draw_logo(axes, logo, figure.letters, colours)
        axes.tick_params("x", labelrotation=90 * (width < 15 * len(logo.sites)))
    drawn.axes[-1].set_xlabel("site")
    return drawn


def _draw_logo(axes: Axes, logo: Logo, letters: list[str], colours: list[str]) -> None:
    """The tallest letters stand farthest from the line."""
    rows = [drawable(row[: len(letters)]) for row in logo.heights[: len(logo.sites)]]
    least = _SMALLEST * max((abs(row).max(initial=0) for row in rows), default=0)
    paths, fills, reach = [], [], [0.0]
    for place, heights in enumerate(rows):
        ends = {True: 0.0, False: 0.0}
        for at in np.argsort(abs(heights)):
            height = float(heights[at])
            start, ends[height > 0] = ends[height > 0], ends[height > 0] + height
            if abs(height) > least:
                stretch = (
                    Affine2D().scale(0.9, abs(height)).translate(place - 0.45, min(start, start + height))
                )
                paths.append(_outline(letters[at]).transformed(stretch))
                fills.append(colours[at])
        reach += ends.values()
    axes.add_collection(PathCollection(paths, facecolors=fills, linewidths=0), autolim=False)
    axes.axhline(0, color=RULE, linewidth=0.6)
    limit = max(map(abs, reach)) or 1.0
    axes.set(
        xlim=(-0.6, max(len(rows), 1) - 0.4), ylim=(-limit, limit), ylabel=fit(logo.label, _ROW - 20, TEXT)
    )
    axes.set_xticks(range(len(rows)), map(str, logo.sites[: len(rows)]), size=7.5)
    axes.tick_params("x", length=0)
    number_axis(axes.yaxis, [-limit, limit], most=4)


@cache
def _outline(letter: str) -> Path:
    """Stretched to fill the unit square. A thin letter, such as I or the gap's dash, stays thin."""
    outline = TextPath((0, 0), letter[:1].strip() or "?", size=1, prop=FontProperties(weight="bold"))
    box = outline.get_extents()
    width, height = max(box.width, 0.5), max(box.height, 0.5)
    centred = Affine2D().translate(-(box.x0 + box.x1) / 2, -(box.y0 + box.y1) / 2)
    return Path(outline.vertices, outline.codes).transformed(
        centred.scale(1 / width, 1 / height).translate(0.5, 0.5)
    )
