import itertools
import math

import matplotlib
import numpy as np

from attractor.records.figure import HeatMap
from attractor_api.figures.colours import INK, SIGNED, UNSIGNED
from attractor_api.figures.sheet import MARGIN, SMALL, TEXT, WIDTH, Sheet, fit, nothing, widest
from attractor_api.figures.ticks import numbers, scale

_LARGEST_CELL, _TALLEST, _LINE = 46.0, 300.0, 12.0
_MOST_WRITTEN = 400
_ABSENT = "#d9d4c7"


def draw(figure: HeatMap) -> Sheet:
    values = np.array(list(itertools.zip_longest(*figure.values)), dtype=float).T  # None becomes NaN.
    if np.isnan(values).all():
        return nothing(figure.title)
    count_down, count_across = values.shape
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    if figure.signed:
        low, high = -max(-low, high), max(-low, high)
    key = scale([low, high], most=5)
    colours = matplotlib.colormaps[SIGNED if figure.signed else UNSIGNED].with_extremes(bad=_ABSENT)

    rows = _names(figure.rows, count_down, int(_TALLEST / _LINE))
    left, right = MARGIN + 22 + widest(rows.values()), 44 + widest(key.labels) + MARGIN
    cell_width = min(_LARGEST_CELL, (WIDTH - left - right) / count_across)
    cell_height = min(max(cell_width, _LINE), _TALLEST / count_down)
    width, height = cell_width * count_across, cell_height * count_down
    columns = _names(figure.columns, count_across, int(width / _LINE))
    upright = widest(columns.values()) > width / len(columns) - 3
    below = widest(columns.values()) + 6 if upright else _LINE + 4
    key_height = max(height, 90)

    sheet = Sheet(figure.title, max(height + below + 16, key_height))
    sheet.name_axes(left, height + below + 10, width, height, figure.x_label, figure.y_label)
    shaded = colours(key.share(values), bytes=True)
    sheet.picture(left, 0, width, height, shaded)
    for row, name in rows.items():
        sheet.write(left - 5, (row + 0.5) * cell_height, name, ha="right")
    for column, name in columns.items():
        x = left + (column + 0.5) * cell_width
        sheet.write(x, height + 5, name, ha="center", va="top", rotation=90 * upright)

    cells = np.argwhere(~np.isnan(values)).tolist() if values.size <= _MOST_WRITTEN else []
    amounts = [numbers([values[row, column]])[0] for row, column in cells]
    size = min(SMALL, SMALL * (cell_width - 3) / max(widest(amounts), 1), cell_height - 2)
    for (row, column), amount in zip(cells, amounts, strict=True) if size >= 6 else ():
        dark = np.dot(shaded[row, column, :3], (0.3, 0.59, 0.11)) < 128
        x, y = left + (column + 0.5) * cell_width, (row + 0.5) * cell_height
        sheet.write(x, y, amount, size, ha="center", color="white" if dark else INK)

    sheet.picture(left + width + 14, 0, 9, key_height, colours(np.linspace(1, 0, 128)[:, None], bytes=True))
    sheet.axis_up(left + width + 14, 9, key_height, key, side=1)
    label = fit(figure.value_label, key_height, TEXT)
    sheet.write(left + width + right - MARGIN - 4, key_height / 2, label, TEXT, ha="center", rotation=90)
    return sheet


def _names(given: list[str], count: int, room: int) -> dict[int, str]:
    """Evenly spread names, as many as there is room for. Lines without a name are numbered."""
    chosen = range(0, count, math.ceil(count / max(room, 1)))
    return {line: fit(given[line], 90) if line < len(given) else str(line) for line in chosen}
