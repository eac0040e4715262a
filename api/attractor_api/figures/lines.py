import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from attractor.records.figure import Lines, Mark, Series
from attractor_api.figures.colours import MUTED, SERIES, SHAPES
from attractor_api.figures.style import MARGIN, drawable, first_of, nothing, number_axis, page
from attractor_api.figures.text import TEXT, fit, fit_apart, widest

_HEIGHT = 232.0
_KEY_ROW, _KEY_SAMPLE, _MOST_KEYS = 13.5, 44.0, 40
_MOST_MARKED = 30  # A longer line has no marker at each point.
_DASHES = ((1, 2), (5, 2, 1, 2), (8, 3))


def draw(figure: Lines, width: float) -> Figure:
    shown = [series for series in figure.series if series.x and series.y]
    if not shown:
        return nothing(figure.title, width)
    labels = [series.label for series in shown] + [mark.label for mark in figure.marks]
    needs_key = len(labels) > 1 or labels[0] not in ("", figure.y_label)
    named = [
        (i, label) for i, label in enumerate(fit_apart(labels, width - 2 * MARGIN - _KEY_SAMPLE)) if label
    ]
    keys = dict(named[: _MOST_KEYS * needs_key])
    title = figure.title + (first_of(len(keys), len(named), "lines are named") if needs_key else "")
    rows = math.ceil(len(keys) / max(1, (width - 2 * MARGIN) // (widest(keys.values()) + _KEY_SAMPLE)))

    drawn = page(title, _HEIGHT + rows * _KEY_ROW + 10 * bool(keys), width)
    axes = drawn.subplots()
    axes.set(xlabel=fit(figure.x_label, width - 80, TEXT), ylabel=fit(figure.y_label, 200, TEXT))
    axes.grid()
    xs = [x for series in shown for x in series.x]
    ys = [y for series in shown for y in (*series.y, *(series.low or ()), *(series.high or ()))]
    for name, axis, values, log in ("x", axes.xaxis, xs, figure.log_x), ("y", axes.yaxis, ys, figure.log_y):
        values += [mark.value for mark in figure.marks if mark.axis == name]
        axes.set(**{f"{name}scale": "log" if log and max(values) > 0 else "linear"})
        number_axis(axis, values, 7 if name == "y" else int(width // 60))

    names = [series.group or index for index, series in enumerate(shown)]
    groups = {name: number for number, name in enumerate(dict.fromkeys(names))}
    lines = [_series(axes, series, groups[name]) for series, name in zip(shown, names, strict=True)]
    lines += [_mark(axes, mark, groups.get(mark.group or ""), turn) for turn, mark in enumerate(figure.marks)]
    if keys:
        handles = [lines[index] for index in keys]
        drawn.legend(handles, keys.values(), loc="outside lower center", ncols=math.ceil(len(keys) / rows))
    return drawn


def _series(axes: Axes, series: Series, group: int) -> Line2D:
    colour, count = SERIES[group % len(SERIES)], min(len(series.x), len(series.y))
    look: dict[str, Any] = {"color": colour, "marker": SHAPES[group % len(SHAPES)], "markersize": 4.5}
    crowded = count > _MOST_MARKED
    if series.style == "points":
        look |= {"linestyle": "none", "markersize": 3.6 if crowded else 6, "alpha": 0.75 if crowded else 1}
    elif series.style == "dashed" and count > 1:
        look |= {"dashes": (4, 2), "marker": ""}
    elif crowded:
        look["markevery"] = slice(group % 5 * count // 30, None, count // 6)
    x, y = drawable(series.x[:count]), drawable(series.y[:count])
    if series.low and series.high and len(series.low) == len(series.high) == count:
        low, high = drawable(series.low), drawable(series.high)
        if series.style == "points" or not crowded:  # A band alone hardly shows where the curve is steep.
            axes.vlines(x, low, high, color=colour, linewidth=1)
        if series.style != "points" and count > 1:
            axes.fill_between(x, low, high, color=colour, alpha=0.16, linewidth=0)
    off_scale = ((axes.get_xscale() == "log") & (x <= 0)) | ((axes.get_yscale() == "log") & (y <= 0))
    return axes.plot(x, np.where(off_scale, np.nan, y), markeredgewidth=0, **look)[0]


def _mark(axes: Axes, mark: Mark, group: int | None, turn: int) -> Line2D:
    colour = MUTED if group is None else SERIES[group % len(SERIES)]
    dashes = _DASHES[turn % len(_DASHES) if group is None else 0]
    rule = axes.axvline if mark.axis == "x" else axes.axhline
    return rule(float(drawable(mark.value)), color=colour, linewidth=1.2, dashes=dashes)
