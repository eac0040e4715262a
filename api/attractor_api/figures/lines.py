import math
from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from attractor.records.figure import Lines, Series
from attractor_api.figures.colours import MUTED, SERIES, SHAPES
from attractor_api.figures.sheet import MARGIN, SMALL, WIDTH, Sheet, fit, nothing, widest
from attractor_api.figures.ticks import scale

_HEIGHT, _BELOW = 200.0, 36.0
_KEY_ROW, _KEY_SAMPLE, _MOST_KEYS = 13.5, 42.0, 40
_MOST_MARKED = 30  # A longer line has no marker at each point.


def draw(figure: Lines) -> Sheet:
    shown = [series for series in figure.series if series.x and series.y]
    if not shown:
        return nothing(figure.title)
    marked = {axis: [mark.value for mark in figure.marks if mark.axis == axis] for axis in "xy"}
    xs = [x for series in shown for x in series.x]
    ys = [y for series in shown for y in (*series.y, *(series.low or ()), *(series.high or ()))]
    across, up = scale(xs + marked["x"], log=figure.log_x), scale(ys + marked["y"], log=figure.log_y)

    labels = [series.label for series in shown] + [mark.label for mark in figure.marks]
    needs_key = len(labels) > 1 or labels[0] not in ("", figure.y_label)
    keys = {i: fit(label, WIDTH - 2 * MARGIN - _KEY_SAMPLE) for i, label in enumerate(labels) if label}
    keys = dict(list(keys.items())[: _MOST_KEYS * needs_key])
    left = MARGIN + 24 + widest(up.labels)
    width = WIDTH - left - max(MARGIN + 4, widest(across.labels[-1:]) / 2)
    rows = math.ceil(len(keys) / max(1, int((WIDTH - 2 * MARGIN) / (widest(keys.values()) + _KEY_SAMPLE))))

    sheet = Sheet(figure.title, _HEIGHT + _BELOW + rows * _KEY_ROW + 4 * bool(rows))
    sheet.name_axes(left, _HEIGHT + 27, width, _HEIGHT, figure.x_label, figure.y_label)
    axes = sheet.axes(left, 0, width, _HEIGHT)
    if across.log:
        axes.set_xscale("log", nonpositive="mask")
    if up.log:
        axes.set_yscale("log", nonpositive="mask")
    axes.set(xlim=(across.low, across.high), ylim=(up.low, up.high))
    axes.set_xticks(across.ticks, across.labels)
    axes.set_yticks(up.ticks, up.labels)
    axes.minorticks_off()
    axes.grid()

    names = [series.group or index for index, series in enumerate(shown)]
    groups = {name: number for number, name in enumerate(dict.fromkeys(names))}
    drawn = [_series(axes, series, groups[name]) for series, name in zip(shown, names, strict=True)]
    for number, mark in enumerate(figure.marks):
        grouped = mark.group is not None and mark.group in groups
        colour = SERIES[groups[mark.group or ""] % len(SERIES)] if grouped else MUTED
        dashes = (1, 2) if grouped else ((1, 2), (5, 2, 1, 2), (8, 3))[number % 3]
        rule = axes.axvline if mark.axis == "x" else axes.axhline
        drawn.append(rule(mark.value, color=colour, linewidth=1.2, dashes=dashes))
    if keys:
        sheet.figure.legend(
            [drawn[index] for index in keys],
            list(keys.values()),
            loc="upper center",
            bbox_to_anchor=sheet.at(WIDTH / 2, _HEIGHT + _BELOW + 3),
            ncols=math.ceil(len(keys) / rows),
            frameon=False,
            fontsize=SMALL,
            borderpad=0,
            borderaxespad=0,
            columnspacing=1.4,
            handlelength=2.4,
            labelspacing=0.5,
        )
    return sheet


def _series(axes: Axes, series: Series, number: int) -> Line2D:
    colour, count = SERIES[number % len(SERIES)], min(len(series.x), len(series.y))
    x, y = series.x[:count], series.y[:count]
    look: dict[str, Any] = {"marker": SHAPES[number % len(SHAPES)], "markersize": 4.5, "markeredgewidth": 0}
    if series.style == "points":
        crowded = count > _MOST_MARKED
        look |= {"linestyle": "none", "markersize": 3.6 if crowded else 6, "alpha": 0.75 if crowded else 1}
    elif series.style == "dashed" and count > 1:
        look |= {"dashes": (4, 2), "marker": ""}
    elif count > _MOST_MARKED:
        look["markevery"] = (number % 5 / 30, 1 / 6)
    if series.low and series.high and len(series.low) == len(series.high) == count:
        # A band alone is all but invisible where the curve is steep.
        if series.style == "points" or count <= _MOST_MARKED:
            axes.vlines(x, series.low, series.high, color=colour, linewidth=1)
        if series.style != "points" and count > 1:
            axes.fill_between(x, series.low, series.high, color=colour, alpha=0.16, linewidth=0)
    return axes.plot(x, y, color=colour, linewidth=1.5, **look)[0]
