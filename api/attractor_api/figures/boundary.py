import math
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from attractor.records.figure import Boundary
from attractor_api.figures.colours import INK, SERIES, SHAPES
from attractor_api.figures.style import MARGIN, number_axis, page
from attractor_api.figures.text import TEXT, fit, fit_apart, widest

_HEIGHT, _KEY_ROW, _KEY_SAMPLE = 300.0, 13.5, 44.0
_TINT = 0.13


def draw(figure: Boundary, width: float) -> Figure:
    x, y, labels = np.array(figure.x), np.array(figure.y), np.array(figure.labels)
    names = [*fit_apart(figure.classes, 120), "boundary"]
    names += ["margins"] * bool(figure.margins) + ["support vectors"] * bool(figure.support)
    rows = math.ceil(len(names) / max(1, (width - 2 * MARGIN) // (widest(names) + _KEY_SAMPLE)))
    drawn = page(figure.title, _HEIGHT + rows * _KEY_ROW, width)
    axes, grid = drawn.subplots(), (figure.grid_x, figure.grid_y)
    axes.set(xlabel=fit(figure.x_label, width - 80, TEXT), ylabel=fit(figure.y_label, 240, TEXT))
    number_axis(axes.xaxis, figure.grid_x, int(width // 60))
    number_axis(axes.yaxis, figure.grid_y)

    keys, size = [], 4.5 if len(x) <= 200 else 3.0
    for label in range(len(figure.classes)):
        colour, lead, own = SERIES[label % len(SERIES)], _lead(figure, label), labels == label
        if lead.max() > 0:
            axes.contourf(*grid, lead, [0, lead.max()], colors=[colour], alpha=_TINT)
        if lead.min() < 0 < lead.max():
            axes.contour(*grid, lead, [0], colors=INK, linewidths=1.1)
        shape = SHAPES[label % len(SHAPES)]
        keys += axes.plot(x[own], y[own], shape, color=colour, markersize=size, markeredgewidth=0)
    keys.append(Line2D([], [], color=INK, linewidth=1.1))
    if figure.margins and figure.scores:
        if levels := [at for at in figure.margins if np.min(figure.scores) < at < np.max(figure.scores)]:
            axes.contour(*grid, figure.scores, levels, colors=INK, linewidths=0.8, linestyles="dashed")
        keys.append(Line2D([], [], color=INK, linewidth=0.8, linestyle="dashed"))
    if support := figure.support:
        ring: dict[str, Any] = {"markerfacecolor": "none", "markeredgecolor": INK, "markeredgewidth": 0.5}
        keys += axes.plot(x[support], y[support], "o", markersize=2 * size, **ring)
    drawn.legend(keys, names, loc="outside lower center", ncols=math.ceil(len(names) / rows))
    return drawn


def _lead(figure: Boundary, label: int) -> Any:
    """Over the grid, a value that is positive where the answer is this class."""
    if figure.scores:
        return (np.array(figure.scores) - figure.threshold) * (1 if label else -1)
    return (np.array(figure.regions) == label) - 0.5
