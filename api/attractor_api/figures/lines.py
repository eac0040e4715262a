import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from attractor.records.figure import Lines, Mark, Series
from attractor_api.figures.colours import MUTED, SERIES, SHAPES
from attractor_api.figures.sheet import MARGIN, WIDTH, Sheet, fit, nothing, widest
from attractor_api.figures.ticks import Scale, scale

_HEIGHT, _BELOW = 200.0, 36.0
_KEY_ROW, _KEY_SAMPLE, _MOST_KEYS = 13.5, 42.0, 40
_MOST_MARKED = 30  # A longer line has no marker at each point.
_DASHES = ((1, 2), (5, 2, 1, 2), (8, 3))

Look = dict[str, Any]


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
    key_width = widest(keys.values()) + _KEY_SAMPLE
    rows = math.ceil(len(keys) / max(1, int((WIDTH - 2 * MARGIN) / key_width)))

    sheet = Sheet(figure.title, _HEIGHT + _BELOW + rows * _KEY_ROW + 4 * bool(rows))
    sheet.name_axes(left, _HEIGHT + 27, width, _HEIGHT, figure.x_label, figure.y_label)
    sheet.axis_across(left, width, _HEIGHT, across)
    sheet.axis_up(left, width, _HEIGHT, up)
    plot = _Plot(sheet, left, width, across, up)

    names = [series.group or index for index, series in enumerate(shown)]
    groups = {name: number for number, name in enumerate(dict.fromkeys(names))}
    looks = [plot.series(series, groups[name]) for series, name in zip(shown, names, strict=True)]
    looks += [plot.mark(mark, groups.get(mark.group or ""), turn) for turn, mark in enumerate(figure.marks)]
    start = (WIDTH - math.ceil(len(keys) / max(rows, 1)) * key_width) / 2
    for place, (index, label) in enumerate(keys.items()):
        x, y = start + place // rows * key_width + 7, _HEIGHT + _BELOW + 8 + place % rows * _KEY_ROW
        sheet.line([x, x + 10, x + 20], [y, y, y], **looks[index] | {"markevery": [1]})
        sheet.write(x + 27, y, label)
    return sheet


@dataclass(frozen=True)
class _Plot:
    """Each method draws, and gives the look of what it drew, for the key."""

    sheet: Sheet
    left: float
    width: float
    across: Scale
    up: Scale

    def _x(self, values: ArrayLike) -> NDArray[np.float64]:
        return self.left + self.width * self.across.share(values)

    def _y(self, values: ArrayLike) -> NDArray[np.float64]:
        return _HEIGHT * (1 - self.up.share(values))

    def series(self, series: Series, group: int) -> Look:
        colour, count = SERIES[group % len(SERIES)], min(len(series.x), len(series.y))
        look: Look = {"color": colour, "linewidth": 1.5, "marker": SHAPES[group % len(SHAPES)]}
        look |= {"markersize": 4.5, "markeredgewidth": 0}
        crowded = count > _MOST_MARKED
        if series.style == "points":
            look |= {
                "linestyle": "none",
                "markersize": 3.6 if crowded else 6,
                "alpha": 0.75 if crowded else 1,
            }
        elif series.style == "dashed" and count > 1:
            look |= {"dashes": (4, 2), "marker": ""}
        elif crowded:
            look["markevery"] = slice(group % 5 * count // 30, None, count // 6)
        xs, ys = np.array(series.x[:count]), np.array(series.y[:count])
        off_scale = (self.across.log & (xs <= 0)) | (self.up.log & (ys <= 0))
        x = self._x(xs)
        if series.low and series.high and len(series.low) == len(series.high) == count:
            low, high = self._y(series.low), self._y(series.high)
            if series.style == "points" or not crowded:  # A band alone hardly shows where the curve is steep.
                self.sheet.strokes(x, low, x, high, color=colour, linewidth=1)
            if series.style != "points" and count > 1:
                self.sheet.fill(np.r_[x, x[::-1]], np.r_[low, high[::-1]], colour, alpha=0.16)
        self.sheet.line(x, np.where(off_scale, np.nan, self._y(ys)), **look)
        return look

    def mark(self, mark: Mark, group: int | None, turn: int) -> Look:
        look: Look = {"color": MUTED, "linewidth": 1.2, "dashes": _DASHES[turn % len(_DASHES)]}
        if group is not None:
            look |= {"color": SERIES[group % len(SERIES)], "dashes": _DASHES[0]}
        if mark.axis == "x":
            self.sheet.line(self._x([mark.value] * 2), [0, _HEIGHT], **look)
        else:
            self.sheet.line([self.left, self.left + self.width], self._y([mark.value] * 2), **look)
        return look
